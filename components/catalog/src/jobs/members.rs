//! Which objects a job has, and how far each has come. A row has the like-named objects of one range of ids, a bit for each.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use logbale_task_io::{JobId, Key, ObjectId};
use sqlx::FromRow;

use crate::database::{BATCH, Reader, Row, Sql, Tx};
use crate::objects::{NO_JOB, RANGE_BITS};
use crate::{Job, Position, Result};

/// Names are sorted within each run of ids that differ in so many last bits. So a task's objects share few pages.
const WINDOW_BITS: u32 = 16;
const NAME_BITS: u32 = 24;
/// About how many of a job's objects one transaction goes through. Every other job's writes wait for it.
const PAGE: u32 = 8000;
const ROWS_AT_ONCE: usize = 128;

#[derive(Clone, Copy, Default, PartialEq, Eq, FromRow)]
struct Range {
    sort_key: i64,
    id_range: i64,
    listed: i64,
    unarchived: i64,
    waiting: i64,
    claimed: i64,
}

#[derive(Clone, Copy)]
pub enum Set {
    Listed,
    /// Those that wait, and those that have failed.
    Unarchived,
    Waiting,
    Claimed,
}

impl Range {
    fn bits(&self, set: Set) -> i64 {
        match set {
            Set::Listed => self.listed,
            Set::Unarchived => self.unarchived,
            Set::Waiting => self.waiting,
            Set::Claimed => self.claimed,
        }
    }

    fn ids(&self, set: Set) -> impl Iterator<Item = ObjectId> + use<> {
        let (first, bits) = (self.id_range << RANGE_BITS, self.bits(set));
        (first..first + (1 << RANGE_BITS)).map(ObjectId).filter(move |&id| bits & bit_of(id) != 0)
    }
}

fn bit_of(id: ObjectId) -> i64 {
    1 << (id.0 % (1 << RANGE_BITS))
}

/// Orders objects by the first two words of their file names that hold no digit, then as listed.
/// So `api-0412.log` of every host and day come together, which is what compresses well.
fn sort_key(key: &Key, id: ObjectId) -> i64 {
    let name = (id.0 >> WINDOW_BITS) << NAME_BITS | i64::from(name_group(key) >> (32 - NAME_BITS));
    (name << WINDOW_BITS | (id.0 % (1 << WINDOW_BITS))) >> RANGE_BITS
}

/// It is the same for objects with like names, which go into archives together.
pub fn name_group(key: &Key) -> u32 {
    let words = key.file_name().split(|byte| !byte.is_ascii_alphanumeric());
    let mut hasher = crc32fast::Hasher::new();
    words
        .filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit))
        .take(2)
        .for_each(|word| hasher.update(word));
    hasher.finalize()
}

/// Some of a job's objects, to be changed and saved.
pub struct Members {
    job: JobId,
    /// By range and sort key, each as it is now and as it is stored.
    ranges: BTreeMap<(i64, i64), (Range, Option<Range>)>,
}

impl Members {
    fn new(job: JobId, ranges: Vec<Range>) -> Self {
        Self {
            job,
            ranges: ranges.into_iter().map(|range| ((range.id_range, range.sort_key), (range, Some(range)))).collect(),
        }
    }

    /// Those in `set`, in the order that archives take them.
    pub fn in_order(&self, set: Set) -> Vec<(Position, ObjectId)> {
        let mut ranges: Vec<_> = self.ranges.values().map(|(range, _)| range).collect();
        ranges.sort_by_key(|range| range.sort_key);
        ranges.into_iter().flat_map(|range| range.ids(set).map(|id| (Position(range.sort_key), id))).collect()
    }

    pub fn ids(&self, set: Set) -> Vec<ObjectId> {
        self.ranges.values().flat_map(|(range, _)| range.ids(set)).collect()
    }

    /// The row that has `id` in `set`.
    fn find(&mut self, id: ObjectId, set: Set) -> Option<&mut Range> {
        let range = id.0 >> RANGE_BITS;
        let mut rows = self.ranges.range_mut((range, 0)..(range + 1, 0)).map(|(_, (range, _))| range);
        rows.find(|range| range.bits(set) & bit_of(id) != 0)
    }

    /// One that is there already stays as it is.
    pub fn add(&mut self, key: &Key, id: ObjectId) {
        let new = Range { sort_key: sort_key(key, id), id_range: id.0 >> RANGE_BITS, ..Range::default() };
        let (range, _) = self.ranges.entry((new.id_range, new.sort_key)).or_insert((new, None));
        let bit = bit_of(id) & !range.listed;
        range.listed |= bit;
        range.unarchived |= bit;
        range.waiting |= bit;
    }

    pub fn claim(&mut self, id: ObjectId) {
        self.find(id, Set::Waiting).into_iter().for_each(|range| range.claimed |= bit_of(id));
    }

    /// Says whether it was waiting.
    pub fn fail(&mut self, id: ObjectId) -> bool {
        let Some(range) = self.find(id, Set::Waiting) else { return false };
        range.waiting &= !bit_of(id);
        range.claimed &= !bit_of(id);
        true
    }

    /// Says whether it was waiting.
    pub fn archive(&mut self, id: ObjectId) -> bool {
        let was_waiting = self.fail(id);
        if was_waiting {
            self.finish(id);
        }
        was_waiting
    }

    /// The job has no more to do with it, now or in a retry.
    pub fn finish(&mut self, id: ObjectId) {
        self.find(id, Set::Unarchived).into_iter().for_each(|range| range.unarchived &= !bit_of(id));
    }
}

fn select_ranges() -> Sql {
    sql!("SELECT sort_key, id_range, listed, unarchived, waiting, claimed FROM job_members WHERE")
}

impl Reader<'_> {
    /// The rows for the ranges of `ids` that meet `condition`. That must use no index, so that it is the ranges that find them.
    async fn ranges_of(&mut self, ids: &[ObjectId], condition: Sql) -> Result<Vec<Range>> {
        let (wanted, mut ranges) = (BTreeSet::from_iter(ids.iter().map(|id| id.0 >> RANGE_BITS)), Vec::new());
        for batch in Vec::from_iter(wanted).chunks(BATCH) {
            let select = select_ranges().then(condition.clone()).and("AND id_range IN", []);
            ranges.extend(self.all(select.list(batch.iter().copied()), Row::named::<Range>).await?);
        }
        Ok(ranges)
    }

    /// Those of `ids` that are in `set` for some job that meets `condition`, and perhaps their neighbours.
    async fn members_where(&mut self, ids: &[ObjectId], set: Set, condition: Sql) -> Result<HashSet<ObjectId>> {
        Ok(self.ranges_of(ids, condition).await?.iter().flat_map(|range| range.ids(set)).collect())
    }

    pub async fn members_of_any_job(&mut self, ids: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        self.members_where(ids, Set::Listed, sql!("1 = 1")).await
    }

    pub async fn members_of_unfinished_jobs(&mut self, dataset: &str, ids: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        let condition =
            "(SELECT CASE WHEN b.finished_ms IS NULL THEN b.dataset END FROM jobs b WHERE b.id = job_id) = ?";
        self.members_where(ids, Set::Listed, sql!(condition, dataset)).await
    }

    pub async fn claimed_in(&mut self, dataset: &str, ids: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        self.members_where(ids, Set::Claimed, rivals_of(NO_JOB, dataset)).await
    }

    /// A page of the job's objects in `set`, and where the next starts.
    pub async fn members_after(
        &mut self,
        job: JobId,
        set: Set,
        after: Position,
    ) -> Result<(Members, Option<Position>)> {
        let has_any = match set {
            Set::Listed => "listed <> 0",
            Set::Unarchived => "unarchived <> 0",
            Set::Waiting => "waiting <> 0",
            Set::Claimed => "claimed <> 0",
        };
        let (mut ranges, mut count, mut next) = (Vec::new(), 0, Some(after));
        while let Some(after) = next.filter(|_| count < PAGE) {
            let rest = "AND job_id = ? AND sort_key >= ? ORDER BY sort_key LIMIT ?";
            let select = select_ranges().and(has_any, []).and(rest, row![job, after.0, ROWS_AT_ONCE]);
            let rows = self.all(select, Row::named::<Range>).await?;
            next = rows.get(ROWS_AT_ONCE - 1).map(|last| Position(last.sort_key + 1));
            count += rows.iter().map(|range| range.bits(set).count_ones()).sum::<u32>();
            ranges.extend(rows);
        }
        Ok((Members::new(job, ranges), next))
    }
}

impl Tx {
    /// The part of the job's objects that has `ids`, or would.
    pub async fn members_among(&mut self, job: JobId, ids: &[ObjectId]) -> Result<Members> {
        Ok(Members::new(job, self.reader().ranges_of(ids, sql!("job_id + 0 = ?", job)).await?))
    }

    /// Those of `ids` that other jobs for the dataset have claimed, and perhaps their neighbours.
    pub async fn claimed_by_others(&mut self, job: &Job, ids: &[ObjectId]) -> Result<HashSet<ObjectId>> {
        self.reader().members_where(ids, Set::Claimed, rivals_of(job.id, &job.config.dataset)).await
    }

    /// The other job that has claimed `id`.
    pub async fn claimant(&mut self, job: &Job, id: ObjectId) -> Result<Option<JobId>> {
        let select = sql!("SELECT job_id FROM job_members WHERE id_range = ? AND", id.0 >> RANGE_BITS)
            .then(rivals_of(job.id, &job.config.dataset));
        for rival in self.all(select, Row::number).await? {
            if self.members_among(rival, &[id]).await?.find(id, Set::Claimed).is_some() {
                return Ok(Some(rival));
            }
        }
        Ok(None)
    }

    pub async fn save_members(&mut self, Members { job, ranges }: Members) -> Result<()> {
        let changed: Vec<_> = ranges.into_values().filter(|(now, stored)| Some(*now) != *stored).collect();
        let stored: Vec<_> = changed.iter().filter_map(|(_, stored)| Some(stored.as_ref()?.sort_key)).collect();
        for batch in stored.chunks(BATCH) {
            let delete = sql!("DELETE FROM job_members WHERE job_id = ? AND sort_key IN", job);
            self.run(delete.list(batch.iter().copied())).await?;
        }
        let row = |(now, _): &(Range, _)| {
            row![job, now.sort_key, now.id_range, now.listed, now.unarchived, now.waiting, now.claimed]
        };
        let insert = "INSERT INTO job_members (job_id, sort_key, id_range, listed, unarchived, waiting, claimed)";
        self.insert(insert, changed.iter().map(row).collect(), BATCH).await.map(drop)
    }
}

fn rivals_of(job: JobId, dataset: &str) -> Sql {
    let condition = "claimed <> 0 AND job_id <> ? AND (SELECT b.dataset FROM jobs b WHERE b.id = job_id) = ?";
    sql!(condition, job, dataset)
}

/// Stored rows are found again by their sort keys, so those are part of the catalog's format.
#[test]
fn sort_keys_keep_like_names_together_within_a_window() {
    let key = |name: &str, id| sort_key(&name.into(), ObjectId(id));
    assert_eq!(key("host-7/api-0412.access.log", 14), (6_080_503_261_008_232_462 >> 39) << 10);
    assert_eq!(key("a/api-1.log", 1) + 1, key("b/api-2.log", 64));
    assert!(key("api.log", 65_535).max(key("web.log", 65_535)) < key("api.log", 65_536).min(key("web.log", 65_536)));
}
