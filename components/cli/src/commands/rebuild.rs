//! `logbale rebuild`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use logbale_catalog::Adoption;
use logbale_store::local_location;
use logbale_task_io::{Key, Location};
use serde::Serialize;

use super::exit_code;
use crate::app::App;
use crate::args::Rebuild;
use crate::output::{count, stdout, tell, write_counts, write_json};
use crate::problem::hinted;

#[derive(Default, Serialize)]
struct Tally {
    archives_added: u64,
    objects_added: u64,
    archives_known: u64,
    archives_moved: u64,
    archives_unneeded: u64,
    archives_failed: u64,
}

pub async fn run(app: &App, args: Rebuild) -> Result<ExitCode> {
    let (given, home) = (app.locate(&args.location).await?, local_location(&app.settings.home)?);
    let first_page = async { app.stores.open(&given.store).await?.list(&given.key).try_next().await };
    match first_page.await {
        Ok(Some(page)) if !page.is_empty() => {}
        Ok(_) => bail!("there is nothing at {given}"),
        Err(error) => bail!("cannot list {given}: {error}"),
    }
    // Archives inside the home are recorded from there, so that it can be moved.
    let root = match given.key.strip_prefix(&*home.key.as_directory()) {
        Some(inside) if given.store == home.store => app.in_home(Key(inside.to_vec())),
        _ => given.clone(),
    };
    app.create_catalog().await?;
    let mut tally = Tally::default();
    let report = |archive: &Location, outcome| match outcome {
        Ok(Adoption::Added(objects)) => {
            (tally.archives_added, tally.objects_added) = (tally.archives_added + 1, tally.objects_added + objects)
        }
        Ok(Adoption::Known) => tally.archives_known += 1,
        Ok(Adoption::Moved) => tally.archives_moved += 1,
        Ok(Adoption::Unneeded) => {
            tell(format_args!("note: {} is not needed", app.show(archive)));
            tally.archives_unneeded += 1;
        }
        Err(error) => {
            tell(format_args!("error: {error}"));
            tally.archives_failed += 1;
        }
    };
    app.query().await?.rebuild(&root, args.moved, report).await.map_err(|error| match error {
        logbale_query::Error::Unreadable { .. } => {
            hinted(error.to_string(), "if the archives have left that store for good, give --moved")
        }
        error => error.into(),
    })?;
    if tally.archives_added
        + tally.archives_known
        + tally.archives_moved
        + tally.archives_unneeded
        + tally.archives_failed
        == 0
    {
        bail!("there are no archives under {given}");
    }
    if tally.archives_added > 0 {
        tell(
            "note: retention, holds, zones and sources are not in the archives; set again any that this catalog lacks",
        );
    }
    if tally.archives_failed > 0 {
        tell(
            "  hint: restore those from a backup; if their logs have been archived again, `logbale verify --against` shows it, and they can go",
        );
    }
    let mut out = stdout();
    if args.format.json {
        write_json(&mut out, &tally)?;
    } else {
        writeln!(
            out,
            "added {} with {}",
            count(tally.archives_added, "archive"),
            count(tally.objects_added, "object")
        )?;
        let others = [
            (tally.archives_known, "in the catalog already"),
            (tally.archives_moved, "recorded here from now on, and no longer where they were"),
            (tally.archives_unneeded, "left out: their objects are in other archives, or they are due to be deleted"),
            (tally.archives_failed, "could not be read"),
        ];
        write_counts(&mut out, &others)?;
    }
    if tally.archives_failed == 0 {
        out.flush()?;
    }
    Ok(exit_code(tally.archives_failed == 0))
}
