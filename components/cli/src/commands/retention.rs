//! `logbale datasets set`, `hold`, `release` and `delete`.

use std::io::Write;

use anyhow::Result;
use logbale_catalog::{Archive, Dataset, Retention};
use logbale_service::Error;
use logbale_service::datasets::{self, Change, Warnings};
use logbale_task_io::{DatasetName, RetainBy};

use crate::app::App;
use crate::args::{DatasetSettings, Retain};
use crate::output::{SHOWN, count, size, span, stdout, tell, time, write_counts};
use crate::problem::{hinted, usage};

/// Prints what keeping `dataset` for `retain` would expire now.
async fn show_expiring(app: &App, dataset: &Dataset, retain: Retention) -> Result<()> {
    let (catalog, mut out) = (app.catalog().await?, stdout());
    let (archives, objects) = catalog.count_expiring(&dataset.name, retain).await?;
    writeln!(out, "{} would expire now, with {}", count(archives, "archive"), count(objects, "object"))?;
    for Archive { location, published_ms, times, .. } in
        catalog.expiring(&dataset.name, retain, 0).await?.iter().take(SHOWN as usize)
    {
        let last = times
            .range
            .filter(|_| retain.rules.is_some())
            .map(|(_, last)| format!(", last event {}", time(last / 1000)));
        writeln!(out, "  {}, published {}{}", app.show(location), time(*published_ms), last.unwrap_or_default())?;
    }
    write!(out, "{}", if archives > SHOWN { "  and more\n" } else { "" })?;
    Ok(out.flush()?)
}

pub fn warn(warnings: Warnings) {
    warnings.iter().for_each(|cause| tell(format_args!("warning: {cause}")));
}

/// Holds the dataset for `reason`, or releases it.
pub async fn hold(app: &App, name: &DatasetName, reason: Option<&str>) -> Result<()> {
    let query = app.query().await?;
    warn(datasets::hold(&query, name, reason).await?);
    if reason.is_some()
        && let foreign @ 1.. = query.catalog.dataset(name).await?.foreign_archives
    {
        tell(format_args!("warning: another catalog owns {}, and should hold them too", count(foreign, "archive")));
    }
    Ok(())
}

pub async fn set(app: &App, dataset: &Dataset, settings: DatasetSettings) -> Result<()> {
    let (query, retain) = (app.query().await?, settings.retain.map(|Retain(retain)| retain));

    let change = Change {
        zone: settings.zone,
        retain,
        retain_by: settings.retain_by,
        grace: settings.grace,
        timestamp_key: settings.timestamp_key.map(Some),
        time_format: settings.time_format.map(Some),
        date_order: settings.date_order.map(|order| order.parse().ok()),
        patterns: settings.patterns,
        is_confirmed: settings.yes,
    };
    let explain = |error: Error| match error {
        Error::Unconfirmed { .. } => hinted(error.to_string(), "give --yes to go ahead"),
        Error::Query(error @ logbale_query::Error::Zone(_)) => usage(error),
        Error::Setting(error) => usage(error),
        error => error.into(),
    };
    if let Some(retention) = datasets::shorter_retention(&query, dataset, &change).await.map_err(explain)? {
        show_expiring(app, dataset, retention).await?;
    }
    warn(datasets::change(&query, &dataset.name, &change).await.map_err(explain)?);
    let from = match change.retain_by.unwrap_or(dataset.retain_by) {
        RetainBy::Publication => "publication",
        RetainBy::EventTime => "last event",
    };
    match retain.unwrap_or(dataset.retain).map(span) {
        _ if retain.is_none() && change.retain_by.is_none() => {}
        Some(retain) => {
            tell(format_args!("note: `logbale clean` or `logbale serve` expires archives {retain} after their {from}"))
        }
        None if change.retain_by.is_some() => tell("note: nothing expires until you give --retain"),
        None => {}
    }
    Ok(())
}

pub async fn delete(app: &App, dataset: &Dataset, yes: bool) -> Result<()> {
    let name = &dataset.name;
    let holds = format!(
        "{}, {} and {} of logs",
        count(dataset.archives, "archive"),
        count(dataset.objects, "object"),
        size(dataset.content_size)
    );
    if !yes {
        return Err(hinted(
            format!("the dataset {name} has {holds}, and nothing is deleted"),
            "give --yes to delete it",
        ));
    }
    warn(datasets::delete(&app.query().await?, name).await?);
    let mut out = stdout();
    writeln!(out, "deleted the dataset {name}, with {holds}")?;
    if dataset.archives > dataset.foreign_archives {
        writeln!(out, "  its archives leave their store at the first `logbale clean` after {}", span(dataset.grace))?;
    }
    write_counts(&mut out, &[(dataset.foreign_archives, "stay in their store, since they belong to another catalog")])?;
    Ok(out.flush()?)
}
