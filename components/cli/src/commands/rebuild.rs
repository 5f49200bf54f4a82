//! `logbale rebuild`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use logbale_catalog::{Adoption, Restored, UNKNOWN_CATALOG};
use logbale_query::Rebuilt;
use logbale_service::datasets::save_settings;
use logbale_store::local_location;
use logbale_task_io::{Key, Location, SavedSettings};
use serde::Serialize;

use super::{exit_code, retention};
use crate::app::App;
use crate::args::Rebuild;
use crate::output::{count, span, stdout, tell, write_counts, write_json};
use crate::problem::hinted;

#[derive(Default, Serialize)]
struct Tally {
    archives_added: u64,
    objects_added: u64,
    archives_known: u64,
    archives_moved: u64,
    archives_unneeded: u64,
    archives_failed: u64,
    archives_taken_over: u64,
    /// How many archives belong to each other catalog.
    archives_foreign: BTreeMap<String, usize>,
    /// What was found beside the archives.
    settings: Vec<SavedSettings>,
}

fn tell_settings(copy: &SavedSettings, restored: Restored) {
    let SavedSettings { dataset, hold, zone, .. } = copy;
    if let Some(reason) = hold.as_deref().filter(|_| restored.hold) {
        tell(format_args!("note: {dataset} is under its legal hold again: {}", Key::from(reason)));
    }
    if let Some(zone) = zone.as_deref().filter(|_| restored.zone) {
        tell(format_args!("note: the zone of {dataset} is {} again", Key::from(zone)));
    }
    if let Some(retain) = copy.retain_seconds.filter(|_| restored.leaves_retention) {
        let [retain, grace] =
            [retain, copy.grace_seconds].map(|seconds| span(Duration::from_secs(seconds)).replace(' ', ""));
        let by = if copy.retain_by == logbale_task_io::RetainBy::EventTime { " --retain-by event-time" } else { "" };
        tell(format_args!(
            "note: {dataset} had a retention of {retain}, which is not restored; \
            `logbale datasets set {dataset} --retain {retain}{by} --grace {grace}` sets it"
        ));
    }
}

/// Takes over from the catalog that is `named`, or from the only other one, and gives how many archives.
async fn take_over(app: &App, named: Option<String>, Rebuilt { settings, foreign, .. }: &mut Rebuilt) -> Result<u64> {
    let catalog = app.catalog().await?;
    let own = catalog.identity().await?;
    let settlers: BTreeSet<_> = settings.iter().map(|(copy, _)| &copy.catalog).filter(|name| *name != own).collect();
    let mut gone = match named {
        Some(name) if foreign.contains_key(&name) || settlers.contains(&name) => vec![name],
        _ if foreign.is_empty() => return Ok(0),
        None if foreign.len() == 1 => foreign.keys().cloned().collect(),
        _ => {
            let names = foreign.keys().cloned().collect::<Vec<_>>().join(", ");
            let cause = format!("the archives here can be read, and none is taken over: they belong to {names}");
            return Err(hinted(cause, "say which of these catalogs is gone, with --take-over=CATALOG"));
        }
    };
    // Archives that name no catalog belong to the only one that has kept settings for them.
    if gone == [UNKNOWN_CATALOG] && foreign.len() == 1 && settlers.len() == 1 {
        gone.extend(settlers.into_iter().cloned());
    }
    let mut taken = 0;
    for name in gone {
        let datasets: Vec<_> =
            settings.iter().filter(|(copy, _)| copy.catalog == name).map(|(copy, _)| &copy.dataset).collect();
        let archives = foreign.remove(&name).unwrap_or_default();
        catalog.take_over(&name, &archives, &datasets).await?;
        taken += archives.len() as u64;
    }
    Ok(taken)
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
    let (mut tally, mut is_any_lost) = (Tally::default(), false);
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
            is_any_lost |= !matches!(error, logbale_query::Error::Newer { .. });
        }
    };
    let mut rebuilt = app.query().await?.rebuild(&root, args.moved, report).await.map_err(|error| match error {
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
    rebuilt.settings.iter().for_each(|(copy, restored)| tell_settings(copy, *restored));
    if let Some(named) = args.take_over {
        tally.archives_taken_over = take_over(app, named, &mut rebuilt).await?;
    }
    retention::warn(save_settings(&app.query().await?).await);
    tally.settings = rebuilt.settings.into_iter().map(|(copy, _)| copy).collect();
    tally.archives_foreign = rebuilt.foreign.into_iter().map(|(name, archives)| (name, archives.len())).collect();
    for (name, &archives) in &tally.archives_foreign {
        let (name, archives) = (Key::from(name.as_str()), count(archives as u64, "archive"));
        let owner = if name == UNKNOWN_CATALOG.into() {
            "a catalog from 0.1.0".to_owned()
        } else {
            format!("the catalog {name}")
        };
        tell(format_args!("note: {owner} owns {archives} here, which this one reads and never deletes"));
        tell(format_args!(
            "  hint: if that catalog is gone for good, run `logbale rebuild {given} --take-over={name}`"
        ));
    }
    if tally.archives_added > 0 {
        tell("note: registered sources are not in the archives; add again any that this catalog lacks");
    }
    if is_any_lost {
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
            (tally.archives_taken_over, "taken over"),
            (tally.archives_failed, "could not be read"),
        ];
        write_counts(&mut out, &others)?;
    }
    if tally.archives_failed == 0 {
        out.flush()?;
    }
    Ok(exit_code(tally.archives_failed == 0))
}
