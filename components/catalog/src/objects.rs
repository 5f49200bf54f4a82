//! Object metadata, and which job asks for which objects.

use std::collections::{HashMap, HashSet};

use logbale_task_io::{JobId, Key, ObjectId, ObjectMeta, StoreRef};

use crate::machines::Claim;
use crate::sql::{BATCH, Row, sql};
use crate::transaction::{Named, Tx};
use crate::{Catalog, JobObject, Note, Position, Result};

/// A sort key is a hash of the object's kind of name, above this many bits of its id.
const ID_BITS: u32 = 39;

/// An object that a listing found.
#[derive(Clone, Debug)]
pub struct ListedObject {
    pub meta: ObjectMeta,
    /// Set if it is known already that the object cannot be archived.
    pub failure: Option<String>,
}

pub(crate) fn read_job_object(row: &mut Row) -> Result<JobObject> {
    Ok(JobObject { position: Position(row.get()?), id: ObjectId(row.get()?), store: row.store()?, meta: row.meta()? })
}

/// Orders objects by the first two words of their file names that hold no digit, then as listed.
/// So `api-0412.log` of every host and day come together, which is what compresses well.
/// Stored rows are found again by it, so it is part of the catalog's format.
pub(crate) fn sort_key(key: &Key, id: ObjectId) -> i64 {
    let words = key.file_name().split(|byte| !byte.is_ascii_alphanumeric());
    let mut hasher = crc32fast::Hasher::new();
    words
        .filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit))
        .take(2)
        .for_each(|word| hasher.update(word));
    i64::from(hasher.finalize() >> (ID_BITS + 1 - 32)) << ID_BITS | id.0
}

impl Catalog {
    /// Adds objects of `store` to a job that is being listed, and says whether the job still wants any.
    pub async fn add_objects(&self, job: JobId, store: &StoreRef, objects: &[ListedObject]) -> Result<bool> {
        self.transact(|mut tx| async {
            if tx
                .number(sql!("SELECT 1 FROM jobs WHERE id = ? AND status IN ('pending', 'running')", job))
                .await?
                .is_none()
            {
                return Ok(false);
            }
            tx.add_objects(job, store, &objects.iter().collect::<Vec<_>>()).await?;
            tx.finish(true)
        })
        .await
    }

    /// Those of `ids` that there are.
    pub async fn objects_by_id(&self, ids: &[ObjectId]) -> Result<Vec<JobObject>> {
        let select = "SELECT o.id, o.id, s.name, o.object_key, o.version, o.size, o.modified_ns
            FROM objects o JOIN stores s ON s.id = o.store_id WHERE o.id IN";
        let mut objects = Vec::new();
        for batch in ids.chunks(BATCH) {
            objects.extend(self.read(|| sql!(select).list(batch.iter().copied()), read_job_object).await?);
        }
        Ok(objects)
    }

    /// A page of what a finished job left unarchived, each with whether it failed.
    pub async fn unarchived_objects(&self, job: JobId, after: Position) -> Result<Vec<(JobObject, bool)>> {
        let select = || {
            sql!(
                "SELECT j.sort_key, o.id, s.name, o.object_key, o.version, o.size, o.modified_ns, COALESCE(n.failed, 0)
                FROM job_objects j JOIN objects o ON o.id = j.object_id JOIN stores s ON s.id = o.store_id
                    LEFT JOIN job_notes n ON n.job_id = j.job_id AND n.object_id = j.object_id
                WHERE j.job_id = ? AND j.sort_key > ? ORDER BY j.sort_key LIMIT ?",
                job,
                after.0,
                BATCH
            )
        };
        self.read(select, |row| Ok((read_job_object(row)?, row.flag()?))).await
    }
}

impl Tx {
    pub async fn add_objects(&mut self, job: JobId, store: &StoreRef, objects: &[&ListedObject]) -> Result<()> {
        for batch in objects.chunks(BATCH) {
            let metas: Vec<_> = batch.iter().map(|object| &object.meta).collect();
            let ids = self.object_ids(store, &metas, Claim::Move).await?;
            let sorted = batch.iter().zip(&ids).map(|(object, &id)| (sort_key(&object.meta.key, id), id));
            self.add_job_objects(job, sorted.collect()).await?;
            let failures =
                batch.iter().zip(ids).filter_map(|(object, id)| Some(Note::failure(id, object.failure.clone()?)));
            let failures: Vec<_> = failures.collect();
            self.add_notes(job, &failures).await?;
        }
        Ok(())
    }

    /// Adds objects by their sort keys and ids.
    pub async fn add_job_objects(&mut self, job: JobId, objects: Vec<(i64, ObjectId)>) -> Result<()> {
        for batch in objects.chunks(BATCH) {
            let rows = batch.iter().map(|&(sort_key, id)| row![job, sort_key, id]);
            self.run(sql!("<insert unless present> INTO job_objects (job_id, sort_key, object_id)").values(rows))
                .await?;
        }
        Ok(())
    }

    /// The id of each object. Those that are new are added.
    pub async fn object_ids(
        &mut self,
        name: &StoreRef,
        objects: &[&ObjectMeta],
        claim: Claim,
    ) -> Result<Vec<ObjectId>> {
        let store = self.id_of(Named::Store, name).await?;
        let select = sql!(
            "SELECT object_key, version, id, modified_ns FROM objects WHERE store_id = ? AND object_key IN",
            store
        );
        let select = select.list(objects.iter().map(|meta| &meta.key));
        let read =
            |row: &mut Row| Ok(((Key(row.get()?), row.get::<String>()?), (ObjectId(row.get()?), row.get::<i64>()?)));
        let mut known: HashMap<_, _> = self.all(select, read).await?.into_iter().collect();
        let mut with_siblings = Vec::new();
        if name.is_file_system() {
            // What could not be looked at has no version to be known by.
            let is_new = |meta: &&ObjectMeta| {
                meta.version.contains(':') && !known.contains_key(&(meta.key.clone(), meta.version.clone()))
            };
            let files: Vec<_> = objects.iter().copied().filter(is_new).collect();
            let elsewhere = self.find_elsewhere(store, &files, claim).await?;
            known.extend(
                elsewhere
                    .same
                    .iter()
                    .map(|(meta, id)| ((meta.key.clone(), meta.version.clone()), (*id, meta.modified_ns))),
            );
            with_siblings = elsewhere.moved_keys;
        }
        let first_new = self.next_id("SELECT MAX(id) FROM objects").await?;
        let (mut ids, mut new) = (Vec::new(), Vec::new());
        let mut keys: HashSet<_> = known.keys().map(|(key, _)| key.clone()).collect();
        for meta in objects {
            let (id, modified_ns) = *known.entry((meta.key.clone(), meta.version.clone())).or_insert_with(|| {
                with_siblings.extend(keys.replace(meta.key.clone()));
                let id = ObjectId(first_new + new.len() as i64);
                new.push([
                    id.into(),
                    store.into(),
                    (&meta.key).into(),
                    meta.version.as_str().into(),
                    meta.size.into(),
                    meta.modified_ns.into(),
                ]);
                (id, meta.modified_ns)
            });
            // Content that is written again keeps its ETag, and is the newest version once more.
            if meta.modified_ns > modified_ns {
                self.run(sql!("UPDATE objects SET modified_ns = ? WHERE id = ?", meta.modified_ns, id)).await?;
            }
            ids.push(id);
        }
        if !new.is_empty() {
            self.run(sql!("INSERT INTO objects (id, store_id, object_key, version, size, modified_ns)").values(new))
                .await?;
        }
        if !with_siblings.is_empty() {
            let flag = sql!(
                "UPDATE objects SET has_siblings = 1 WHERE has_siblings = 0 AND store_id = ? AND object_key IN",
                store
            );
            self.run(flag.list(&with_siblings)).await?;
        }
        Ok(ids)
    }
}

#[test]
fn sort_keys_stay_as_they_were_released() {
    assert_eq!(sort_key(&"host-7/api-0412.access.log".into(), ObjectId(14)), 6_080_503_261_008_232_462);
}
