//! Finds the versions that a later one begins with, as when a log grew. A search leaves them out.

use std::collections::{BTreeMap, HashMap};

use futures::StreamExt;
use logbale_archive::Hasher;
use logbale_catalog::{ArchivedObject, Growth};
use logbale_task_io::{DatasetName, Key};

use crate::contents::contents;
use crate::selection::Selection;
use crate::{Query, Result};

/// Two versions of a key that follow each other, by the newer's ordinal.
type Pairs<'a> = BTreeMap<usize, (&'a ArchivedObject, &'a ArchivedObject)>;

impl Query {
    /// The superseded objects among `within`. Each pair of versions is compared once, and the catalog keeps the answer.
    pub(super) async fn superseded(&self, dataset: &DatasetName, within: Option<&Selection>) -> Result<Selection> {
        let mut superseded = Selection::default();
        for store in self.catalog.stores().await? {
            let mut next = Some(Key::default());
            while let Some(first) = next {
                let page = self.catalog.objects_with_siblings(dataset, &store, &first).await?;
                self.find_superseded(&page.objects, within, &mut superseded).await?;
                next = page.next;
            }
        }
        Ok(superseded)
    }

    async fn find_superseded(
        &self,
        versions: &[ArchivedObject],
        within: Option<&Selection>,
        superseded: &mut Selection,
    ) -> Result<()> {
        let known: HashMap<_, _> = self
            .catalog
            .growths(versions)
            .await?
            .iter()
            .map(|growth| ((growth.older, growth.newer), growth.grew))
            .collect();
        let mut unknown = BTreeMap::<i64, Pairs<'_>>::new();
        for (older, newer) in versions.iter().zip(versions.iter().skip(1)) {
            if older.meta.key != newer.meta.key
                || older.content_size > newer.content_size
                || within.is_some_and(|within| !within.contains(older.archive, older.ordinal))
            {
                continue;
            }
            let same_size =
                (older.content_size == newer.content_size).then(|| older.content_hash == newer.content_hash);
            match same_size.or_else(|| known.get(&(older.id, newer.id)).copied()) {
                Some(true) => superseded.insert(older),
                Some(false) => {}
                None => drop(unknown.entry(newer.archive).or_default().insert(newer.ordinal, (older, newer))),
            }
        }
        for (archive, pairs) in unknown {
            let growths = self.compare(archive, &pairs, superseded).await;
            if let Err(error) = self.catalog.add_growths(&growths).await {
                tracing::warn!("the next search must compare versions again: {error}");
            }
        }
        Ok(())
    }

    /// A newer version that cannot be read supersedes nothing. The scan reports why.
    async fn compare(&self, archive: i64, pairs: &Pairs<'_>, superseded: &mut Selection) -> Vec<Growth> {
        let Ok(archive) = self.open_archive(archive).await else {
            return Vec::new();
        };
        let (mut parts, mut growths) = (contents(archive, pairs.keys().copied().collect()), Vec::new());
        let (mut hasher, mut hashed) = (Hasher::default(), 0);
        while let Some(part) = parts.next().await {
            let (older, newer) = pairs[&part.ordinal];
            if let Ok(bytes) = &part.bytes {
                let len = (bytes.len() as u64).min(older.content_size - hashed);
                hasher.update(&bytes[..len as usize]);
                hashed += len;
            }
            if part.last {
                let grew = hasher.finish() == older.content_hash && part.bytes.is_ok();
                growths.extend(part.bytes.is_ok().then_some(Growth { older: older.id, newer: newer.id, grew }));
                if grew {
                    superseded.insert(older);
                }
                hashed = 0;
            }
        }
        growths
    }
}
