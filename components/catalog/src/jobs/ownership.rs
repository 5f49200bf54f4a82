//! Which process runs which job.

use logbale_task_io::JobId;
use sqlx::FromRow;

use super::waiting::BLOCKED_LANES;
use crate::database::{Row, Sql};
use crate::{Catalog, Job, OwnJob, Owner, Result};

const FREE: &str = "UPDATE jobs SET owner = '', waiting_for = NULL, is_stalled = 0 WHERE owner = ?";

/// Leaves out the jobs over another machine's files, unless there are no `names` for this one.
fn on_machine(sql: Sql, names: &[String]) -> Sql {
    if names.is_empty() {
        return sql;
    }
    sql.and("AND (machine IS NULL OR machine IN", []).list(names.iter().map(String::as_str)).and(")", [])
}

#[derive(FromRow)]
struct OwnJobRow {
    id: i64,
    has_attempt: i64,
    is_stalled: i64,
}

impl From<OwnJobRow> for OwnJob {
    fn from(row: OwnJobRow) -> Self {
        Self { id: JobId(row.id), has_attempt: row.has_attempt != 0, is_stalled: row.is_stalled != 0 }
    }
}

impl Catalog {
    /// Whether `job` has no living owner.
    pub async fn is_abandoned(&self, job: &Job) -> Result<bool> {
        match job.owner {
            Some(owner) => Ok(!self.is_alive(owner).await?),
            None => Ok(true),
        }
    }

    /// Takes an unfinished job unless another living process has it, and says whether this one has it now.
    pub async fn adopt_if_abandoned(&self, id: JobId) -> Result<bool> {
        let (own, seen) = (self.register_owner().await?, self.job(id).await?);
        if seen.owner == Some(own) || !self.is_abandoned(&seen).await? {
            return Ok(seen.owner == Some(own));
        }
        let adopt =
            "UPDATE jobs SET owner = ?, waiting_for = NULL, is_stalled = 0 WHERE id = ? AND owner IN ('', ?, ?)";
        Ok(self.write(|| sql!(adopt, own, id, own, seen.owner.unwrap_or(own))).await? == 1)
    }

    /// Leaves this process's jobs for any coordinator to take.
    pub async fn disown_all(&self) -> Result<()> {
        let owner = self.register_owner().await?;
        self.write(|| sql!(FREE, owner)).await.map(drop)
    }

    /// Frees the jobs of dead owners, and takes those of them that have an attempt. Gives all of this
    /// process's jobs, those with an attempt first. `machine` has the names that this one goes by.
    pub async fn recover_jobs(&self, machine: &[String]) -> Result<Vec<OwnJob>> {
        let own = self.register_owner().await?;
        for owner in self.read(|| sql!("SELECT DISTINCT owner FROM jobs WHERE owner > ''"), Row::text::<Owner>).await? {
            if !self.is_alive(owner).await? {
                self.write(|| sql!(FREE, owner)).await?;
            }
        }
        let attempted = "SELECT id FROM jobs WHERE attempt_key > '' AND COALESCE(owner, '-') = ''";
        for id in self.read(|| on_machine(sql!(attempted), machine), Row::number::<JobId>).await? {
            self.adopt_if_abandoned(id).await?;
        }
        let select = "SELECT id, CASE WHEN attempt_key IS NULL THEN 0 ELSE 1 END AS has_attempt, is_stalled FROM jobs WHERE owner = ? ORDER BY 2 DESC, id";
        self.read(|| sql!(select, own), Row::by_way_of::<OwnJobRow, _>).await
    }

    /// Takes up to `limit` of the oldest jobs that have no owner, and that can get on.
    pub async fn adopt_free_jobs(&self, limit: usize, machine: &[String]) -> Result<Vec<JobId>> {
        let own = self.register_owner().await?;
        let free = || {
            let select =
                sql!("SELECT id FROM jobs WHERE owner = '' AND lane NOT IN (SELECT lane FROM").and(BLOCKED_LANES, []);
            on_machine(select.and(")", []), machine).and("ORDER BY id LIMIT ?", row![limit])
        };
        if limit == 0 || self.read(free, Row::number::<JobId>).await?.is_empty() {
            return Ok(Vec::new());
        }
        self.transact(|mut tx| async {
            let ids = tx.all(free(), Row::number::<JobId>).await?;
            if !ids.is_empty() {
                tx.run(sql!("UPDATE jobs SET owner = ? WHERE id IN", own).list(ids.iter().copied())).await?;
            }
            tx.finish(ids)
        })
        .await
    }
}
