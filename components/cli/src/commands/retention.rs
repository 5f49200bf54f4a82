//! `logbale datasets set`, `hold`, `release` and `delete`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::{Archive, Dataset};
use logbale_cleaner::Cleaner;
use logbale_query::search::zone_named;
use logbale_task_io::DatasetName;
use parking_lot::Mutex;

use super::request::PROBE_LIMIT;
use crate::app::App;
use crate::args::{DatasetSettings, Retain};
use crate::output::{SHOWN, count, size, span, stdout, tell, time, write_counts};
use crate::problem::{hinted, usage};

/// Prints what keeping `dataset` for `retain` would expire now.
async fn show_expiring(app: &App, dataset: &Dataset, retain: Duration) -> Result<()> {
    let (catalog, mut out) = (app.catalog().await?, stdout());
    let (archives, objects) = catalog.count_expiring(&dataset.name, retain).await?;
    writeln!(out, "{} would expire now, with {}", count(archives, "archive"), count(objects, "object"))?;
    for Archive { location, published_ms, .. } in
        catalog.expiring(&dataset.name, retain, 0).await?.iter().take(SHOWN as usize)
    {
        writeln!(out, "  {}, published {}", app.show(location), time(*published_ms))?;
    }
    write!(out, "{}", if archives > SHOWN { "  and more\n" } else { "" })?;
    Ok(out.flush()?)
}

/// Writes changed settings beside the archives. What cannot be written is in force all the same.
pub async fn save_settings(app: &App) -> Result<()> {
    let report = Mutex::default();
    Cleaner::new(app.query().await?, PROBE_LIMIT).save_settings(&report).await?;
    report.into_inner().unsaved.iter().for_each(|cause| tell(format_args!("warning: {cause}")));
    Ok(())
}

/// Holds the dataset for `reason`, or releases it.
pub async fn hold(app: &App, name: &DatasetName, reason: Option<&str>) -> Result<()> {
    let catalog = app.catalog().await?;
    catalog.set_hold(name, reason).await?;
    if reason.is_some()
        && let foreign @ 1.. = catalog.dataset(name).await?.foreign_archives
    {
        tell(format_args!("warning: another catalog owns {}, and must hold them too", count(foreign, "archive")));
    }
    save_settings(app).await
}

pub async fn set(app: &App, dataset: &Dataset, settings: DatasetSettings) -> Result<()> {
    let (catalog, name) = (app.catalog().await?, &dataset.name);
    settings.zone.as_deref().map(zone_named).transpose().map_err(usage)?;
    if let Some(Retain(Some(retain))) = settings.retain
        && catalog.shortens(dataset, retain).await?
    {
        show_expiring(app, dataset, retain).await?;
        if !settings.yes {
            return Err(hinted(
                format!("this shortens the retention of {name}, so nothing is changed"),
                "give --yes to go ahead",
            ));
        }
    }
    let retain = settings.retain.map(|Retain(retain)| retain);
    catalog.set_dataset(name, settings.zone.as_deref(), retain, settings.grace).await?;
    save_settings(app).await?;
    if let Some(retain) = retain.flatten().map(span) {
        tell(format_args!(
            "note: `logbale clean` or `logbale serve` expires archives {retain} after their publication"
        ));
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
    app.catalog().await?.delete_dataset(name).await?;
    save_settings(app).await?;
    let mut out = stdout();
    writeln!(out, "deleted the dataset {name}, with {holds}")?;
    if dataset.archives > dataset.foreign_archives {
        writeln!(out, "  its archives leave their store at the first `logbale clean` after {}", span(dataset.grace))?;
    }
    write_counts(&mut out, &[(dataset.foreign_archives, "stay in their store, since they belong to another catalog")])?;
    Ok(out.flush()?)
}
