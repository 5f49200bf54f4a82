//! `logbale extract`.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use logbale_query::{Error, Extracted, Outcome, Versions};
use logbale_store::{Directory, Store};
use logbale_task_io::StoreRef;
use parking_lot::Mutex;
use serde::Serialize;

use super::{exit_code, objects};
use crate::app::App;
use crate::args::Extract;
use crate::output::{FirstFew, count, progress_bar, size, speed, stdout, tell, write_counts, write_json};

#[derive(Default, Serialize)]
struct Tally {
    objects_extracted: u64,
    objects_already_there: u64,
    objects_failed: u64,
    objects_escaped: u64,
    objects_recompressed: u64,
    objects_misnamed: u64,
    bytes: u64,
    /// The older versions that were left out though no other object has their content, and their size.
    versions_with_other_content: u64,
    bytes_left_out: u64,
    #[serde(skip)]
    any_differs: bool,
}

impl Tally {
    fn add(&mut self, extracted: Extracted, escapes: &FirstFew) {
        let what = extracted.source.map_or_else(|| count(extracted.objects, "object"), |source| source.to_string());
        match extracted.outcome {
            Ok(Outcome::AlreadyThere) => self.objects_already_there += 1,
            Ok(Outcome::Written) => {
                self.objects_extracted += 1;
                self.objects_recompressed += u64::from(extracted.recompressed);
                self.objects_misnamed += u64::from(extracted.is_misnamed);
                self.bytes += extracted.content_bytes;
            }
            Err(error) => {
                self.objects_failed += extracted.objects;
                self.any_differs |= matches!(error, Error::Differs(_));
                return tell(format_args!("error: cannot extract {what}: {error}"));
            }
        }
        if let Some(path) = extracted.escaped_to {
            self.objects_escaped += 1;
            escapes.tell(format_args!("warning: the key of {what} cannot be a path, so it is at {path}"));
        }
    }
}

pub async fn run(app: &App, args: Extract) -> Result<ExitCode> {
    let (started, target) = (Instant::now(), app.locate(&args.to).await?);
    let versions =
        args.version.map_or(if args.all_versions { Versions::All } else { Versions::Newest }, Versions::Only);
    let (scope, query) = (objects::scope(app, args.prefix.as_deref(), versions).await?, app.query().await?);
    let mut extract = query.plan_extract(&scope, target.clone()).await?;
    if extract.objects == 0 {
        return Err(objects::nothing_in(app, &scope).await?);
    }
    (extract.decoded, extract.overwrite) = (args.decoded, args.overwrite);
    let store: Arc<dyn Store> = match &target.store {
        StoreRef::Local if args.no_sync => Arc::new(Directory::unsynced("/".into())),
        store => app.stores.open(store).await?,
    };
    if store.is_local() && store.head(&target.key).await.is_ok() {
        bail!("cannot extract to {target}: it is a file, not a directory");
    }
    let mut tally = Tally::default();
    if extract.older_versions > 0 {
        let older = count(extract.older_versions, "older version");
        tell(format_args!("note: {older} left out; see `logbale ls --all-versions`"));
        (tally.versions_with_other_content, tally.bytes_left_out) = query.only_in_older_versions(&scope).await?;
    }
    let (tally, escapes, bar) = (Mutex::new(tally), FirstFew::default(), progress_bar().with_message("extracting"));
    bar.set_length(extract.content_bytes);
    extract.run(store, |bytes| bar.inc(bytes), |extracted| tally.lock().add(extracted, &escapes)).await?;
    drop(bar);

    let tally = tally.into_inner();
    escapes.tell_rest("keys were escaped");
    if tally.versions_with_other_content > 0 {
        let (bytes, versions) = (size(tally.bytes_left_out), count(tally.versions_with_other_content, "older version"));
        tell(format_args!(
            "warning: {bytes} of logs in {versions} are in no extracted file; --all-versions restores them too"
        ));
    }
    if tally.objects_misnamed > 0 {
        let objects = count(tally.objects_misnamed, "object");
        tell(format_args!(
            "warning: --decoded wrote the plain text of {objects} under a name such as .gz; do not unpack those"
        ));
    }
    if tally.any_differs {
        tell("  hint: extract to an empty place, or give --overwrite");
    }
    let mut out = stdout();
    if args.format.json {
        write_json(&mut out, &tally)?;
    } else {
        let objects = count(tally.objects_extracted, "object");
        writeln!(
            out,
            "extracted {objects} to {target}: {} {}",
            size(tally.bytes),
            speed(tally.bytes, started.elapsed())
        )?;
        let others = [
            (tally.objects_already_there, "already there"),
            (tally.objects_recompressed, "compressed anew: the content is exact, the container's own bytes are not"),
            (tally.objects_failed, "failed"),
        ];
        write_counts(&mut out, &others)?;
    }
    if tally.objects_failed == 0 {
        out.flush()?;
    }
    Ok(exit_code(tally.objects_failed == 0))
}
