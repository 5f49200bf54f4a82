//! Surveys the fields of a dataset's records.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures::TryStreamExt;
use logbale_catalog::{Field, MAX_FIELDS};
use logbale_codec::BlockFilter;
use logbale_records::{self as records, Record, json};
use logbale_task_io::DatasetName;

use super::kql::Subject;
use super::{Counting, Kql, Matcher, Pick, Search, Watch, Window};
use crate::{Query, Result};

/// It bounds the depth too.
const MAX_PATH_LEN: usize = 512;
const KINDS: [&str; 7] = ["array", "boolean", "float", "integer", "null", "object", "string"];

#[derive(Default)]
pub struct Paths {
    /// For each path, a bit for each of [`KINDS`] that it has held.
    seen: HashMap<Vec<u8>, u8>,
    path: Vec<u8>,
}

fn kind(value: &[u8]) -> &'static str {
    match value[0] {
        b'[' => "array",
        b'{' => "object",
        b'"' => "string",
        b't' | b'f' => "boolean",
        b'n' => "null",
        _ if value.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') => "integer",
        _ => "float",
    }
}

impl Paths {
    pub fn add_record(&mut self, record: &Record<'_>) {
        let _ = record.fields(&mut |key, field| {
            self.add_member(key, field);
            ControlFlow::Continue(())
        });
    }

    fn add_member(&mut self, key: &[u8], field: records::Field<'_>) {
        let len = self.path.len();
        self.path.extend(b".".iter().take(len).chain(key));
        match field {
            _ if self.path.len() > MAX_PATH_LEN || self.path.is_empty() => {}
            records::Field::Json(value) => {
                self.add(kind(value));
                let carried = (len == 0).then(|| json::carried_object(key, value)).flatten();
                let elements = json::parts(if value[0] == b'[' { value } else { &[] });
                for (key, value) in elements.chain([carried.as_deref().unwrap_or(value)]).flat_map(json::members) {
                    self.add_member(&key, records::Field::Json(value));
                }
            }
            records::Field::Text(text) if json::is_number(text) => self.add(kind(text)),
            _ => self.add("string"),
        }
        self.path.truncate(len);
    }

    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.seen.keys().map(Vec::as_slice)
    }

    fn add(&mut self, kind: &str) {
        let bit = 1 << KINDS.iter().position(|&known| known == kind).unwrap_or(0);
        if let Some(kinds) = self.seen.get_mut(&self.path) {
            *kinds |= bit;
        } else if self.seen.len() < MAX_FIELDS {
            self.seen.insert(self.path.clone(), bit);
        }
    }

    fn fields(self) -> Vec<Field> {
        let of_path = |(path, kinds): (Vec<u8>, u8)| {
            let held = KINDS.iter().enumerate().filter(move |(bit, _)| kinds >> bit & 1 == 1);
            held.map(move |(_, &kind)| Field { path: path.clone(), kind: kind.to_owned() })
        };
        self.seen.into_iter().flat_map(of_path).collect()
    }
}

/// A look at the keys of all records. With `watches`, it ends once it has seen each of them, or has read enough.
#[derive(Clone, Default)]
pub struct Survey {
    pub(super) watches: Vec<Arc<Watch>>,
    /// Whether it reads only the head of a block that has one.
    pub(super) is_glance: bool,
}

#[derive(Default)]
pub struct Surveyed {
    pub paths: Paths,
    pub bytes: usize,
}

impl Survey {
    /// Looking for watched keys reads this many bytes of logs at most.
    pub const BUDGET: usize = 32 << 20;

    pub fn into_search(self) -> Search {
        let matcher = Matcher::Records(Kql::new("*", false).expect("the query is valid").into());
        Search {
            matcher,
            window: Window::ALWAYS,
            listing: None,
            counting: Some(Counting { survey: Some(self), ..Counting::default() }),
        }
    }

    pub fn may_stop(&self) -> bool {
        !self.watches.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.may_stop() && self.watches.iter().all(|watch| watch.is_seen())
    }

    /// Whether no more is needed of the block whose head has this `filter`.
    pub fn is_done_with(&self, filter: &BlockFilter, has_lines: bool) -> bool {
        self.watches.iter().for_each(|watch| watch.look_at(filter, has_lines));
        self.is_glance || self.is_settled()
    }
}

impl Surveyed {
    pub fn add(&mut self, survey: &Survey, subject: &Subject<'_>) -> io::Result<()> {
        self.paths.add_record(subject.record);
        self.bytes += subject.record.text.len() + 1;
        survey.watches.iter().for_each(|watch| watch.look_in(subject));
        let is_over = survey.is_settled() || (survey.may_stop() && self.bytes > Survey::BUDGET);
        if is_over { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    pub fn merge(&mut self, other: Self) {
        self.bytes += other.bytes;
        for (path, kinds) in other.paths.seen {
            if self.paths.seen.len() < MAX_FIELDS || self.paths.seen.contains_key(&path) {
                *self.paths.seen.entry(path).or_default() |= kinds;
            }
        }
    }
}

impl Query {
    /// Reads archives whose fields the catalog lacks, newest first, until it has read `budget` bytes
    /// of logs. Gives how many such archives remain.
    pub async fn survey_fields(&self, dataset: &DatasetName, mut budget: u64) -> Result<usize> {
        let mut archives: Vec<_> =
            self.archives(dataset).try_filter(|archive| std::future::ready(!archive.surveyed)).try_collect().await?;
        let (rules, mut unreadable) = (self.catalog.rules(dataset).await?, 0);
        while budget > 0
            && let Some(archive) = archives.pop()
        {
            budget = budget.saturating_sub(archive.content_size);
            let (id, ordinals) = (archive.id, self.ordinals(&archive, None).await?);
            let mut results = self.search_in(
                vec![Pick { archive, ordinals: Some(ordinals) }],
                rules.clone(),
                Survey::default().into_search(),
            );
            while results.next().await?.is_some() {}
            match results.trouble.failures.first() {
                None => self.catalog.add_fields(dataset, id, &results.tally.surveyed.paths.fields()).await?,
                Some(error) => {
                    tracing::warn!("{error}");
                    unreadable += 1;
                }
            }
        }
        Ok(archives.len() + unreadable)
    }
}
