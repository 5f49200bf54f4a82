//! `logbale purge`.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;
use logbale_cleaner::{Purge, PurgeEvent, PurgeProgress};
use logbale_task_io::{Location, Service, StoreRef};
use regex::bytes::Regex;
use serde_json::json;

use super::{Stop, exit_code};
use crate::app::App;
use crate::args::{self, Mode, OnError};
use crate::output::{count, size, span, spinner, stdout, tell, time, write_counts, write_json};
use crate::problem::{hinted, usage};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// Where there is no terminal, progress is a line this often.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// The last part of a raw prefix is no path, so it is never resolved as one.
async fn scope(app: &App, args: &args::Purge) -> Result<Location> {
    let (scope, text) = (app.locate(&args.location).await?, args.location.as_bytes());
    if !args.raw_prefix || scope.store != StoreRef::Local {
        return Ok(scope);
    }
    Ok(match (Path::new(&args.location).parent(), Path::new(&args.location).file_name()) {
        (Some(parent), Some(name)) if text.ends_with(name.as_bytes()) && text != b"~" => {
            app.locate(parent.join(".").as_os_str()).await?.join(name.as_bytes())
        }
        _ => scope.join(""),
    })
}

async fn checked(app: &App, args: &args::Purge) -> Result<Purge> {
    let scope = scope(app, args).await?;
    if scope.key.is_empty() && !args.whole_bucket {
        return Err(usage(format!("{scope} is a whole bucket or file system; name a prefix, or give --whole-bucket")));
    }
    let regex = args.regex.as_deref().map(Regex::new).transpose();
    let now_ns = Timestamp::now().as_nanosecond();
    let purge = Purge {
        raw_prefix: args.raw_prefix,
        regex: regex.map_err(|error| usage(format!("--regex is not a valid regular expression: {error}")))?,
        modified_before_ns: args.older_than.map(|age| (now_ns - age.as_nanos() as i128).max(0) as i64),
        include_archives: args.include_archives,
        own_files: app.own_files()?,
        concurrency: args.concurrency,
        halt_on_error: args.on_error == OnError::Halt,
        retries: args.retries,
        patience: app.settings.give_up_after,
        scope,
    };
    if args.include_archives && app.has_catalog() {
        for (directory, held) in app.catalog().await?.archive_directories().await? {
            let (directory, scope) = (app.stores.as_typed(&directory), &purge.scope);
            let overlaps = directory.key.starts_with(&scope.key) || scope.key.starts_with(&directory.key);
            if let Some(dataset) = held.filter(|_| directory.store == scope.store && overlaps) {
                bail!("{directory} has archives of the dataset {dataset}, which is under a legal hold");
            }
        }
    }
    if let Some((file, held)) = purge.hold_in_the_way(&*app.stores.open(&purge.scope.store).await?).await? {
        bail!("{file} says that the dataset {} of the catalog {} is under a legal hold", held.dataset, held.catalog);
    }
    Ok(purge)
}

fn announce(args: &args::Purge, scope: &Location) {
    let endpoint = match &scope.store {
        StoreRef::Bucket { endpoint: Some(endpoint), .. } => endpoint,
        StoreRef::Bucket { service: Service::Gcs, .. } => "Google Cloud Storage",
        StoreRef::Bucket { .. } => "AWS",
        _ => "this machine",
    };
    let mut what = format!("{} {scope}", if args.raw_prefix { "every key that starts with" } else { "everything at" });
    what.extend(args.regex.as_ref().map(|regex| format!(", matching {regex:?}")));
    what.extend(args.older_than.map(|age| format!(", older than {}", span(age))));
    what.extend(args.include_archives.then_some(", archives included"));
    let mode = if args.mode == Mode::Delete { "delete" } else { "test, which deletes nothing" };
    tell(format_args!("endpoint  {endpoint}\nscope     {what}\nmode      {mode}"));
}

async fn show_progress(args: &args::Purge, progress: &PurgeProgress, started: Instant) -> ! {
    let (bar, mut said) = (spinner(), started);
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let (listed, sent) = (progress.listed.load(Relaxed), progress.sent.tally());
        let rate =
            if args.mode == Mode::Delete { sent.deleted } else { listed } as f64 / started.elapsed().as_secs_f64();
        let line =
            format!("{listed} listed, {} deleted, {} throttled, {rate:.0} a second", sent.deleted, sent.throttled);
        if bar.is_hidden() && said.elapsed() >= LINE_INTERVAL {
            tell(&line);
            said = Instant::now();
        }
        bar.set_message(line);
    }
}

pub async fn run(app: &App, args: args::Purge) -> Result<ExitCode> {
    let purge = app.unless_silent_for(app.settings.give_up_after, checked(app, &args)).await?;
    announce(&args, &purge.scope);
    if args.mode == Mode::Delete && !args.mode_is_typed && !args.yes {
        return Err(usage(
            "the delete mode comes from LOGBALE_PURGE_MODE, in the environment or .env; confirm it with --yes",
        ));
    }
    let (store, mut stop) = (app.stores.open(&purge.scope.store).await?, Stop::listen()?);
    let (progress, started, mut out, mut written) = (PurgeProgress::default(), Instant::now(), stdout(), Ok(()));
    let report = |event: PurgeEvent<'_>| {
        let at = |key| Location::new(&purge.scope.store, key);
        let wrote = match event {
            PurgeEvent::Matched(object) if args.format.json => {
                let modified = time(object.modified_ns.div_euclid(1_000_000));
                write_json(
                    &mut out,
                    &json!({ "object": at(&object.key).to_string(), "size": object.size, "modified": modified }),
                )
            }
            PurgeEvent::Matched(object) => writeln!(out, "{}", at(&object.key)),
            PurgeEvent::Deleted(key) => return tracing::debug!("deleted {}", at(key)),
            PurgeEvent::Failed(key, cause) => return tracing::error!("cannot delete {}: {cause}", at(key)),
        };
        if wrote.is_err() && !progress.halted.swap(true, Relaxed) {
            written = wrote;
        }
    };
    let work = async {
        match args.mode {
            Mode::Test => purge.test(&*store, &progress, report).await,
            Mode::Delete => purge.delete(store.clone(), &progress, report).await,
        }
    };
    // The first signal lets the batches in flight be counted. A second does not wait for them.
    let stopped = async {
        stop.signalled().await;
        progress.halted.store(true, Relaxed);
        stop.signalled().await;
    };
    let ended = tokio::select! {
        listed = work => listed.map_err(|error| anyhow::anyhow!("cannot list {}: {error}", purge.scope)),
        cause = app.outages.lasting(app.settings.give_up_after) => Err(hinted(cause, "check the service, then run the same command again")),
        () = stopped => Ok(()),
        never = show_progress(&args, &progress, started), if args.progress => never,
    };
    written?;
    let summarised = summarise(&args, &progress, started.elapsed(), &mut out);
    ended?;
    let is_complete = !progress.halted.load(Relaxed) && progress.failed.load(Relaxed) == 0;
    if is_complete {
        summarised?;
    }
    Ok(exit_code(is_complete))
}

fn summarise(args: &args::Purge, progress: &PurgeProgress, elapsed: Duration, out: &mut impl Write) -> io::Result<()> {
    let [listed, matched, bytes, spared, failed] =
        [&progress.listed, &progress.matched, &progress.matched_bytes, &progress.spared, &progress.failed]
            .map(|n| n.load(Relaxed));
    let (sent, halted) = (progress.sent.tally(), progress.halted.load(Relaxed));
    if args.format.json {
        let totals = json!({
            "listed": listed, "matched": matched, "matched_bytes": bytes, "spared": spared, "deleted": sent.deleted,
            "changed": sent.changed, "throttled": sent.throttled, "failed": failed, "halted": halted,
        });
        return write_json(out, &totals).and_then(|()| out.flush());
    }
    let others = [
        (spared, "spared, as logbale's own files"),
        (sent.changed, "spared, since they changed after they were listed"),
        (sent.throttled, "sent again after throttling"),
        (failed, "failed"),
    ];
    let (seconds, mut summary) = (elapsed.as_secs_f64(), Vec::new());
    match args.mode {
        Mode::Test => {
            writeln!(summary, "would delete {} of {listed} listed, {}", count(matched, "object"), size(bytes))?
        }
        Mode::Delete => {
            let (deleted, rate) = (count(sent.deleted, "object"), sent.deleted as f64 / seconds);
            writeln!(summary, "deleted {deleted} of {listed} listed, in {seconds:.1} s, {rate:.0} a second")?
        }
    }
    write_counts(&mut summary, &others)?;
    out.flush()?;
    // In a test, standard output is the list alone.
    if args.mode == Mode::Test { io::stderr().write_all(&summary) } else { out.write_all(&summary) }?;
    out.flush()?;
    if halted {
        tell(if failed > 0 {
            "  hint: it halted at the first failure; --on-error continue goes on"
        } else {
            "note: it was stopped"
        });
    }
    Ok(())
}
