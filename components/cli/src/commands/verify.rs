//! `logbale verify`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use logbale_query::{Error, Query, Scope, Standing, SumWriter, Verified, Versions};
use logbale_task_io::Location;
use serde::Serialize;
use serde_json::json;

use super::{exit_code, objects};
use crate::app::App;
use crate::args::Verify;
use crate::output::{count, progress_bar, size, stdout, tell, write_json};

#[derive(Default, Serialize)]
struct Tally {
    archives: u64,
    archives_faulty: u64,
    objects: u64,
    objects_affected: u64,
    objects_forgotten: u64,
    bytes: u64,
    sources: u64,
    sources_unmatched: u64,
    #[serde(skip)]
    decoded: u64,
    #[serde(skip)]
    archives_newer: u64,
}

struct Audit<'a, W> {
    args: &'a Verify,
    query: &'a Query,
    out: W,
    tally: Tally,
}

impl<W: Write> Audit<'_, W> {
    /// With `--sha256`, standard output is for the sums alone.
    fn say(&mut self, line: impl std::fmt::Display) -> io::Result<()> {
        if self.args.sha256 {
            tell(line);
            return Ok(());
        }
        writeln!(self.out, "{line}")
    }

    fn problem(&mut self, object: &Location, problem: &str, cause: Option<String>) -> io::Result<()> {
        match cause {
            cause if self.args.format.json => {
                write_json(&mut self.out, &json!({ "object": object.to_string(), "problem": problem, "cause": cause }))
            }
            Some(cause) if problem == "unreadable" => self.say(format_args!("{problem}: {object}: {cause}")),
            _ => self.say(format_args!("{problem}: {object}")),
        }
    }

    fn archive(&mut self, verified: &Verified, sums: Option<&SumWriter>) -> io::Result<()> {
        self.tally.archives += 1;
        self.tally.objects += verified.objects;
        self.tally.bytes += verified.sound_bytes;
        if let Some(fault) = &verified.fault {
            tell(format_args!("error: {fault}"));
            self.tally.archives_faulty += 1;
            self.tally.archives_newer += u64::from(verified.is_newer());
            self.tally.objects_affected += verified.affected.len() as u64;
            verified
                .affected
                .iter()
                .try_for_each(|(object, why)| self.problem(&object.location(), "affected", Some(why.to_string())))?;
        }
        self.tally.decoded += verified.digests.iter().filter(|sum| sum.decoded).count() as u64;
        verified.digests.iter().filter_map(|sum| Some(sums?.line(sum))).try_for_each(|line| self.out.write_all(&line))
    }

    async fn archives(&mut self, scope: &Scope) -> Result<()> {
        let (query, bar) = (self.query, progress_bar().with_message(format!("verifying {}", scope.dataset)));
        let datasets = query.catalog.datasets().await?;
        bar.set_length(
            datasets.iter().find(|dataset| dataset.name == scope.dataset).map_or(0, |dataset| dataset.content_size),
        );
        let sums = if self.args.sha256 { Some(query.sum_writer(scope).await?) } else { None };
        let mut archives = query.verify(scope, self.args.sha256).await?;
        while let Some(verified) = archives.try_next().await? {
            bar.inc(verified.archive.content_size);
            self.archive(&verified, sums.as_ref()).map_err(|error| Error::Output(error.into()))?;
            if let ordinals = verified.lost()
                && self.args.forget_lost
                && !ordinals.is_empty()
            {
                query.catalog.forget_objects(verified.archive.id, &ordinals).await?;
                self.tally.objects_forgotten += ordinals.len() as u64;
            }
        }
        Ok(())
    }

    async fn sources(&mut self, app: &App, source: &Location) -> Result<()> {
        let (query, own_files, mut written) = (self.query, app.own_files()?, Ok(()));
        let report = |object: Location, standing| {
            if own_files.iter().any(|own| own.covers(&object.store, &object.key)) {
                return;
            }
            self.tally.sources += 1;
            let (problem, cause) = match standing {
                Standing::Archived => return,
                Standing::NotArchived => ("not archived", None),
                Standing::Differs => ("differs", None),
                Standing::Unreadable(cause) => ("unreadable", Some(cause)),
            };
            self.tally.sources_unmatched += 1;
            written = std::mem::replace(&mut written, Ok(())).and_then(|()| self.problem(&object, problem, cause));
        };
        query.compare_source(&app.settings.dataset, source, report).await?;
        written?;
        if self.tally.sources == 0 {
            bail!("there is nothing at {source}");
        }
        Ok(())
    }

    fn summarise(&mut self) -> io::Result<()> {
        let tally = std::mem::take(&mut self.tally);
        if self.args.format.json {
            return write_json(&mut self.out, &tally);
        }
        let read =
            format!("{}, {}, {}", count(tally.archives, "archive"), count(tally.objects, "object"), size(tally.bytes));
        match tally.archives_faulty {
            0 => self.say(format_args!("verified {read}: all sound"))?,
            faulty => self.say(format_args!(
                "verified {read}: {} affected in {}",
                count(tally.objects_affected, "object"),
                count(faulty, "archive")
            ))?,
        }
        match tally.sources_unmatched {
            _ if tally.sources == 0 => {}
            0 if tally.objects_affected > 0 => {
                self.say("each source object was archived, but those affected cannot be restored")?
            }
            0 => self.say(format_args!("compared {}: each is archived", count(tally.sources, "source object")))?,
            unmatched => self
                .say(format_args!("compared {}: {unmatched} without a copy", count(tally.sources, "source object")))?,
        }
        if tally.decoded > 0 {
            tell(format_args!(
                "note: for {} the sum is of the content, as `extract --decoded` gives it",
                count(tally.decoded, "compressed object")
            ));
        }
        if tally.objects_forgotten > 0 {
            tell(format_args!(
                "note: {} forgotten; `logbale compress` takes them again from their source",
                count(tally.objects_forgotten, "object")
            ));
        } else if tally.archives_faulty > tally.archives_newer {
            tell(
                "  hint: restore the archives from a backup, or if their sources remain, run `logbale verify --forget-lost` and compress again",
            );
        }
        Ok(())
    }
}

pub async fn run(app: &App, args: Verify) -> Result<ExitCode> {
    let query = app.query().await?;
    let versions = if args.sha256 { Versions::Newest } else { Versions::All };
    let scope = objects::scope(app, args.against.as_deref().or(args.prefix.as_deref()), versions).await?;
    let is_about_one = app.settings.dataset_is_named || args.sha256 || scope.source.is_some();
    if is_about_one && args.against.is_none() {
        objects::require_some(app, &query, &scope).await?;
    }
    let mut audit = Audit { args: &args, query: &query, out: stdout(), tally: Tally::default() };
    // A closed pipe is a failure here: an audit that was cut short proves nothing.
    let cut_short = |error: anyhow::Error| anyhow::anyhow!("{error:#}");
    for dataset in if is_about_one { vec![scope.dataset.clone()] } else { query.catalog.dataset_names().await? } {
        audit.archives(&Scope { dataset, ..scope.clone() }).await.map_err(cut_short)?;
    }
    if let Some(source) = scope.source.as_ref().filter(|_| args.against.is_some()) {
        audit.sources(app, source).await.map_err(cut_short)?;
    }
    let sound = audit.tally.archives_faulty + audit.tally.sources_unmatched == 0;
    audit.summarise().and_then(|()| audit.out.flush()).map_err(|error| cut_short(error.into()))?;
    Ok(exit_code(sound))
}
