//! Lists a bucket: by following its tokens, and in many ranges of keys at once where it lists in order.
//!
//! A range is split at strings that need not be keys, and its halves meet there. So how well the
//! points are chosen decides the speed, and never which keys are listed.

use std::collections::HashSet;

use futures::stream::{self, FuturesUnordered, StreamExt};
use logbale_runtime::joined;
use logbale_task_io::{Key, ObjectMeta};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Listed, Pages, Result, text_of};

/// How many ranges are listed at once. Each holds a page in memory.
const MAX_RANGES: usize = 24;
/// How many pages may bring nothing, beyond one for each that brings something, before ranges are no longer split.
const SPARE_PAGES: i64 = 64;

pub struct Page {
    pub objects: Vec<ObjectMeta>,
    pub next_token: Option<String>,
    /// Whether the server is known to list bytewise, and to honour a start key.
    pub ordered: bool,
}

pub trait Pager: Clone + Send + Sync + 'static {
    fn page(&self, prefix: &str, after: Option<&str>, token: Option<&str>)
    -> impl Future<Output = Result<Page>> + Send;
}

#[derive(Default)]
struct Range {
    after: Option<String>,
    /// The last key that belongs to it.
    until: Option<String>,
    token: Option<String>,
    seen_tokens: HashSet<blake3::Hash>,
    /// The greatest key that it has listed.
    reached: Option<Key>,
}

struct Lister<P> {
    pager: P,
    prefix: String,
    requests: FuturesUnordered<AbortOnDropHandle<(Range, Result<Page>)>>,
    spare_pages: i64,
    /// Whether the keys are in several ranges, which only an ordered listing keeps apart.
    split: bool,
    /// Cleared by a page that is out of order.
    may_split: bool,
}

pub fn pages<P: Pager>(pager: P, prefix: &Key, after: Option<&Key>) -> Pages<'static> {
    let (prefix, after) =
        (text_of(prefix).map(str::to_owned), after.and_then(|key| text_of(key).ok()).map(str::to_owned));
    let start = async move {
        let requests = FuturesUnordered::new();
        let lister =
            Lister { pager, prefix: prefix?, requests, spare_pages: SPARE_PAGES, split: false, may_split: true };
        lister.request(Range { after, ..Range::default() });
        Ok(lister)
    };
    let next = |lister: Result<Lister<P>>| async { lister?.next_page().await };
    stream::once(start).flat_map(move |lister| stream::try_unfold(lister, next)).boxed()
}

impl<P: Pager> Lister<P> {
    fn request(&self, range: Range) {
        let (pager, prefix) = (self.pager.clone(), self.prefix.clone());
        self.requests.push(AbortOnDropHandle::new(tokio::spawn(async move {
            let page = pager.page(&prefix, range.after.as_deref(), range.token.as_deref()).await;
            (range, page)
        })));
    }

    async fn next_page(mut self) -> Result<Option<(Vec<Listed>, Result<Self>)>> {
        while let Some(answer) = self.requests.next().await {
            let (range, page) = joined(async { answer }).await;
            let objects = self.advance(range, page?)?;
            self.spare_pages += if objects.is_empty() { -1 } else { 1 };
            if !objects.is_empty() {
                return Ok(Some((objects.into_iter().map(Listed::Object).collect(), Ok(self))));
            }
        }
        Ok(None)
    }

    /// Gives the objects of `page` that belong to `range`, and asks for what follows them.
    fn advance(
        &mut self,
        mut range: Range,
        Page { mut objects, next_token, ordered }: Page,
    ) -> Result<Vec<ObjectMeta>> {
        if objects.iter().any(|object| !object.key.starts_with(self.prefix.as_bytes())) {
            return Err(Error::other("the server listed a key outside the prefix that it was asked for"));
        }
        let start = range.reached.as_deref().or(range.after.as_deref().map(str::as_bytes));
        let keys = start.into_iter().chain(objects.iter().map(|object| &*object.key));
        self.may_split &= keys.is_sorted_by(|earlier, later| earlier < later);
        if self.split && !self.may_split {
            return Err(Error::other("the server lists out of order; give its store `ordered_listing = false`"));
        }
        range.reached = objects.last().map(|object| object.key.clone()).or(range.reached);
        let listed = objects.len();
        objects.retain(|object| range.until.as_ref().is_none_or(|until| *object.key <= *until.as_bytes()));
        let Some(token) = next_token.filter(|token| !token.is_empty() && objects.len() == listed) else {
            return Ok(objects);
        };
        if !range.seen_tokens.insert(blake3::hash(token.as_bytes())) {
            return Err(Error::other("the server repeated a listing token, so the listing would never end"));
        }
        if let [first, .., last] = &objects[..]
            && ordered
            && self.may_split
            && self.spare_pages > 0
        {
            let mut points = split_points(self.prefix.len(), &first.key, text_of(&last.key)?, range.until.as_deref());
            points.truncate(MAX_RANGES.saturating_sub(self.requests.len() + 1));
            for point in points.into_iter().rev() {
                self.split = true;
                self.request(Range {
                    after: Some(point.clone()),
                    until: range.until.replace(point),
                    ..Range::default()
                });
            }
        }
        self.request(Range { token: Some(token), ..range });
        Ok(objects)
    }
}

/// Rising strings between `last` and `until`, from a page that runs from `first` to `last`.
///
/// What those two share is a stem with about a page of keys under it or more, and each shorter stem
/// has more still. A point is the end of such a stem.
fn split_points(prefix_len: usize, first: &[u8], last: &str, until: Option<&str>) -> Vec<String> {
    let shared = first.iter().zip(last.bytes()).take_while(|(left, right)| *left == right).count();
    let stems = (prefix_len + 1..=shared).rev().filter_map(|len| last.get(..len));
    let points = stems.map(|stem| format!("{stem}{}", char::MAX));
    let inside = |point: &String| point.as_str() > last && until.is_none_or(|until| point.as_str() < until);
    let mut points: Vec<_> = points.filter(inside).take(4).collect();
    // Every range ends on a page that is partly another's, so the shortest is left out if there is a choice.
    points.drain(..usize::from(points.len() > 1));
    points
}
