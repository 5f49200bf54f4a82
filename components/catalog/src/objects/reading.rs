//! Finds entries by key, by id or by archive.
//!
//! Outside a transaction, a page can be split between two statements. Its entries then keep their order, and
//! those that move go to pages with higher ids, so a reader that goes on by either misses none.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use logbale_task_io::{Key, ObjectId, StoreRef};
use sqlx::FromRow;

use super::packing::unpack;
use super::pages::Page;
use super::{Entry, Standing, Term};
use crate::Result;
use crate::database::{BATCH, Bytes, Number, Reader, Row, Sql, Text, unreadable};

/// A search for scattered keys fetches the fewest pages at a time, and one for neighbours ever more.
pub(super) const FEWEST_PAGES: usize = 2;
pub(super) const MOST_PAGES: usize = 128;

#[derive(FromRow)]
struct PageRow {
    id: i64,
    store_id: i64,
    #[sqlx(try_from = "Text")]
    store: StoreRef,
    #[sqlx(try_from = "Bytes")]
    last_key: Key,
    last_id: i64,
    entries: Vec<u8>,
}

#[derive(FromRow)]
struct StandingRow {
    id: i64,
    #[sqlx(try_from = "Number")]
    is_expired: bool,
    #[sqlx(try_from = "Number")]
    is_overdue: bool,
}

fn select_pages() -> Sql {
    sql!("SELECT p.id, p.store_id, s.name AS store, p.last_key, p.last_id, p.entries FROM")
}

fn select_pages_of(store: &StoreRef) -> Sql {
    let from = "object_pages p CROSS JOIN stores s
        WHERE p.store_id = (SELECT id FROM stores WHERE name = ?) AND s.id = p.store_id";
    select_pages().and(from, row![store])
}

/// The first pages that end after `key` and `id`.
fn after(select: Sql, key: &Key, id: i64, limit: usize) -> Sql {
    let rest = "AND p.last_key >= ? AND (p.last_key > ? OR p.last_id > ?) ORDER BY p.last_key, p.last_id LIMIT ?";
    select.and(rest, row![key, key, id, limit])
}

impl Reader<'_> {
    /// Each place gets its archive's standing, and one whose archive is forgotten is left out.
    async fn unpack(&mut self, rows: Vec<PageRow>) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        for row in rows {
            let entries = unpack(&row.entries, &Arc::new(row.store));
            let entries = entries.ok_or_else(|| unreadable(format_args!("page {} of its objects", row.id)))?;
            let (last, terms) = ((row.last_key, row.last_id), Term::all_of(&entries));
            pages.push(Page { id: Some(row.id), store: row.store_id, last, terms, is_changed: false, entries });
        }
        let archives: BTreeSet<_> =
            pages.iter().flat_map(|page| page.terms.range(..Term(0))).map(|term| -term.0).collect();
        let select = "SELECT a.id, CASE WHEN a.state IN ('expired', 'deleted') THEN 1 ELSE 0 END AS is_expired,
                CASE WHEN a.published_ms <= <now> - d.retain_ms THEN 1 ELSE 0 END AS is_overdue
            FROM archives a CROSS JOIN datasets d
            WHERE d.id = a.dataset_id AND a.state <> 'staged' AND a.is_forgotten <> 1 AND a.id IN";
        let mut standings = BTreeMap::new();
        for batch in Vec::from_iter(archives).chunks(BATCH) {
            for row in self.all(sql!(select).list(batch.iter().copied()), Row::named::<StandingRow>).await? {
                let standing = match row {
                    StandingRow { is_expired: true, .. } => Standing::Expired,
                    StandingRow { is_overdue: true, .. } => Standing::Overdue,
                    _ => Standing::Kept,
                };
                standings.insert(row.id, standing);
            }
        }
        for entry in pages.iter_mut().flat_map(|page| &mut page.entries) {
            entry.places.retain_mut(|place| standings.get(&place.archive).map(|now| place.standing = *now).is_some());
        }
        Ok(pages)
    }

    async fn pages(&mut self, select: Sql) -> Result<Vec<Page>> {
        let rows = self.all(select, Row::named).await?;
        self.unpack(rows).await
    }

    pub(super) async fn pages_by_id(&mut self, ids: &[i64]) -> Result<Vec<Page>> {
        let select = select_pages().and("object_pages p CROSS JOIN stores s WHERE s.id = p.store_id AND p.id IN", []);
        self.pages(select.list(ids.iter().copied())).await
    }

    pub(super) async fn last_page(&mut self, store: &StoreRef) -> Result<Option<Page>> {
        let select = select_pages_of(store).and("ORDER BY p.last_key DESC, p.last_id DESC LIMIT 1", []);
        Ok(self.pages(select).await?.pop())
    }

    /// The pages among whose keys any of `keys` falls, in order. A key's versions can go on into the next page.
    pub(super) async fn pages_holding(&mut self, store: &StoreRef, mut keys: Vec<&Key>) -> Result<Vec<Page>> {
        keys.sort_unstable();
        let (mut keys, mut wanted, mut limit) = (&keys[..], Vec::<PageRow>::new(), FEWEST_PAGES);
        while let [key, ..] = *keys {
            let id = wanted.last().filter(|last| last.last_key == *key).map_or(0, |last| last.last_id);
            let rows = self.all(after(select_pages_of(store), key, id, limit), Row::named::<PageRow>).await?;
            let (is_end, wanted_before) = (rows.len() < limit, wanted.len());
            for row in rows {
                if keys.first().is_some_and(|key| **key <= row.last_key) {
                    keys = &keys[keys.partition_point(|key| **key < row.last_key)..];
                    wanted.push(row);
                }
            }
            if is_end {
                break;
            }
            limit = (2 * (wanted.len() - wanted_before)).clamp(FEWEST_PAGES, MOST_PAGES);
        }
        self.unpack(wanted).await
    }

    /// Every version of `keys`, by key and id.
    pub async fn versions(&mut self, store: &StoreRef, keys: &[&Key]) -> Result<Vec<Entry>> {
        let mut versions = Vec::new();
        for batch in keys.chunks(BATCH) {
            let (pages, wanted) = (self.pages_holding(store, batch.to_vec()).await?, HashSet::<_>::from_iter(batch));
            let entries = pages.into_iter().flat_map(|page| page.entries);
            versions.extend(entries.filter(|entry| wanted.contains(&&entry.meta.key)));
        }
        versions.sort_by(|left, right| left.order().cmp(&right.order()));
        versions.dedup_by_key(|entry| entry.id);
        Ok(versions)
    }

    /// The entries from the key `first` on in about so many `pages`, with every version of each key, and
    /// the key to go on from. With `only_siblings` it skips the pages that have none.
    pub(super) async fn entries_from(
        &mut self,
        store: &StoreRef,
        first: &Key,
        only_siblings: bool,
        pages: usize,
    ) -> Result<(Vec<Entry>, Option<Key>)> {
        let select = select_pages_of(store).and(if only_siblings { "AND p.has_siblings = 1" } else { "" }, []);
        let found = self.pages(after(select, first, 0, pages)).await?;
        let last = found.last().filter(|_| found.len() == pages).map(|page| page.last.0.clone());
        let is_wanted = |entry: &Entry| entry.meta.key >= *first && Some(&entry.meta.key) != last.as_ref();
        let mut entries: Vec<_> = found.into_iter().flat_map(|page| page.entries).filter(is_wanted).collect();
        if let Some(last) = &last {
            entries.extend(self.versions(store, &[last]).await?);
        }
        Ok((entries, last.map(|last| last.with_suffix([0]))))
    }

    /// The `wanted` entries in the pages that have any of `terms`.
    async fn entries_with(
        &mut self,
        terms: &[Term],
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<HashMap<ObjectId, Entry>> {
        let mut found = HashMap::new();
        for batch in terms.chunks(BATCH) {
            let mut after = Some(0);
            while let Some(last) = after {
                let select = select_pages()
                    .and("(SELECT DISTINCT page_id FROM page_terms WHERE page_id > ? AND term IN", row![last]);
                let rest = "ORDER BY page_id LIMIT ?) t CROSS JOIN object_pages p CROSS JOIN stores s
                    WHERE p.id = t.page_id AND s.id = p.store_id";
                let pages =
                    self.pages(select.list(batch.iter().map(|term| term.0)).and(rest, row![MOST_PAGES])).await?;
                after = pages.iter().filter_map(|page| page.id).max().filter(|_| pages.len() == MOST_PAGES);
                let entries = pages.into_iter().flat_map(|page| page.entries);
                found.extend(entries.filter(&wanted).map(|entry| (entry.id, entry)));
            }
        }
        Ok(found)
    }

    /// Those of `ids` that there are.
    pub async fn entries(&mut self, ids: impl IntoIterator<Item = ObjectId>) -> Result<HashMap<ObjectId, Entry>> {
        let ids: HashSet<_> = ids.into_iter().filter(|id| id.0 > 0).collect();
        let terms: BTreeSet<_> = ids.iter().copied().map(Term::of_object).collect();
        self.entries_with(&Vec::from_iter(terms), |entry| ids.contains(&entry.id)).await
    }

    /// Those that have a place in the archive `id`.
    pub async fn entries_in(&mut self, id: i64) -> Result<Vec<Entry>> {
        let is_in_it = |entry: &Entry| entry.places.iter().any(|place| place.archive == id);
        Ok(self.entries_with(&[Term::of_archive(id)], is_in_it).await?.into_values().collect())
    }
}
