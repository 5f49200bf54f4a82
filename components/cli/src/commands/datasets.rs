//! `logbale datasets`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use futures::TryStreamExt;
use logbale_catalog::{Dataset, MAX_FIELDS};
use logbale_query::Scope;
use logbale_records::Times;
use logbale_service::views::{DatasetView, Sizes};
use logbale_task_io::{DatasetName, Key, Reading, RetainBy};
use serde_json::json;
use tabwriter::TabWriter;

use super::objects::nothing_in;
use super::retention;
use crate::app::App;
use crate::args::{Datasets, Format};
use crate::output::{count, size, span, stdout, tell, write_json};

/// How many bytes of logs one `show` reads for their fields.
const SURVEY_BUDGET: u64 = 500_000_000;

pub async fn run(app: &App, command: Datasets) -> Result<ExitCode> {
    match command {
        Datasets::List { .. } if !app.has_catalog() => {}
        Datasets::List { format } => list(app, format).await?,
        Datasets::Show { name, all_fields, format } => show(app, &named(app, name).await?, all_fields, format).await?,
        Datasets::Set { name, settings } => retention::set(app, &named(app, name).await?, settings).await?,
        Datasets::Hold { name, reason } => {
            retention::hold(app, name.as_ref().unwrap_or(&app.settings.dataset), Some(&reason)).await?
        }
        Datasets::Release { name } => retention::hold(app, &name, None).await?,
        Datasets::Delete { name, yes } => retention::delete(app, &named(app, Some(name)).await?, yes).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn named(app: &App, name: Option<DatasetName>) -> Result<Dataset> {
    let name = name.unwrap_or_else(|| app.settings.dataset.clone());
    match app.catalog().await?.datasets().await?.into_iter().find(|dataset| dataset.name == name) {
        Some(dataset) => Ok(dataset),
        None => Err(nothing_in(app, &Scope { dataset: name, ..Scope::default() }).await?),
    }
}

const SIZE_COLUMNS: &str = "OBJECTS\tSOURCE\tSTORED\tRATIO\tLOGS\tFIRST EVENT\tLAST EVENT";

fn size_cells(objects: u64, sizes: [u64; 3], times: &Times) -> String {
    let (Sizes { saving, first_event, last_event, .. }, [source, content, stored]) =
        (Sizes::new(sizes, times), sizes.map(size));
    let [first, last] = [first_event, last_event].map(|time| time.unwrap_or("-".to_owned()));
    format!("{objects}\t{source}\t{stored}\t{saving:.1}\t{content}\t{first}\t{last}")
}

fn write_table(out: &mut impl Write, datasets: &[Dataset]) -> Result<()> {
    writeln!(out, "DATASET\tARCHIVES\t{SIZE_COLUMNS}\tZONE\tRETAIN")?;
    for Dataset {
        name,
        zone,
        retain,
        retain_by,
        hold,
        archives,
        objects,
        source_size,
        content_size,
        size,
        times,
        ..
    } in datasets
    {
        let (sizes, zone) =
            (size_cells(*objects, [*source_size, *content_size, *size], times), zone.as_deref().unwrap_or("UTC"));
        let hold = hold.as_deref().map(|reason| format!(" (held: {})", Key::from(reason))).unwrap_or_default();
        let by = if retain.is_some() && *retain_by == RetainBy::EventTime { " of events" } else { "" };
        writeln!(out, "{name}\t{archives}\t{sizes}\t{zone}\t{}{by}{hold}", retain.map_or("for ever".to_owned(), span))?;
    }
    Ok(())
}

fn write_reading(out: &mut impl Write, reading: &Reading) -> Result<()> {
    let order = reading.date_order.map(|order| order.to_string());
    let settings =
        [("timestamp key", &reading.timestamp_key), ("time format", &reading.time_format), ("date order", &order)];
    let settings = settings.into_iter().filter_map(|(name, value)| Some(name).zip(value.as_ref()));
    for (index, (name, value)) in
        settings.chain(reading.patterns.iter().map(|pattern| ("pattern", pattern))).enumerate()
    {
        writeln!(out, "{}{name}\t{value}", if index == 0 { "\n" } else { "" })?;
    }
    Ok(())
}

async fn list(app: &App, format: Format) -> Result<()> {
    let (datasets, mut out) = (app.catalog().await?.datasets().await?, TabWriter::new(stdout()));
    if format.json {
        datasets.iter().try_for_each(|dataset| write_json(&mut out, &DatasetView::from(dataset)))?;
    } else {
        write_table(&mut out, &datasets)?;
    }
    Ok(out.flush()?)
}

async fn show(app: &App, dataset: &Dataset, all_fields: bool, format: Format) -> Result<()> {
    let query = app.query().await?;
    let unsurveyed = query.survey_fields(&dataset.name, if all_fields { u64::MAX } else { SURVEY_BUDGET }).await?;
    let (fields, archives) =
        (query.catalog.fields(&dataset.name).await?, query.archives(&dataset.name).try_collect::<Vec<_>>().await?);
    let by_path = fields.chunk_by(|left, right| left.path == right.path);
    let by_path = by_path.map(|kinds| {
        (Key(kinds[0].path.clone()).to_string(), kinds.iter().map(|field| field.kind.as_str()).collect::<Vec<_>>())
    });
    let (catalog, mut out) = (query.catalog.identity().await?, TabWriter::new(stdout()));
    if format.json {
        let mut row = json!(DatasetView::from(dataset));
        row["fields"] = by_path.collect();
        row["catalog"] = catalog.into();
        row["archives_unsurveyed"] = unsurveyed.into();
        row["archive_list"] = (archives.iter())
            .map(|archive| {
                let mut row =
                    json!(Sizes::new([archive.source_size, archive.content_size, archive.size], &archive.times));
                (row["location"], row["objects"]) = (app.show(&archive.location).into(), archive.placed_count.into());
                row["foreign_catalog"] = archive.foreign_catalog.clone().into();
                row
            })
            .collect();
        write_json(&mut out, &row)?;
    } else {
        write_table(&mut out, std::slice::from_ref(dataset))?;
        write_reading(&mut out, &dataset.reading)?;
        writeln!(out, "\nThis catalog is called {catalog}.\n\n{SIZE_COLUMNS}\tARCHIVE")?;
        for archive in &archives {
            writeln!(
                out,
                "{}\t{}{}",
                size_cells(
                    archive.placed_count,
                    [archive.source_size, archive.content_size, archive.size],
                    &archive.times
                ),
                app.show(&archive.location),
                archive.foreign_catalog.as_ref().map(|name| format!(" (of the catalog {name})")).unwrap_or_default()
            )?;
        }
        write!(out, "{}", if fields.is_empty() { "" } else { "\nTYPES\tFIELD\n" })?;
        by_path.into_iter().try_for_each(|(path, kinds)| writeln!(out, "{}\t{path}", kinds.join(", ")))?;
    }
    out.flush()?;
    if unsurveyed > 0 {
        tell(format_args!(
            "note: the fields of {} have not been read; --all-fields reads them",
            count(unsurveyed as u64, "archive")
        ));
    }
    if fields.len() >= MAX_FIELDS {
        tell(format_args!("note: fields past the first {MAX_FIELDS} are not listed, and can be searched all the same"));
    }
    Ok(())
}
