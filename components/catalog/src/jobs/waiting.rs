//! What jobs wait for. Jobs with the same stores share a lane, and a lane whose stores are away is passed over.

use logbale_task_io::{AttemptKey, JobConfig, JobId, Key, Location};

use crate::database::{Sql, storable};
use crate::{Catalog, Result, Wait};

/// The lanes in which so many jobs wait for a store, or for each other, that it is not worth starting more, with what for.
/// One or two may only wait for an object of their own.
pub(crate) const BLOCKED_LANES: &str = "(SELECT lane, MIN(waiting_for) AS waiting_for FROM jobs
    WHERE owner > '' AND is_stalled > 0 GROUP BY lane HAVING COUNT(*) >= 8 AND MIN(is_stalled) = 1 OR COUNT(*) >= 256) blocked";

pub(crate) fn lane_of(config: &JobConfig) -> u32 {
    let sources = config.selection().into_iter().flat_map(|selection| &selection.sources);
    let mut stores: Vec<_> =
        sources.chain([&config.output.destination]).map(|at| String::from(at.store.clone())).collect();
    stores.dedup();
    crc32fast::hash(stores.join(" ").as_bytes())
}

impl Catalog {
    /// Says what an unfinished job waits for, or that it does not.
    pub async fn set_wait(&self, job: JobId, wait: Option<&Wait>) -> Result<()> {
        self.set_wait_where(|sql| sql.and("id = ?", row![job]), wait).await
    }

    pub async fn set_wait_of_attempt(&self, attempt: AttemptKey, wait: Option<&Wait>) -> Result<()> {
        self.set_wait_where(|sql| sql.and("attempt_key = ?", row![attempt]), wait).await
    }

    /// Many tasks say the same, so it writes only what is news.
    async fn set_wait_where(&self, job: impl Fn(Sql) -> Sql, wait: Option<&Wait>) -> Result<()> {
        let text = wait.map(|wait| match wait {
            Wait::Store(store) => {
                format!("{}, which is slow or does not answer", Location::new(store, &Key::default()))
            }
            Wait::Job(other) => format!("job {other}, which is archiving some of the same objects"),
        });
        let text = text.as_deref().map(storable);
        let is_stalled: i64 = match wait {
            None => 0,
            Some(Wait::Store(_)) => 1,
            Some(Wait::Job(_)) => 2,
        };
        let differs = |sql: Sql| {
            job(sql).and("AND owner > '' AND COALESCE(waiting_for, '') <> ?", row![text.clone().unwrap_or_default()])
        };
        if self.number(|| differs(sql!("SELECT id FROM jobs WHERE"))).await?.is_some() {
            self.write(|| {
                differs(sql!("UPDATE jobs SET waiting_for = ?, is_stalled = ? WHERE", text.clone(), is_stalled))
            })
            .await?;
        }
        Ok(())
    }
}
