//! Surveys the fields of a dataset's records.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Field, MAX_FIELDS};
use logbale_records::{self as records, Record, Records, json};
use logbale_task_io::DatasetName;

use super::{Demands, ObjectStart, Reader, Text, Window};
use crate::{Query, Result};

/// It bounds the depth too.
const MAX_PATH_LEN: usize = 512;
const KINDS: [&str; 7] = ["array", "boolean", "float", "integer", "null", "object", "string"];

#[derive(Default)]
pub(super) struct Paths {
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

#[derive(Default)]
struct Survey {
    records: Records,
    paths: Paths,
}

impl Reader for Survey {
    fn demands(&self) -> Demands {
        Demands { records: true, ..Demands::default() }
    }

    fn start(&mut self, source: ObjectStart<'_>) {
        self.records = source.records();
    }

    fn read(&mut self, Text { bytes: text, more, .. }: Text<'_>) -> io::Result<usize> {
        let done = self.records.read(text, more, |record| {
            self.paths.add_record(record);
            Ok(())
        })?;
        self.records.drop_front(done);
        Ok(done)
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
            let scanned = self
                .scan_archives(
                    stream::iter([Ok((archive, ordinals))]).boxed(),
                    &Window::ALWAYS,
                    &rules,
                    Survey::default(),
                )
                .await?;
            match scanned.failures.first() {
                None => self.catalog.add_fields(dataset, id, &scanned.reader.paths.fields()).await?,
                Some(error) => {
                    tracing::warn!("{error}");
                    unreadable += 1;
                }
            }
        }
        Ok(archives.len() + unreadable)
    }
}
