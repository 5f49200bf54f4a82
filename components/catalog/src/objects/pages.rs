//! Changes pages of entries. A store's pages follow each other in the order of key and id.

use std::collections::BTreeSet;

use logbale_records::names::{rotated, uncompressed};
use logbale_task_io::{Key, ObjectId, StoreRef};

use super::Entry;
use super::packing::pack;
use crate::Result;
use crate::database::{BATCH, Named, Row, Tx};

/// Larger pages pack better, and cost more to change for one object.
const MAX_ENTRIES: usize = 128;
/// Pages in one statement. With the longest keys, they stay below MariaDB's limit of 16 MiB.
const PAGES_AT_ONCE: usize = 32;
/// Ids that differ only in so many last bits are one range.
pub const RANGE_BITS: u32 = 6;

/// What finds a page, other than a key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub i64);

impl Term {
    pub fn of_object(id: ObjectId) -> Self {
        Self(id.0 >> RANGE_BITS)
    }

    pub fn of_archive(id: i64) -> Self {
        Self(-id)
    }

    pub(super) fn all_of(entries: &[Entry]) -> BTreeSet<Self> {
        let archives = entries.iter().flat_map(|entry| &entry.places).map(|place| Self::of_archive(place.archive));
        let mut terms: Vec<_> = entries.iter().map(|entry| Self::of_object(entry.id)).chain(archives).collect();
        terms.dedup();
        terms.into_iter().collect()
    }
}

#[derive(Default)]
pub struct Page {
    /// `None` until it is stored.
    pub(super) id: Option<i64>,
    pub(super) store: i64,
    /// The key and id of its last entry, and its terms, as they are stored.
    pub(super) last: (Key, i64),
    pub(super) terms: BTreeSet<Term>,
    pub(super) is_changed: bool,
    pub entries: Vec<Entry>,
}

/// The pages of one store that hold some keys, or would.
pub struct OpenKeys {
    pub(super) pages: Vec<Page>,
}

impl OpenKeys {
    /// Every version of one of its keys, by id.
    pub fn versions<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Entry> {
        self.starting_at(key).take_while(move |entry| entry.meta.key == *key)
    }

    fn starting_at<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Entry> {
        let first = self.pages.partition_point(|page| page.last.0 < *key).min(self.pages.len() - 1);
        let from_key = |page: &'a Page| &page.entries[page.entries.partition_point(|entry| entry.meta.key < *key)..];
        self.pages[first..].iter().flat_map(from_key)
    }

    /// Adds an entry, or replaces the one with its id.
    pub fn put(&mut self, mut entry: Entry) {
        let (key, plain) = (&entry.meta.key, uncompressed(&entry.meta.key));
        entry.has_siblings |= self.versions(key).any(|other| other.id != entry.id)
            || rotated(key).is_some()
            || (plain.len() < key.len() && self.versions(&Key(plain.to_vec())).next().is_some());
        // Its other versions and its compressed copies come right after its key, and so nearly always in an open page.
        let later = self.starting_at(key).take_while(|other| other.meta.key.starts_with(key));
        let is_sibling =
            |other: &Entry| other.id != entry.id && (other.meta.key == *key || *uncompressed(&other.meta.key) == **key);
        let unaware = later.take(MAX_ENTRIES).filter(|other| !other.has_siblings && is_sibling(other));
        let aware: Vec<_> = unaware.map(|other| Entry { has_siblings: true, ..other.clone() }).collect();
        for entry in aware.into_iter().chain([entry]) {
            match self.find_mut(entry.order()) {
                (entries, Ok(index)) => entries[index] = entry,
                (entries, Err(index)) => entries.insert(index, entry),
            }
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        if let (entries, Ok(index)) = self.find_mut(entry.order()) {
            entries.remove(index);
        }
    }

    fn find_mut(&mut self, (key, id): (&Key, ObjectId)) -> (&mut Vec<Entry>, std::result::Result<usize, usize>) {
        let index = self.pages.partition_point(|page| (&page.last.0, page.last.1) < (key, id.0));
        let index = index.min(self.pages.len() - 1);
        let page = &mut self.pages[index];
        page.is_changed = true;
        let found = page.entries.binary_search_by(|entry| entry.order().cmp(&(key, id)));
        (&mut page.entries, found)
    }
}

impl Tx {
    pub async fn open_keys(&mut self, store: &StoreRef, keys: Vec<&Key>) -> Result<OpenKeys> {
        let (id, greatest) = (self.id_of(Named::Store, store).await?, keys.iter().copied().max());
        let plain = keys.iter().filter_map(|key| Some(uncompressed(key)).filter(|plain| plain.len() < key.len()));
        let plain: Vec<_> = plain.map(|plain| Key(plain.to_vec())).collect();
        let mut pages = self.reader().pages_holding(store, keys.into_iter().chain(&plain).collect()).await?;
        if pages.last().is_none_or(|page| Some(&page.last.0) < greatest) {
            let known = pages.last().and_then(|page| page.id);
            pages.extend(self.reader().last_page(store).await?.filter(|last| last.id != known));
        }
        if pages.is_empty() {
            pages.push(Page { store: id, ..Page::default() });
        }
        Ok(OpenKeys { pages })
    }

    pub async fn save_keys(&mut self, open: OpenKeys) -> Result<()> {
        self.save_pages(open.pages).await
    }

    /// The ids of up to `limit` pages that have any of `terms`.
    pub async fn pages_with(&mut self, terms: impl IntoIterator<Item = Term>, limit: usize) -> Result<Vec<i64>> {
        let terms: Vec<_> = terms.into_iter().collect::<BTreeSet<_>>().into_iter().map(|term| term.0).collect();
        let mut ids = BTreeSet::new();
        for batch in terms.chunks(BATCH) {
            let select = sql!("SELECT page_id FROM page_terms WHERE term IN").list(batch.iter().copied());
            ids.extend(self.all(select.and("LIMIT ?", row![limit]), Row::get::<i64>).await?);
        }
        Ok(ids.into_iter().take(limit).collect())
    }

    /// Has `edit` change or remove entries in the pages `ids`. It says whether the page is to be saved.
    pub async fn edit_pages(&mut self, ids: &[i64], mut edit: impl FnMut(&mut Vec<Entry>) -> bool) -> Result<()> {
        for batch in ids.chunks(PAGES_AT_ONCE) {
            let mut pages = self.reader().pages_by_id(batch).await?;
            for page in &mut pages {
                page.is_changed = edit(&mut page.entries);
            }
            self.save_pages(pages).await?;
        }
        Ok(())
    }

    /// Splits the pages that have grown too large, and drops those that are empty.
    async fn save_pages(&mut self, mut pages: Vec<Page>) -> Result<()> {
        pages.retain(|page| page.is_changed);
        let needs_ids = pages.iter().any(|page| page.id.is_none() || page.entries.len() > MAX_ENTRIES);
        let mut new_ids = if needs_ids { self.next_id("SELECT MAX(id) FROM object_pages").await? } else { 0 }..;
        let (mut rows, mut new_terms) = (Vec::new(), Vec::new());
        for page in &pages {
            let len = page.entries.len().div_ceil(page.entries.len().div_ceil(MAX_ENTRIES).max(1)).max(1);
            let mut old_terms: Vec<_> = page.terms.iter().map(|term| term.0).collect();
            for (entries, id) in page.entries.chunks(len).zip(page.id.into_iter().chain(&mut new_ids)) {
                let mut terms = Term::all_of(entries);
                if page.id == Some(id) {
                    old_terms.retain(|&term| !terms.remove(&Term(term)));
                }
                new_terms.extend(terms.into_iter().map(|term| row![term.0, id]));
                let (last_key, last_id) = entries[entries.len() - 1].order();
                let has_siblings = entries.iter().any(|entry| entry.has_siblings);
                rows.push(row![id, page.store, last_key, last_id, has_siblings, pack(entries)]);
            }
            for batch in old_terms.chunks(BATCH) {
                let forget = sql!("DELETE FROM page_terms WHERE page_id = ? AND term IN", page.id);
                self.run(forget.list(batch.iter().copied())).await?;
            }
        }
        let stored: Vec<_> = pages.iter().filter_map(|page| page.id).collect();
        for batch in stored.chunks(BATCH) {
            self.run(sql!("DELETE FROM object_pages WHERE id IN").list(batch.iter().copied())).await?;
        }
        let insert = "INSERT INTO object_pages (id, store_id, last_key, last_id, has_siblings, entries)";
        self.insert(insert, rows, PAGES_AT_ONCE).await?;
        self.insert("INSERT INTO page_terms (term, page_id)", new_terms, BATCH).await.map(drop)
    }
}
