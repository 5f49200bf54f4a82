//! One round of one step of an export: it finds its records' columns, or writes their file.

use std::time::Duration;

use bytes::Bytes;
use logbale_catalog::{StepResult, TaskState};
use logbale_query::Query;
use logbale_query::export::{FILE_PREFIX, FileWriter, Surveyor, flaws_of};
use logbale_query::search::{Results, Row};
use logbale_store::Store;
use logbale_task_io::{ArchiveWork, ExportConfig, Findings, Location, StepInput};

use crate::{Control, Error, Result, Worker};

/// What cannot be tidied in this time is left for a retry.
const TIDY_LIMIT: Duration = Duration::from_secs(5);

impl Worker {
    /// Runs a task of a job whose work is archives, unless it has been committed or its attempt is over.
    pub async fn run_step(&self, task: &StepInput, control: &Control) -> Result<()> {
        if self.catalog.task_state(task.id).await? != TaskState::Open {
            return Ok(());
        }
        let (job, findings) = (self.catalog.job(task.id.job).await?, self.catalog.findings(task.id.job).await?);
        let (Some(step), Some(work @ ArchiveWork::Export(config))) =
            (self.catalog.step(job.id, task.step).await?, job.config.work())
        else {
            return Ok(());
        };
        let query = Query::new(self.catalog.clone(), self.stores.clone(), self.cores.clone());
        let (results, deleted) = query.export_step(&job.config.dataset.parse()?, config, &findings, step).await?;
        let result = if task.round + 1 < work.rounds() {
            control
                .interrupt
                .run_until_cancelled(self.survey(config, results, control))
                .await
                .ok_or(Error::Interrupted)??
        } else {
            query.require_no_other_export(&job.config.output.destination, &findings.name).await?;
            let extension: &str = config.format.into();
            let file = job
                .config
                .output
                .destination
                .join(format!("{FILE_PREFIX}{}-{:06}.{extension}", findings.name, task.step));
            let store = self.stores.open_as(&file.store, &job.config.output.storage).await?;
            // These are what a crash in an earlier try has left. A store that cannot say may still take the file.
            let _ = store.abort_uploads(&file.key).await;
            let write = self.write_file(FileWriter::new(config, findings)?, results, (&*store, &file), control);
            let written = control.interrupt.run_until_cancelled(write).await.unwrap_or(Err(Error::Interrupted));
            if written.is_err() {
                let _ = tokio::time::timeout(TIDY_LIMIT, store.abort_uploads(&file.key)).await;
            }
            let mut result = written?;
            result.found.deleted = deleted;
            result
        };
        Ok(self.catalog.commit_step_if_open(task, &result).await?)
    }

    /// Has `sink` take the next rows of `results` on a free core. `None` means that there are no more.
    async fn take<S: Send + 'static, T: Send + 'static>(
        &self,
        results: &mut Results,
        mut sink: S,
        add: fn(&mut S, &[Row]) -> T,
    ) -> Result<(S, Option<T>)> {
        let Some(rows) = results.next().await? else { return Ok((sink, None)) };
        let (taken, sink) = self.cores.run(move || (add(&mut sink, &rows), sink)).await;
        Ok((sink, Some(taken)))
    }

    async fn survey(&self, config: &ExportConfig, mut results: Results, control: &Control) -> Result<StepResult> {
        let (mut surveyor, mut taken) = (Surveyor::new(config), Some(()));
        while taken.is_some() {
            (surveyor, taken) = self.take(&mut results, surveyor, Surveyor::add).await?;
            control.beat();
        }
        flaws_of(results.finish())?;
        Ok(StepResult { found: surveyor.finish(), ..StepResult::default() })
    }

    /// With no records, it writes none.
    async fn write_file(
        &self,
        mut writer: FileWriter,
        mut results: Results,
        (store, file): (&dyn Store, &Location),
        control: &Control,
    ) -> Result<StepResult> {
        let (mut upload, mut size, failed) =
            (store.upload(&file.key, None), 0, |error| Error::Write { location: file.clone(), error });
        loop {
            let taken;
            (writer, taken) = self.take(&mut results, writer, FileWriter::add).await?;
            let Some(bytes) = taken.transpose()?.map(Bytes::from) else { break };
            size += bytes.len() as u64;
            if !bytes.is_empty() {
                control.wait_for(&file.store, upload.write(bytes)).await.map_err(failed)?;
            }
            control.beat();
        }
        let (found, records) = (Findings { flaws: flaws_of(results.finish())?, ..Findings::default() }, writer.records);
        if records == 0 {
            return Ok(StepResult { found, ..StepResult::default() });
        }
        let rest = self.cores.run(move || writer.finish()).await?;
        size += rest.len() as u64;
        let finish = async {
            upload.write(rest.into()).await?;
            upload.finish().await?;
            store.sync().await
        };
        control.wait_for(&file.store, finish).await.map_err(failed)?;
        Ok(StepResult { found, records, file_bytes: Some(size) })
    }
}
