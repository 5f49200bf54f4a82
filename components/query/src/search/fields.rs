//! Surveys the fields of a dataset's JSON records.

use std::collections::HashMap;
use std::io;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Field, MAX_FIELDS};
use logbale_records::{Scanner, json};
use logbale_task_io::DatasetName;

use super::{Demands, ObjectStart, Prefilter, Reader, Text, Window};
use crate::{Query, Result};

/// It bounds the depth too.
const MAX_PATH_LEN: usize = 512;
const KINDS: [&str; 7] = ["array", "boolean", "float", "integer", "null", "object", "string"];

#[derive(Default)]
struct Survey {
    scanner: Scanner,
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

impl Survey {
    fn add_members(&mut self, object: &[u8]) {
        let len = self.path.len();
        for (key, value) in json::members(object) {
            self.path.extend(b".".iter().take(len).chain(&*key));
            if self.path.len() <= MAX_PATH_LEN && !self.path.is_empty() {
                self.add(value);
                if value[0] == b'[' {
                    json::parts(value).for_each(|element| self.add_members(element));
                }
                self.add_members(value);
            }
            self.path.truncate(len);
        }
    }

    fn add(&mut self, value: &[u8]) {
        let bit = 1 << KINDS.iter().position(|&known| known == kind(value)).unwrap_or(0);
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

impl Reader for Survey {
    fn demands(&self) -> Demands {
        Demands { prefilter: Prefilter::string(b"{"), records: true, times: false, lines_before: 0 }
    }

    fn start(&mut self, source: ObjectStart<'_>) {
        self.scanner = Scanner::new(source.header.unstructured);
    }

    fn read(&mut self, Text { bytes: text, more, .. }: Text<'_>) -> io::Result<usize> {
        while let Some(record) = self.scanner.next(text, more) {
            if record.is_json {
                self.add_members(&text[record.range]);
            }
        }
        let done = self.scanner.position();
        self.scanner.drop_front(done);
        Ok(done)
    }
}

impl Query {
    /// Reads archives whose fields the catalog lacks, newest first, until it has read `budget` bytes
    /// of logs. Gives how many such archives remain.
    pub async fn survey_fields(&self, dataset: &DatasetName, mut budget: u64) -> Result<usize> {
        let mut archives: Vec<_> =
            self.archives(dataset).try_filter(|archive| std::future::ready(!archive.surveyed)).try_collect().await?;
        let mut unreadable = 0;
        while budget > 0
            && let Some(archive) = archives.pop()
        {
            budget = budget.saturating_sub(archive.content_size);
            let (id, ordinals) = (archive.id, self.ordinals(&archive, None).await?);
            let scanned = self
                .scan_archives(stream::iter([Ok((archive, ordinals))]).boxed(), &Window::ALWAYS, Survey::default())
                .await?;
            match scanned.failures.first() {
                None => self.catalog.add_fields(dataset, id, &scanned.reader.fields()).await?,
                Some(error) => {
                    tracing::warn!("{error}");
                    unreadable += 1;
                }
            }
        }
        Ok(archives.len() + unreadable)
    }
}
