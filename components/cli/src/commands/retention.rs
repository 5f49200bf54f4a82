//! `logbale datasets set`, `hold`, `release` and `delete`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::{Archive, Dataset};
use logbale_query::search::zone_named;

use crate::app::App;
use crate::args::{DatasetSettings, Retain};
use crate::output::{SHOWN, count, size, span, stdout, tell, time};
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
    let mut out = stdout();
    writeln!(out, "deleted the dataset {name}, with {holds}")?;
    writeln!(out, "  its archives leave their store at the first `logbale clean` after {}", span(dataset.grace))?;
    Ok(out.flush()?)
}
