//! A job's objects: adds them, and settles each as archived or as failed.

use std::collections::HashSet;

use logbale_task_io::{JobId, Location, ObjectId, ObjectMeta, StoreRef};
use sqlx::FromRow;

use super::members::{Members, Set};
use crate::database::{BATCH, Number, Row, Tx, storable};
use crate::objects::{Claim, Entry, Place, Standing};
use crate::{Catalog, Job, JobObject, Position, Result};

/// An object that a listing found.
#[derive(Clone, Debug)]
pub struct ListedObject {
    pub meta: ObjectMeta,
    /// Set if it is known already that the object cannot be archived.
    pub failure: Option<String>,
}

/// Why an object failed, or a warning about one that was archived.
#[derive(Clone, Debug, PartialEq, Eq, FromRow)]
pub struct Note {
    #[sqlx(rename = "object_id", try_from = "Number")]
    pub object: ObjectId,
    #[sqlx(try_from = "Number")]
    pub failed: bool,
    pub message: String,
}

impl Note {
    pub fn failure(object: ObjectId, message: String) -> Self {
        Self { object, failed: true, message }
    }
}

impl Catalog {
    /// Adds objects of `store` to a job that is being listed, and says whether the job still wants any.
    pub async fn add_objects(&self, job: JobId, store: &StoreRef, objects: &[ListedObject]) -> Result<bool> {
        self.transact(|mut tx| async {
            let job = tx.job(job).await?;
            if job.status.is_terminal() {
                return Ok(false);
            }
            tx.add_objects(&job, store, &objects.iter().collect::<Vec<_>>()).await?;
            tx.finish(true)
        })
        .await
    }

    /// A page of what a finished job left unarchived, each with whether it failed.
    pub async fn unarchived_objects(&self, job: JobId, after: Option<Position>) -> Result<Vec<(JobObject, bool)>> {
        let first = after.map_or(Position::default(), |after| Position(after.0 + 1));
        let (members, _) = self.reader().members_after(job, Set::Unarchived, first).await?;
        let (mut entries, waiting) =
            (self.reader().entries(members.ids(Set::Unarchived)).await?, members.ids(Set::Waiting));
        let waiting: HashSet<_> = waiting.into_iter().collect();
        let object = |(position, id)| Some((entries.remove(&id)?.into_job_object(position), !waiting.contains(&id)));
        Ok(members.in_order(Set::Unarchived).into_iter().filter_map(object).collect())
    }

    /// Up to `limit` of a job's notes, each with its object's location.
    pub async fn notes(&self, job: JobId, after: Option<ObjectId>, limit: usize) -> Result<Vec<(Location, Note)>> {
        let select = "SELECT object_id, failed, message FROM job_notes WHERE job_id = ? AND object_id > ? ORDER BY object_id LIMIT ?";
        let notes = self.read(|| sql!(select, job, after.unwrap_or(ObjectId(0)), limit), Row::named::<Note>).await?;
        let entries = self.reader().entries(notes.iter().map(|note| note.object).collect::<Vec<_>>()).await?;
        Ok(notes.into_iter().filter_map(|note| Some((entries.get(&note.object)?.location(), note))).collect())
    }
}

impl Tx {
    pub async fn add_objects(&mut self, job: &Job, store: &StoreRef, objects: &[&ListedObject]) -> Result<()> {
        for batch in objects.chunks(2 * BATCH) {
            let metas: Vec<_> = batch.iter().map(|object| &object.meta).collect();
            let entries = self.register(store, &metas, Claim::Move).await?;
            let failure =
                |(object, entry): (&&ListedObject, &Entry)| Some(Note::failure(entry.id, object.failure.clone()?));
            let failures: Vec<_> = batch.iter().zip(&entries).filter_map(failure).collect();
            self.add_members(job, &entries, &failures).await?;
        }
        Ok(())
    }

    pub async fn add_members(&mut self, job: &Job, entries: &[Entry], notes: &[Note]) -> Result<()> {
        let mut members = self.members_among(job.id, &entries.iter().map(|entry| entry.id).collect::<Vec<_>>()).await?;
        entries.iter().for_each(|entry| members.add(&entry.meta.key, entry.id));
        self.add_notes(job.id, &mut members, notes).await?;
        self.settle_entries(job, &mut members, entries.iter().collect()).await?;
        self.save_members(members).await
    }

    /// Adds notes about some of `members`, and counts the new failures among them.
    pub async fn add_notes(&mut self, job: JobId, members: &mut Members, notes: &[Note]) -> Result<()> {
        let rows = notes.iter().map(|note| row![job, note.object, note.failed, storable(&note.message)]).collect();
        self.insert("<insert unless present> INTO job_notes (job_id, object_id, failed, message)", rows, BATCH).await?;
        let failed = notes.iter().filter(|note| note.failed && members.fail(note.object)).count();
        if failed > 0 {
            self.run(sql!("UPDATE jobs SET objects_failed = objects_failed + ? WHERE id = ?", failed, job)).await?;
        }
        Ok(())
    }

    /// Settles those of `entries` that the job's dataset has.
    pub async fn settle_entries(&mut self, job: &Job, members: &mut Members, entries: Vec<&Entry>) -> Result<()> {
        if entries.iter().all(|entry| entry.places.is_empty()) {
            return Ok(());
        }
        let dataset = self.dataset_of(job).await?;
        let places: Vec<_> = entries.iter().filter_map(|entry| entry.place_in(dataset).copied()).collect();
        self.settle(job, members, places).await
    }

    /// Takes archived objects off the job's hands and out of backlogs, and notes their sources if those are to go.
    /// One that has failed stays so, even if another job has archived it.
    pub async fn settle(&mut self, job: &Job, members: &mut Members, mut places: Vec<Place>) -> Result<()> {
        self.remove_from_backlogs(job, &places).await?;
        places.retain(|place| members.archive(place.placed.object));
        let by_others = || places.iter().filter(|place| place.job != job.id);
        let expired = by_others().filter(|place| place.standing == Standing::Expired).count();
        if by_others().next().is_some() {
            let count = "UPDATE jobs SET objects_skipped = objects_skipped + ?, objects_expired = objects_expired + ? WHERE id = ?";
            self.run(sql!(count, by_others().count() - expired, expired, job.id)).await?;
        }
        let spent = places.iter().filter(|place| job.config.cleanup.is_some() && place.standing != Standing::Expired);
        let rows = spent.map(|place| row![job.id, place.archive, place.placed.object]).collect();
        self.insert("INSERT INTO spent_sources (job_id, archive_id, object_id)", rows, BATCH).await.map(drop)
    }
}
