//! Text in columns that a header names: a first row, as in CSV, or a `#Fields:` line, as CloudFront, IIS and Zeek write.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::ControlFlow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use serde::{Deserialize, Serialize};

use super::{Field, Visit};

/// How many rows must bear a header out, if there are so many.
const SAMPLED_ROWS: usize = 8;
/// A row whose quotes hold line feeds may be this long.
const MAX_ROW_LEN: usize = 256 << 10;
const MAX_HEADER_LEN: usize = 64 << 10;
const MAX_NAME_LEN: usize = 128;
/// A header with spaces between its names is taken for one only if it has two of these, as VPC flow logs do.
const FLOW_NAMES: [&str; 8] =
    ["account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport", "log-status", "vpc-id"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    names: Vec<String>,
    delimiter: u8,
    header: Header,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Header {
    Directive,
    Row,
    /// Nothing tells the first row from the others, so it is a record as well.
    DoubtfulRow,
}

/// Cuts rows into cells. A reader takes long to make, so one is kept.
#[derive(Default)]
pub struct Cells(RefCell<Option<(u8, Box<Reader>)>>);

impl Cells {
    fn each(&self, row: &[u8], delimiter: u8, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> ControlFlow<()> {
        if !has_quoted_cell(row, delimiter) {
            return row.split(|&byte| byte == delimiter).try_for_each(visit);
        }
        let kept = self.0.take().filter(|(made_for, _)| *made_for == delimiter).map(|(_, reader)| reader);
        let mut reader = kept.unwrap_or_else(|| ReaderBuilder::new().delimiter(delimiter).build().into());
        reader.reset();
        let (mut rest, mut cell, mut len, mut flow) = (row, vec![0; row.len() + 1], 0, ControlFlow::Continue(()));
        while flow.is_continue() {
            let (result, read, written) = reader.read_field(rest, &mut cell[len..]);
            (rest, len) = (&rest[read..], len + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => flow = visit(&cell[..std::mem::take(&mut len)]),
                ReadFieldResult::End | ReadFieldResult::OutputFull => break,
            }
        }
        self.0.replace(Some((delimiter, reader)));
        flow
    }

    fn all(&self, row: &[u8], delimiter: u8) -> Vec<String> {
        let mut cells = Vec::new();
        let _ = self.each(row, delimiter, |cell| {
            cells.push(String::from_utf8_lossy(cell).trim().to_owned());
            ControlFlow::Continue(())
        });
        cells
    }
}

fn has_quoted_cell(row: &[u8], delimiter: u8) -> bool {
    memchr::memchr_iter(b'"', row).any(|at| at == 0 || row[at - 1] == delimiter)
}

fn has_odd_quotes(line: &[u8]) -> bool {
    memchr::memchr_iter(b'"', line).count() % 2 == 1
}

/// Whether the cells are the two halves of a line whose time has a comma before its milliseconds.
fn is_split_time([clock, rest]: &[String; 2]) -> bool {
    matches!(clock.as_bytes(), [.., b':', _, _])
        && matches!(rest.as_bytes(), [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ' | b']', ..])
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN
        && name.starts_with(|first: char| first.is_alphabetic() || "_@#".contains(first))
        && name.split(' ').count() <= 8
        && name.chars().all(|sign| sign.is_alphanumeric() || !sign.is_ascii() || " _-.()[]/@#%?$'&".contains(sign))
}

impl Table {
    /// The table that a `#Fields:` or `#fields` line starts.
    pub fn of_directive(line: &[u8]) -> Option<Self> {
        let names = line.strip_prefix(b"#Fields:").or_else(|| line.strip_prefix(b"#fields\t"))?;
        let names = String::from_utf8_lossy(names.get(..MAX_HEADER_LEN).unwrap_or(names));
        let delimiter = if names.trim().contains([' ', '\t']) || !names.contains(',') { b' ' } else { b',' };
        let names = names.split([' ', '\t', '\r', char::from(delimiter)]).filter(|name| !name.is_empty());
        Some(Self { names: names.map(str::to_owned).collect(), delimiter, header: Header::Directive })
    }

    /// The table that `text` is, if its first line is a row of names and the next ones have as many cells.
    pub fn of_header_row(text: &[u8]) -> Option<Self> {
        // Excel and PowerShell put a line of their own first.
        let is_remark =
            |line: &&[u8]| line.starts_with(b"sep=") || line.starts_with(b"# ") || line.starts_with(b"#TYPE ");
        let text = &text[text.split_inclusive(|&byte| byte == b'\n').take_while(is_remark).map(<[u8]>::len).sum()..];
        // This turns nearly every log away at once.
        text.first().filter(|first| first.is_ascii_alphabetic() || !first.is_ascii() || b"\"_@,".contains(first))?;
        let end = memchr::memchr(b'\n', &text[..text.len().min(MAX_HEADER_LEN)])?;
        let (first, cells) = (
            Some(text[..end].trim_ascii_end()).filter(|line| memchr::memchr2(b'=', b':', line).is_none())?,
            Cells::default(),
        );
        (*b",\t;| ").into_iter().filter(|delimiter| first.contains(delimiter)).find_map(|delimiter| {
            let names = cells.all(first, delimiter);
            let named = || names.iter().filter(|name| !name.is_empty());
            let is_flow_log = names.iter().filter(|name| FLOW_NAMES.contains(&name.as_str())).count() >= 2;
            // A year can be a column's name. Any other number makes this a row.
            let is_odd =
                |name: &&String| !is_name(name) && !matches!(name.as_bytes(), [b'1' | b'2', b'9' | b'0', _, _]);
            let is_distinct = named().collect::<HashSet<_>>().len() * 4 >= named().count() * 3;
            if named().count() < 2
                || named().any(|name| is_odd(&name))
                || !is_distinct
                || (delimiter == b' ' && !is_flow_log)
            {
                return None;
            }
            let (mut table, mut at, mut rows) = (Self { names, delimiter, header: Header::Row }, end + 1, Vec::new());
            while rows.len() < SAMPLED_ROWS && at < text.len() {
                let line_end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len);
                let row_end = table.row_end(text, at, line_end, &cells).unwrap_or(line_end);
                rows.extend(Some(cells.all(&text[at..row_end], delimiter)).filter(|row| row != &[""]));
                at = row_end + 1;
            }
            let count = rows.len();
            rows.retain(|row| table.fits(row) && !row.array_windows().any(is_split_time));
            let is_numeric = |column: usize| {
                rows.iter()
                    .filter(|row| {
                        is_name(&table.names[column])
                            && row
                                .get(column)
                                .is_some_and(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
                    })
                    .count()
                    * 2
                    > rows.len()
            };
            let is_prose = memchr::memmem::find(first, &[delimiter, b' ']).is_some()
                && table.names.iter().any(|name| name.contains(' '));
            if !is_flow_log && (is_prose || !(0..table.names.len()).any(is_numeric)) {
                table.header = Header::DoubtfulRow;
            }
            let is_plain = table.header == Header::Row
                || (table.names.iter().all(|name| is_name(name))
                    && rows.iter().all(|row| row.len() == table.names.len()));
            (is_flow_log || (is_plain && rows.len() * 2 > count)).then_some(table)
        })
    }

    /// Some programs leave out a row's last cells, or the last column's name.
    fn fits(&self, row: &[String]) -> bool {
        (self.names.len().div_ceil(2).max(2)..=self.names.len() + 1).contains(&row.len())
    }

    pub fn is_by_directive(&self) -> bool {
        self.header == Header::Directive
    }

    /// Whether `line` says something of the table, and is no row of it.
    pub fn is_header(&self, line: &[u8], cells: &Cells) -> bool {
        match self.header {
            Header::Directive => line.starts_with(b"#"),
            // Files that were joined repeat it.
            Header::Row => {
                line.starts_with(b"sep=")
                    || line.starts_with(b"#TYPE ")
                    || line.strip_prefix(b"\"").unwrap_or(line).starts_with(self.names[0].as_bytes())
                        && cells.all(line.trim_ascii_end(), self.delimiter) == self.names
            }
            Header::DoubtfulRow => false,
        }
    }

    /// Whether a quoted cell goes on after `line`, which starts a row.
    fn opens_cell(&self, line: &[u8]) -> bool {
        !self.is_by_directive() && has_odd_quotes(line) && has_quoted_cell(line, self.delimiter)
    }

    /// Whether a quoted cell goes on after `text`, given whether it `starts_in_cell`.
    pub fn ends_in_cell(&self, text: &[u8], starts_in_cell: bool) -> bool {
        let lines =
            memchr::memchr_iter(b'\n', text).scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
        lines.fold(
            starts_in_cell,
            |is_in_cell, line| if is_in_cell { !has_odd_quotes(line) } else { self.opens_cell(line) },
        )
    }

    /// Where the row ends that starts at `start`, since quotes can carry it past the end of its first line.
    /// `None` means that `text` ends first.
    pub fn row_end(&self, text: &[u8], start: usize, line_end: usize, cells: &Cells) -> Option<usize> {
        if !self.opens_cell(&text[start..line_end]) {
            return Some(line_end);
        }
        let mut end = line_end;
        while end - start < MAX_ROW_LEN {
            let next = memchr::memchr(b'\n', text.get(end + 1..)?).map_or(text.len(), |len| end + 1 + len);
            if has_odd_quotes(&text[std::mem::replace(&mut end, next)..next]) {
                let is_one_row = self.fits(&cells.all(&text[start..end], self.delimiter));
                return Some(if is_one_row { end } else { line_end });
            }
        }
        Some(line_end)
    }

    pub fn fields(&self, row: &[u8], cells: &Cells, visit: Visit<'_>) -> ControlFlow<()> {
        let mut names = self.names.iter();
        let visit = |cell: &[u8]| {
            names
                .next()
                .map_or(ControlFlow::Continue(()), |name| visit(name.as_bytes(), Field::Text(cell.trim_ascii())))
        };
        match self.header {
            Header::Directive if row.contains(&b'\t') => row.split(|&byte| byte == b'\t').try_for_each(visit),
            _ => cells.each(row, self.delimiter, visit),
        }
    }
}
