//! Forgets old jobs, so that the catalog grows with what is stored and not with time.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{JobId, ObjectId};

use super::members::Set;
use crate::database::{BATCH, Row, Tx};
use crate::{Catalog, Position, Result};

/// A job is kept this long after its end, unless so many newer ones push it out.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const KEPT_JOBS: i64 = 10_000;
/// Even then its caller has time to see how it ended, or to send its idempotency key again.
const AT_LEAST: Duration = Duration::from_secs(600);
const AT_LEAST_WITH_KEY: Duration = Duration::from_secs(86_400);

impl Catalog {
    /// Forgets the ended jobs that are due and that nothing needs any more, and gives how many.
    /// The newest job always stays, so that no id is used twice.
    pub async fn forget_old_jobs(&self) -> Result<u64> {
        self.clear_forgotten_archives().await?;
        let newest = self.number(|| sql!("SELECT MAX(id) FROM jobs")).await?.unwrap_or(0);
        // Ids rise with time, so there is no need to look at the jobs past the first young one.
        let young = || {
            sql!(
                "SELECT id FROM jobs WHERE id > ? AND created_ms > <now> - ? ORDER BY id LIMIT 1",
                newest - KEPT_JOBS,
                KEPT_FOR
            )
        };
        let end = self.number(young).await?.unwrap_or(newest).min(newest);
        let due = "SELECT id FROM jobs WHERE id > ? AND id < ? AND attempt_key IS NULL AND finished_ms < <now> - CASE
                WHEN id > ? THEN ? WHEN request_key LIKE 'key %' THEN ? ELSE ? END ORDER BY id LIMIT ?";
        let (mut after, mut forgotten) = (JobId(0), 0);
        loop {
            let select = || sql!(due, after, end, newest - KEPT_JOBS, KEPT_FOR, AT_LEAST_WITH_KEY, AT_LEAST, BATCH);
            let mut jobs = self.read(select, Row::number::<JobId>).await?;
            let Some(&last) = jobs.last() else { break };
            let needed = self.needed_jobs(&jobs).await?;
            jobs.retain(|job| !needed.contains(job));
            (after, forgotten) = (last, forgotten + self.forget_jobs(&jobs).await?);
        }
        // A runner's job has the name of its attempt.
        const ENDED: &str =
            "runner_jobs WHERE state <> 'open' AND NOT EXISTS (SELECT 1 FROM jobs WHERE attempt_key = runner_jobs.id)";
        if self.number(|| sql!("SELECT 1 FROM").and(ENDED, []).and("LIMIT 1 OFFSET 100", [])).await?.is_some() {
            self.write(|| sql!("DELETE FROM").and(ENDED, [])).await?;
        }
        Ok(forgotten)
    }

    /// Those of `jobs` that have deletes to come, or that a retry has yet to list its objects from.
    async fn needed_jobs(&self, jobs: &[JobId]) -> Result<HashSet<JobId>> {
        let mut needed = HashSet::new();
        for select in [
            "SELECT DISTINCT job_id FROM spent_sources WHERE job_id IN",
            "SELECT DISTINCT job_id FROM tombstones WHERE job_id IN",
            "SELECT retry_of FROM jobs WHERE status IN ('pending', 'running', 'failed', 'killed') AND listed = 0 AND retry_of IN",
        ] {
            needed.extend(self.read(|| sql!(select).list(jobs.iter().copied()), Row::number::<JobId>).await?);
        }
        Ok(needed)
    }

    async fn forget_jobs(&self, jobs: &[JobId]) -> Result<u64> {
        if jobs.is_empty() {
            return Ok(0);
        }
        let of_jobs = |statement| sql!(statement).list(jobs.iter().copied());
        // If this is cut short, a retry lists the job's sources anew, and does not start from a part of its objects.
        self.write(|| of_jobs("UPDATE jobs SET listed = 0, retry_of = NULL WHERE id IN")).await?;
        let forget_notes = |mut tx: Tx| async {
            let select = of_jobs("SELECT object_id FROM job_notes WHERE job_id IN").and("LIMIT ?", row![BATCH]);
            let objects = tx.all(select, Row::number::<ObjectId>).await?;
            if !objects.is_empty() {
                let forget = of_jobs("DELETE FROM job_notes WHERE job_id IN").and("AND object_id IN", []);
                tx.run(forget.list(objects.iter().copied())).await?;
                tx.forget_unused(&objects).await?;
            }
            tx.finish(!objects.is_empty())
        };
        while self.transact(forget_notes).await? {}
        for job in self.read(|| of_jobs("SELECT DISTINCT job_id FROM job_members WHERE job_id IN"), Row::number).await?
        {
            let forget_members = |mut tx: Tx| async {
                let (members, next) = tx.reader().members_after(job, Set::Listed, Position::default()).await?;
                let end = next.map_or(i64::MAX, |next| next.0);
                tx.run(sql!("DELETE FROM job_members WHERE job_id = ? AND sort_key < ?", job, end)).await?;
                tx.forget_unused(&members.ids(Set::Listed)).await?;
                tx.finish(next.is_some())
            };
            while self.transact(forget_members).await? {}
        }
        self.write(|| of_jobs("UPDATE jobs SET findings = NULL WHERE findings IS NOT NULL AND id IN")).await?;
        self.write(|| of_jobs("DELETE FROM job_steps WHERE job_id IN")).await?;
        self.write(|| of_jobs("DELETE FROM jobs WHERE id IN")).await
    }
}
