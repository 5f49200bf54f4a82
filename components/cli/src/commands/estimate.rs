//! `logbale estimate`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::Catalog;
use logbale_service::estimate::estimate;

use super::request::{self, PROBE_LIMIT};
use super::summary::saving;
use crate::app::App;
use crate::args::{Cleanup, Estimate};
use crate::output::{count, size, span, stdout, write_json};

pub async fn run(app: &App, args: Estimate) -> Result<ExitCode> {
    let check = async {
        let request = request::of_flags(app, &args.sources, &args.options, Cleanup::default()).await?;
        request.find_sources(&app.stores).await?;
        Ok(request)
    };
    let request = app.unless_silent_for(PROBE_LIMIT, check).await?;
    let ingest = app.ingest(&Catalog::in_memory().await?, drop)?;
    let (found, mut out) = (estimate(&ingest, &app.settings.cores, &request).await?, stdout());
    if args.format.json {
        write_json(&mut out, &found)?;
    } else if found.source_bytes == 0 {
        writeln!(out, "{}, with no content to archive", count(found.objects, "object"))?;
    } else {
        let sizes = saving(found.source_bytes, found.estimated_uncompressed_bytes, found.estimated_bytes);
        writeln!(out, "{}: about {sizes}", count(found.objects, "object"))?;
        let time = span(Duration::from_secs_f64(found.estimated_seconds));
        writeln!(out, "  {}, in about {time} on this machine", count(found.estimated_archives, "archive"))?;
        let (lists, reads, writes) = (found.list_requests, found.read_requests, found.write_requests);
        writeln!(out, "  requests to buckets: {lists} to list, {reads} to read and {writes} to write")?;
        writeln!(out, "  this is from a sample of {}, and nothing was written", size(found.sampled_bytes))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
