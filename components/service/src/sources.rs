//! Registering sources, and saying how they stand.

use std::time::Duration;

use logbale_catalog::{Catalog, Source};
use logbale_store::Stores;
use logbale_task_io::Schedule;

use crate::Result;
use crate::views::SourceView;

#[derive(Clone, Copy, Debug, Default)]
pub struct ScheduleChoices {
    pub scan_every: Option<Duration>,
    pub rescan_every: Option<Duration>,
    pub batch_size: Option<u64>,
    pub batch_age: Option<Duration>,
    pub quiet_for: Option<Duration>,
}

impl From<ScheduleChoices> for Schedule {
    fn from(choices: ScheduleChoices) -> Self {
        let defaults = Self::default();
        Self {
            scan_every: choices.scan_every.unwrap_or(defaults.scan_every),
            rescan_every: choices.rescan_every.unwrap_or(defaults.rescan_every),
            batch_size: choices.batch_size.unwrap_or(defaults.batch_size),
            batch_age: choices.batch_age.unwrap_or(defaults.batch_age),
            quiet_for: choices.quiet_for.unwrap_or(defaults.quiet_for),
        }
    }
}

pub async fn describe(catalog: &Catalog, stores: &Stores, source: &Source) -> Result<SourceView> {
    Ok(SourceView::new(source, &catalog.source_backlog(source.id).await?, stores))
}
