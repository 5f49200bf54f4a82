//! Summaries of an archive's blocks that were made after it, under newer rules or other settings.

use logbale_records::{Summary, Times};

use crate::database::{Row, Tx};
use crate::{Catalog, Result};

impl Catalog {
    /// Those of the archive `id`, if it has any that were made under `rules`.
    pub async fn summaries(&self, id: i64, rules: u32) -> Result<Option<Vec<Summary>>> {
        let select =
            || sql!("SELECT summaries FROM archives WHERE id = ? AND rules = ? AND summaries IS NOT NULL", id, rules);
        Ok(self.read(select, Row::get::<Vec<u8>>).await?.pop().and_then(|bytes| rmp_serde::from_slice(&bytes).ok()))
    }

    pub async fn set_summaries(&self, id: i64, summaries: &[Summary]) -> Result<()> {
        let bytes = rmp_serde::to_vec_named(summaries).expect("plain data always encodes");
        self.transact(|mut tx| async {
            tx.run(sql!("UPDATE archives SET summaries = ? WHERE id = ?", bytes.clone(), id)).await?;
            tx.set_times(id, summaries).await?;
            tx.finish(())
        })
        .await
    }
}

impl Tx {
    pub(super) async fn set_times(&mut self, archive: i64, summaries: &[Summary]) -> Result<()> {
        let mut times = Times::default();
        summaries.iter().for_each(|summary| times.include(summary.times));
        let ((first, last), rules) = (times.range.unzip(), summaries.first().map_or(0, |summary| summary.rules));
        let set = "UPDATE archives SET first_time = ?, last_time = ?, times_floating = ?, times_unknown = ?, rules = ? WHERE id = ?";
        self.run(sql!(set, first, last, times.floating, times.unknown, rules, archive)).await.map(drop)
    }
}
