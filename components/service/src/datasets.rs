//! Changing, holding and deleting datasets. Each change is then written beside the archives.

use std::sync::Arc;
use std::time::Duration;

use logbale_catalog::{Dataset, DatasetChange, Retention};
use logbale_cleaner::Cleaner;
use logbale_query::Query;
use logbale_query::search::zone_named;
use logbale_records::Rules;
use logbale_task_io::{DatasetName, DateOrder, Reading, RetainBy};
use parking_lot::Mutex;

use crate::{Error, Result};

/// A change waits this long for its copy beside the archives, which is then left to the cleaner.
const SAVE_LIMIT: Duration = Duration::from_secs(10);

/// Why some copies of the settings could not be written. The change is in force all the same.
pub type Warnings = Vec<String>;

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Change {
    pub zone: Option<String>,
    /// `Some(None)` keeps archives for ever.
    pub retain: Option<Option<Duration>>,
    pub retain_by: Option<RetainBy>,
    pub grace: Option<Duration>,
    /// Each of these is reset by `Some(None)`, or by an empty list.
    pub timestamp_key: Option<Option<String>>,
    pub time_format: Option<Option<String>>,
    pub date_order: Option<Option<DateOrder>>,
    pub patterns: Option<Vec<String>>,
    /// A shorter retention is refused without this.
    pub is_confirmed: bool,
}

fn reading_after(dataset: &Dataset, change: &Change) -> Result<Reading> {
    let old = &dataset.reading;
    let text = |new: &Option<Option<String>>, old: &Option<String>| {
        new.as_ref().unwrap_or(old).clone().filter(|text| !text.is_empty())
    };
    let reading = Reading {
        timestamp_key: text(&change.timestamp_key, &old.timestamp_key),
        time_format: text(&change.time_format, &old.time_format),
        date_order: change.date_order.unwrap_or(old.date_order),
        patterns: change
            .patterns
            .as_ref()
            .unwrap_or(&old.patterns)
            .iter()
            .filter(|pattern| !pattern.is_empty())
            .cloned()
            .collect(),
    };
    Rules::new(&reading)?;
    Ok(reading)
}

/// The retention that `dataset` would have after `change`, if that needs to be confirmed.
pub async fn shorter_retention(query: &Query, dataset: &Dataset, change: &Change) -> Result<Option<Retention>> {
    let (reading, by) = (reading_after(dataset, change)?, change.retain_by.unwrap_or(dataset.retain_by));
    let Some(span) = change.retain.unwrap_or(dataset.retain) else { return Ok(None) };
    if by == RetainBy::EventTime && reading != dataset.reading {
        let cause = "archives could expire by times that nobody has seen; change how the logs are read while \
            retention goes by publication, and then turn to event time";
        return Err(Error::Invalid(cause.to_owned()));
    }
    let retention = Retention::new(span, by, &reading)?;
    if !query.catalog.shortens(dataset, retention).await? {
        return Ok(None);
    }
    if let Some(version) = retention.rules {
        let rules = Arc::new(Rules::new(&reading)?);
        for archive in query.catalog.archives_read_otherwise(&dataset.name, version).await? {
            // One that cannot be read does not expire.
            let _ = query.read_times(&archive, &rules).await;
        }
    }
    Ok(Some(retention))
}

pub async fn change(query: &Query, name: &DatasetName, change: &Change) -> Result<Warnings> {
    let (catalog, zone) = (&query.catalog, change.zone.as_deref());
    let dataset = catalog.dataset(name).await?;
    zone.map(zone_named).transpose()?;
    if let Some(retention) = shorter_retention(query, &dataset, change).await?.filter(|_| !change.is_confirmed) {
        let (archives, objects) = catalog.count_expiring(name, retention).await?;
        return Err(Error::Unconfirmed { dataset: dataset.name, archives, objects });
    }
    let (reading, &Change { retain, retain_by, grace, .. }) = (reading_after(&dataset, change)?, change);
    let reading = Some(&reading).filter(|&reading| *reading != dataset.reading);
    catalog.set_dataset(name, &DatasetChange { zone, retain, retain_by, grace, reading }).await?;
    Ok(save_settings(query).await)
}

/// Holds the dataset for `reason`, or releases it.
pub async fn hold(query: &Query, name: &DatasetName, reason: Option<&str>) -> Result<Warnings> {
    query.catalog.set_hold(name, reason).await?;
    Ok(save_settings(query).await)
}

pub async fn delete(query: &Query, name: &DatasetName) -> Result<Warnings> {
    query.catalog.delete_dataset(&query.catalog.dataset(name).await?.name).await?;
    Ok(save_settings(query).await)
}

pub async fn save_settings(query: &Query) -> Warnings {
    let (cleaner, report) = (Cleaner::new(query.clone(), SAVE_LIMIT), Mutex::default());
    let saved = cleaner.save_settings(&report).await;
    let failure = saved
        .err()
        .map(|error| format!("the settings may be only in the catalog until the next `logbale clean`: {error}"));
    report.into_inner().unsaved.into_iter().chain(failure).collect()
}
