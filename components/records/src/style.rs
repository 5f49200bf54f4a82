//! What an object's first records show of how the rest is to be read.

use std::io;
use std::sync::LazyLock;

use logbale_task_io::DateOrder;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::fields::{Table, json_after_prefix, without_priority};
use crate::time::{Anchor, Lead, Rank, settle_order, time_column};
use crate::{Context, Record, Records, is_wrapped, without_bom};

/// The first records are so many lines, or so many JSON objects or rows, in this many bytes.
const HEAD_LINES: usize = 64;
const HEAD_OBJECTS: usize = 3;
const HEAD_LEN: usize = 64 << 10;

/// Spark puts the year first, in two digits.
static SPARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\A\d\d/\d\d/\d\d \d\d:\d\d:\d\d (INFO|WARN|ERROR|DEBUG) [\w.$]+:").expect("the pattern is valid")
});

/// A block that starts inside an object keeps this, so that it can be read without those before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Style {
    /// Whether the object must be [opened](crate::open). Then nothing else is known.
    pub is_wrapped: bool,
    pub(crate) table: Option<Table>,
    /// Whether the cut lies inside a quoted cell of the table.
    pub is_in_cell: bool,
    /// For a table with no column of a known name.
    pub(crate) time_column: Option<String>,
    pub(crate) leads: Vec<Lead>,
    /// Whether its lines have their times among their fields.
    pub(crate) has_time_field: bool,
    /// That of the surest key for a time that its first records have.
    pub(crate) best_rank: Rank,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) anchor: Option<Anchor>,
}

/// Shows `visit` the records of `text` until it says that it has seen enough.
fn sample(text: &[u8], style: &Style, context: &Context, mut visit: impl FnMut(&Record<'_>) -> bool) {
    let enough = || io::ErrorKind::Interrupted.into();
    let mut records = Records::new(style.clone(), context.clone());
    let _ = records.read(text, false, |record| if visit(record) { Err(enough()) } else { Ok(()) });
}

impl Style {
    /// That of an object whose text is `text`, and perhaps `more`.
    pub fn of(text: &[u8], more: bool, context: &Context) -> Self {
        let (head, modified) = (&text[..text.len().min(HEAD_LEN)], context.modified_micros());
        let mut style = Self { table: Table::of_header_row(head).filter(|_| !context.unstructured), ..Self::default() };
        let (mut lines, mut ranks, mut column, mut has_time_field) = (Vec::new(), Vec::new(), None, false);
        sample(head, &style, context, |record| {
            if record.is_json || record.style.table.is_some() {
                ranks.push(record.best_rank());
                column = column.take().or_else(|| (!record.is_json).then(|| time_column(record))?);
            } else if !record.text.trim_ascii().is_empty() {
                let line = without_priority(&head[record.range.clone()]);
                let prefix = &line[..json_after_prefix(line).unwrap_or(line.len())];
                // A time that stands before the fields is the line's own.
                if lines.is_empty() && !Lead::has_time(prefix, modified) {
                    has_time_field = record.best_rank().is_some();
                }
                lines.push(prefix);
            }
            lines.len() == HEAD_LINES || ranks.len() == HEAD_OBJECTS
        });
        (style.leads, style.time_column, style.has_time_field) =
            (Lead::learn(&lines, modified), column, has_time_field);
        style.best_rank = ranks.into_iter().flatten().min().unwrap_or_default();
        let is_spark = lines.iter().any(|line| line.get(2) == Some(&b'/') && SPARK.is_match(line));
        style.date_order = style.date_order(text, more, context, is_spark.then_some(DateOrder::Ymd));
        let (mut anchor, mut count) = (None, 0);
        sample(head, &style, context, |record| {
            (anchor, count) = (record.anchor(), count + 1);
            anchor.is_some() || count >= HEAD_OBJECTS
        });
        Self { anchor, ..style }
    }

    /// Only an object whose first time has a date in doubt is read any further.
    fn date_order(&self, text: &[u8], more: bool, context: &Context, usual: Option<DateOrder>) -> Option<DateOrder> {
        let (mut times, mut count) = (Vec::new(), 0);
        sample(text, self, context, |record| {
            count += 1;
            match record.written_time() {
                Some(written) if written.is_unordered() => {
                    if times.last().is_none_or(|last| !written.is_on_day_of(last)) {
                        times.push(written);
                    }
                    false
                }
                written => {
                    times.is_empty()
                        && (written.is_some() || count >= if record.is_json { HEAD_OBJECTS } else { HEAD_LINES })
                }
            }
        });
        (!times.is_empty())
            .then(|| settle_order(&times, context.modified_micros(), more, context.rules.date_order, usual))?
    }

    /// That of an object at a cut between two blocks, in which it has the parts `before` and `after`.
    /// `earlier` is its style at the cut before that, unless it starts with `before`.
    pub fn at_cut(earlier: Option<&Self>, before: &[u8], after: &[u8], context: &Context) -> Self {
        let mut style = earlier.cloned().unwrap_or_else(|| {
            let joined = (before.len() < HEAD_LEN).then(|| [before, &after[..after.len().min(HEAD_LEN)]].concat());
            let start = joined.as_deref().unwrap_or(before);
            if is_wrapped(start) {
                Self { is_wrapped: true, ..Self::default() }
            } else {
                Self::of(without_bom(start), true, context)
            }
        });
        let opens_with_directive = earlier.is_none() && without_bom(before).starts_with(b"#") && !context.unstructured;
        if !style.is_wrapped && (opens_with_directive || style.table.as_ref().is_some_and(Table::is_by_directive)) {
            let before = without_bom(before);
            let starts = memchr::memmem::rfind_iter(before, b"\n#").map(|at| at + 1).chain([0]);
            let mut lines = starts.filter_map(|start| before[start..].split(|&byte| byte == b'\n').next());
            style.table = lines.find_map(Table::of_directive).or(style.table);
        }
        style.is_in_cell = style.table.as_ref().is_some_and(|table| table.ends_in_cell(before, style.is_in_cell));
        style
    }
}
