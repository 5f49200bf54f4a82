//! One round of the cleaner's work, a preview of it, and rounds without end.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use logbale_catalog::{CleanupGroup, Queue, Result, TombstoneKind};
use logbale_runtime::Backoff;
use logbale_task_io::{JobId, Location};
use parking_lot::Mutex;

use crate::{Cleaner, Report};

const DUTY: &str = "clean";
const DUTY_POLL: Duration = Duration::from_millis(250);
const QUIET_POLLS: u32 = 20;
const PREVIEW_PAGE: usize = 1000;
/// The waits after cycles that leave tombstones behind, and drain none.
const FRUITLESS: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };

/// How much a cycle takes on. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chores {
    Leftovers,
    Sources,
    Everything,
}

/// Something that a cycle would do to an object.
pub struct Planned {
    pub action: &'static str,
    pub location: Location,
    pub size: u64,
    pub reason: String,
}

impl Chores {
    fn include(self, kind: TombstoneKind) -> bool {
        self >= match kind {
            TombstoneKind::Leftover => Self::Leftovers,
            TombstoneKind::Source => Self::Sources,
            TombstoneKind::Marker | TombstoneKind::Archive => Self::Everything,
        }
    }
}

impl Cleaner {
    /// Sends each tombstone that is due once, and adds what happens to `report`.
    /// For more than leftovers, it first waits for any other process's cycle.
    pub async fn run_cycle(&self, chores: Chores, report: &Mutex<Report>) -> Result<()> {
        if chores == Chores::Leftovers {
            return self.do_chores(chores, report).await;
        }
        let mut polls = 0;
        while !self.catalog.take_duty_if_free(DUTY).await? {
            polls += 1;
            if polls == QUIET_POLLS {
                tracing::warn!("waiting for another process to finish cleaning");
            }
            tokio::time::sleep(DUTY_POLL).await;
        }
        let done = self.do_chores(chores, report).await;
        self.catalog.give_up_duty(DUTY).await.and(done)
    }

    async fn do_chores(&self, chores: Chores, report: &Mutex<Report>) -> Result<()> {
        report.lock().silent.clear();
        self.settle_archives(report).await?;
        self.save_settings(report).await?;
        if chores >= Chores::Sources {
            self.tombstone_sources(report).await?;
        }
        if chores == Chores::Everything {
            for (dataset, _) in self.catalog.retentions().await?.iter().filter(|(_, kept)| kept.rules.is_some()) {
                self.read_times(dataset, report).await?;
            }
            let expired = self.catalog.expire_archives().await?;
            let foreign = self.catalog.count_foreign_past_retention().await?;
            let mut report = report.lock();
            (report.archives_expired, report.archives_foreign) = (report.archives_expired + expired, foreign);
        }
        let mut by_store = BTreeMap::<_, Vec<_>>::new();
        for Queue { store, kind } in self.catalog.queues().await?.into_iter().filter(|queue| chores.include(queue.kind))
        {
            by_store.entry(store).or_default().push(kind);
        }
        try_join_all(by_store.into_iter().map(|(store, kinds)| self.drain_store(store, kinds, report))).await?;
        self.catalog.forget_old_jobs().await?;
        self.catalog.keep_reserve();
        self.catalog.forget_dead_owners().await
    }

    /// An archive expires by its events only once today's rules have read them.
    async fn read_times(&self, dataset: &logbale_task_io::DatasetName, report: &Mutex<Report>) -> Result<()> {
        let rules = self.catalog.rules(dataset).await?;
        for archive in self.catalog.archives_read_otherwise(dataset, rules.version).await? {
            match tokio::time::timeout(self.time_to_read(&archive), self.query.read_times(&archive, &rules)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => report.lock().fail(archive.location, error),
                Err(_) => {
                    report.lock().fail(archive.location, "its store is too slow to read its times");
                    break;
                }
            }
        }
        Ok(())
    }

    /// Runs cycles until nothing is throttled, or until they have drained nothing for `patience`.
    pub async fn run_until_drained(&self, chores: Chores, patience: Duration, report: &Mutex<Report>) -> Result<()> {
        let (mut next_wait, mut progressed) = (FRUITLESS.waits(), tokio::time::Instant::now());
        loop {
            let before = report.lock().start_over();
            self.run_cycle(chores, report).await?;
            let Report { drained, throttled, .. } = *report.lock();
            if drained > before {
                (next_wait, progressed) = (FRUITLESS.waits(), tokio::time::Instant::now());
            }
            if throttled == 0 || progressed.elapsed() >= patience {
                return Ok(());
            }
            if drained == before {
                tokio::time::sleep(next_wait().min(patience / 4)).await;
            }
        }
    }

    /// Runs a cycle every `interval`, and sooner when there is work. Cycles that are throttled or fail, and drain
    /// nothing, come further and further apart.
    pub async fn serve(&self, interval: Duration) -> Result<!> {
        let mut next_wait = FRUITLESS.waits();
        loop {
            let report = Mutex::default();
            self.catalog.release_reserve_if_needed();
            let done = self.run_cycle(Chores::Everything, &report).await;
            self.catalog.reclaim_reserve();
            done?;
            let report: Report = report.into_inner();
            report.log();
            if report.drained == 0 && report.throttled + report.failed > 0 {
                tokio::time::sleep(next_wait()).await;
                continue;
            }
            next_wait = FRUITLESS.waits();
            if report.throttled == 0 {
                let rest = self.catalog.backlog(None).await?.next_due.map_or(interval, |due| due.min(interval));
                if let Ok(due) = tokio::time::timeout(rest, self.until_cleanup_is_due()).await {
                    due?;
                }
            }
        }
    }

    async fn until_cleanup_is_due(&self) -> Result<()> {
        loop {
            tokio::time::sleep(FRUITLESS.first).await;
            if self.catalog.next_cleanup_group(CleanupGroup::default()).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Tells what a cycle would set out to do, and changes nothing.
    pub async fn preview(&self, mut tell: impl FnMut(Planned)) -> Result<()> {
        let mut plan =
            |action, location, size, reason: &str| tell(Planned { action, location, size, reason: reason.to_owned() });
        for archive in self.orphans().await?.into_iter().filter(|archive| !archive.published) {
            plan("delete", archive.location, 0, "it was never published, unless it has a marker");
        }
        let mut group = CleanupGroup::default();
        while let Some(next) = self.catalog.next_cleanup_group(group).await? {
            let job = self.catalog.job(JobId(next.job)).await?;
            for object in self.catalog.sources_to_clean_up(next).await? {
                let reason = format!("job {} archived it, and its archive is yet to be read back", job.id);
                plan("delete", object.location(), object.meta.size, &reason);
            }
            group = next;
        }
        for dataset in self.catalog.datasets().await?.into_iter().filter(|dataset| dataset.hold.is_none()) {
            let (action, mut after) = (if dataset.grace.is_zero() { "delete" } else { "expire" }, 0);
            while let Some(retain) = dataset.retention()?
                && let page @ [.., last] = &self.catalog.expiring(&dataset.name, retain, after).await?[..]
            {
                page.iter().for_each(|old| plan(action, old.location.clone(), old.size, "it is past its retention"));
                after = last.id;
            }
        }
        for queue in self.catalog.queues().await? {
            let mut after = 0;
            while let page @ [.., last] = &self.catalog.due_tombstones(&queue, after, PREVIEW_PAGE).await?[..] {
                page.iter()
                    .for_each(|due| plan("delete", Location::new(&queue.store, &due.key), due.size, &due.reason));
                after = last.id;
            }
        }
        Ok(())
    }
}

impl Report {
    /// Forgets what the next cycle will find again, and gives how much has drained.
    fn start_over(&mut self) -> u64 {
        (self.throttled, self.failed, self.sources_needed, self.sources_open) = (0, 0, 0, 0);
        (self.sources_not_owned, self.sources_unprovable) = (0, 0);
        self.problems.clear();
        self.spared.clear();
        self.unsaved.clear();
        self.drained
    }

    fn log(&self) {
        self.problems.iter().for_each(|(location, cause)| tracing::warn!("{location} stays: {cause}"));
        self.unsaved.iter().for_each(|cause| tracing::warn!("{cause}"));
        if self.archives_foreign > 0 {
            tracing::warn!("{} {}", self.archives_foreign, Self::WHY_FOREIGN_STAY);
        }
        self.unsound.iter().for_each(|fault| tracing::error!("{fault}; its sources are kept"));
        self.spared
            .iter()
            .for_each(|archive| tracing::warn!("{archive} is newer than the catalog's record of it, and is kept"));
        self.doubts_of_writers()
            .iter()
            .filter(|(count, _)| *count > 0)
            .for_each(|(count, why)| tracing::warn!("{count} {why}"));
        if self.drained + self.archives_expired + self.throttled + self.failed + self.sources_compressed > 0 {
            tracing::info!(
                archives_expired = self.archives_expired,
                archives_deleted = self.archives_deleted,
                sources_deleted = self.sources_deleted,
                sources_compressed = self.sources_compressed,
                leftovers_deleted = self.leftovers_deleted,
                throttled = self.throttled,
                failed = self.failed,
                "cleaned"
            );
        }
    }
}
