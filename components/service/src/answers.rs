//! The forms that a search's results and counts are given in.

use std::borrow::Cow;
use std::io::Write;

use logbale_query::search::{Group, Row, Statistics, format};
use logbale_records::json;
use logbale_task_io::Key;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tabwriter::TabWriter;
use utoipa::ToSchema;

use crate::search::{Outcome, Question};
use crate::views::name_of;

/// A table's columns are lined up over about so many bytes of rows.
const ALIGNED_BYTES: usize = 1 << 20;
const STATISTICS: [&str; 9] = ["count", "sum", "min", "max", "mean", "p50", "p90", "p95", "p99"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::EnumString, strum::VariantNames, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Jsonl,
    Csv,
    Table,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Match)]
pub struct MatchView<'a> {
    object: String,
    /// With `object`, this downloads the very version that has the match.
    revision: &'a str,
    /// The file inside the object that has the match, if the object is a tar or zip file.
    member: Option<String>,
    /// The line that it starts in.
    line: u64,
    /// It is given, if it is known, in a search that needs or asks for times.
    time: Option<String>,
    /// Bytes that are not UTF-8 are replaced.
    text: Cow<'a, str>,
    /// Those that were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    fields: Option<&'a RawValue>,
    /// It is there for a line that only stands beside a match.
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<bool>,
}

impl<'a> MatchView<'a> {
    pub fn new(row: &'a Row) -> Self {
        Self {
            object: name_of(&row.origin.location),
            revision: &row.origin.revision,
            member: row.origin.member.to_string().strip_prefix('!').map(str::to_owned),
            line: row.line,
            time: row.time().map(|time| time.to_string()),
            text: String::from_utf8_lossy(&row.text),
            fields: Some(&row.fields)
                .filter(|fields| !fields.is_empty())
                .and_then(|fields| serde_json::from_slice(fields).ok()),
            context: (!row.is_selected).then_some(true),
        }
    }
}

/// Matches that have the same span and values.
#[derive(Serialize, ToSchema)]
#[schema(as = Group)]
pub struct GroupView<'a> {
    count: u64,
    /// The start of their span. It is null if their times are unknown, or if none was asked for.
    time: Option<String>,
    /// For each key, in order. It is null where they lack the key.
    values: Vec<Option<Cow<'a, str>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    distinct: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<&'a Statistics>,
}

impl<'a> GroupView<'a> {
    pub fn new(group: &'a Group) -> Self {
        let values = group.values.iter().map(|value| value.as_deref().map(String::from_utf8_lossy)).collect();
        Self {
            count: group.count,
            time: group.start.map(|start| start.to_string()),
            values,
            distinct: group.distinct,
            stats: group.stats.as_ref(),
        }
    }
}

/// Writes results or counts as rows of named cells.
pub struct Table {
    /// With none, counts have tabs between their cells, and no header.
    format: Option<Format>,
    fields: Vec<String>,
    keys: Vec<String>,
    question: Question,
    has_header: bool,
    /// The rows that have yet to be lined up.
    unaligned: Vec<u8>,
}

fn json_of(value: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&value).expect("plain data always encodes")
}

impl Table {
    pub(crate) fn new(question: &Question, fields: Vec<String>, keys: Vec<String>) -> Self {
        let is_grouped = !keys.is_empty() || question.count_by_time.is_some();
        let usual = (!fields.is_empty())
            .then_some(Format::Jsonl)
            .or((question.stats.is_some() && is_grouped).then_some(Format::Table));
        Self {
            format: question.format.or(usual),
            fields,
            keys,
            question: question.clone(),
            has_header: false,
            unaligned: Vec::new(),
        }
    }

    /// If not, results are given as they were logged.
    pub fn has_format(&self) -> bool {
        self.format.is_some()
    }

    fn names(&self) -> Vec<String> {
        let own = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
        if !self.question.counts() {
            return if self.fields.is_empty() { own(&["time", "object", "line", "text"]) } else { self.fields.clone() };
        }
        let measures = match &self.question {
            Question { stats: Some(_), .. } => &STATISTICS[..],
            Question { count_distinct: Some(_), .. } => &["distinct"],
            _ => &["count"],
        };
        let time = own(self.question.count_by_time.map(|_| "time").as_slice());
        format::distinct_names([own(measures), time, self.keys.clone()].concat())
    }

    fn write_cells(&mut self, out: &mut Vec<u8>, cells: Vec<Cow<'_, [u8]>>) {
        if self.format == Some(Format::Csv) {
            return format::write_csv(out, cells);
        }
        let line =
            cells.into_iter().map(|cell| Key(cell.into_owned()).to_string()).collect::<Vec<_>>().join("\t") + "\n";
        if self.format.is_some() { &mut self.unaligned } else { out }.extend_from_slice(line.as_bytes());
    }

    fn write_header(&mut self, out: &mut Vec<u8>) {
        if matches!(self.format, Some(Format::Csv | Format::Table)) && !std::mem::replace(&mut self.has_header, true) {
            self.write_cells(out, self.names().into_iter().map(|name| name.into_bytes().into()).collect());
        }
    }

    /// Each of `values` is JSON.
    fn write_row(&mut self, out: &mut Vec<u8>, values: Vec<Vec<u8>>) {
        self.write_header(out);
        if self.format == Some(Format::Jsonl) {
            out.extend(format::object(self.names().into_iter().zip(values)));
            return out.push(b'\n');
        }
        self.write_cells(out, values.iter().map(|value| format::cell(value)).collect());
        if self.unaligned.len() > ALIGNED_BYTES {
            self.align(out);
        }
    }

    fn align(&mut self, out: &mut Vec<u8>) {
        let mut aligned = TabWriter::new(out);
        aligned
            .write_all(&std::mem::take(&mut self.unaligned))
            .and_then(|()| aligned.flush())
            .expect("memory takes any write");
    }

    pub fn write_results(&mut self, out: &mut Vec<u8>, rows: &[Row]) {
        for row in rows {
            if self.format == Some(Format::Jsonl) && !row.fields.is_empty() {
                [&row.fields[..], b"\n"].iter().for_each(|part| out.extend_from_slice(part));
            } else if self.fields.is_empty() {
                let (object, time) = (row.origin.to_string(), row.time().map(|time| time.to_string()));
                self.write_row(
                    out,
                    vec![json_of(time), json_of(object), json_of(row.line), format::json_string(&row.text)],
                );
            } else {
                self.write_row(out, json::members(&row.fields).map(|(_, value)| value.to_vec()).collect());
            }
        }
    }

    /// Writes the counts, if it is of those, and whatever it has held back.
    pub fn finish(mut self, out: &mut Vec<u8>, outcome: &Outcome) {
        let Question { count_by_time, count_distinct, stats, .. } = self.question.clone();
        let is_grouped = !self.keys.is_empty() || count_by_time.is_some();
        if self.question.counts() && !is_grouped && count_distinct.is_none() && stats.is_none() {
            self.write_row(out, vec![json_of(outcome.matches)]);
        }
        for group in &outcome.groups {
            let measures = match &group.stats {
                Some(stats) => json::members(&json_of(stats)).map(|(_, value)| value.to_vec()).collect(),
                None => vec![json_of(group.distinct.unwrap_or(group.count))],
            };
            let unknown = self.format.is_none().then(|| "unknown".to_owned());
            let start = count_by_time.map(|_| json_of(group.start.map(|start| start.to_string()).or(unknown)));
            if self.format.is_none() && group.stats.is_some() {
                let named = STATISTICS.iter().zip(measures);
                named.for_each(|(name, value)| self.write_row(out, vec![json_of(name), value]));
            } else if self.format.is_none() {
                // Only here can a value that is not UTF-8 be told from another.
                let cells = measures.iter().chain(&start).map(|value| format::cell(value));
                self.write_cells(
                    out,
                    cells.chain(group.values.iter().map(|value| value.as_deref().unwrap_or_default().into())).collect(),
                );
            } else {
                let values = group.values.iter().map(|value| json_of(value.as_deref().map(String::from_utf8_lossy)));
                self.write_row(out, measures.into_iter().chain(start).chain(values).collect());
            }
        }
        self.write_header(out);
        self.align(out);
    }
}
