//! Puts rows in the order of their cursors. What does not fit in memory waits in temporary files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};

use super::{Cursor, Row};

/// Rows are given about so many bytes at a time.
const BATCH_BYTES: usize = 4 << 20;
/// With so many files, they are merged into one.
const MAX_FILES: usize = 64;
/// A higher limit is of no help in skipping.
const MAX_TRACKED: u64 = 1 << 20;

/// Rows in order.
enum Run {
    Held(std::vec::IntoIter<Row>),
    /// With how many are left.
    Spilled(Box<BufReader<zstd::Decoder<'static, BufReader<File>>>>, u64),
}

pub struct Sorter {
    /// Each run, after its first row and by that one's cursor.
    runs: BTreeMap<Cursor, (Row, Run)>,
    held_bytes: usize,
    max_bytes: usize,
    files: usize,
    /// With a limit, the cursors of the best rows so far, up to that many.
    best: Option<(Vec<Cursor>, usize)>,
}

impl Sorter {
    pub fn new(max_bytes: usize, limit: Option<u64>) -> Self {
        let best = limit.filter(|&limit| limit <= MAX_TRACKED).map(|limit| (Vec::new(), limit as usize));
        Self { runs: BTreeMap::new(), held_bytes: 0, max_bytes, files: 0, best }
    }

    /// No row with a higher cursor is within the limit.
    pub fn ceiling(&self) -> Option<Cursor> {
        self.best.as_ref().and_then(|(best, limit)| best.get(limit.checked_sub(1)?).copied())
    }

    /// `rows` are in order.
    pub fn add(&mut self, mut rows: Vec<Row>) -> io::Result<()> {
        if let Some((best, limit)) = &mut self.best {
            best.extend(rows.iter().map(|row| row.cursor));
            best.sort();
            best.truncate(*limit);
        }
        let ceiling = self.ceiling();
        rows.truncate(rows.partition_point(|row| ceiling.is_none_or(|ceiling| row.cursor <= ceiling)));
        rows.shrink_to_fit();
        self.held_bytes += rows.iter().map(Row::size).sum::<usize>();
        self.resume(Run::Held(rows.into_iter()))?;
        if self.held_bytes > self.max_bytes { self.spill() } else { Ok(()) }
    }

    fn resume(&mut self, mut run: Run) -> io::Result<()> {
        let first = match &mut run {
            Run::Held(rows) => rows.next(),
            Run::Spilled(_, 0) => None,
            Run::Spilled(file, left) => {
                *left -= 1;
                Some(rmp_serde::from_read(file).map_err(io::Error::other)?)
            }
        };
        self.runs.extend(first.map(|first: Row| (first.cursor, (first, run))));
        Ok(())
    }

    /// The first row, if its rank is below `floor`, or if there is no floor.
    fn pop(&mut self, floor: Option<i64>) -> io::Result<Option<Row>> {
        let first = self.runs.first_entry().filter(|first| floor.is_none_or(|floor| first.key().rank < floor));
        let Some((row, run)) = first.map(|first| first.remove()) else { return Ok(None) };
        self.held_bytes -= if let Run::Held(_) = run { row.size() } else { 0 };
        self.resume(run).map(|()| Some(row))
    }

    /// Some of the rows whose ranks are below `floor`.
    pub fn take(&mut self, floor: Option<i64>) -> io::Result<Vec<Row>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(row) = self.pop(floor)?
        {
            bytes += row.size();
            rows.push(row);
        }
        Ok(rows)
    }

    fn spill(&mut self) -> io::Result<()> {
        self.files = (self.files + 1) % MAX_FILES;
        let kept: Vec<_> =
            self.runs.extract_if(.., |_, (_, run)| self.files > 0 && matches!(run, Run::Spilled(..))).collect();
        let (mut file, mut count) = (BufWriter::new(zstd::Encoder::new(tempfile::tempfile()?, 1)?), 0);
        while let Some(row) = self.pop(None)? {
            rmp_serde::encode::write(&mut file, &row).map_err(io::Error::other)?;
            count += 1;
        }
        let mut file = file.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind()?;
        self.runs.extend(kept);
        self.resume(Run::Spilled(BufReader::new(zstd::Decoder::new(file)?).into(), count))
    }
}

#[test]
fn rows_come_in_order_however_few_fit_in_memory() -> io::Result<()> {
    use logbale_task_io::{Key, Location, StoreRef};
    let location = Location::new(&StoreRef::Local, &Key::default());
    let origin =
        std::sync::Arc::new(super::Origin { location, revision: String::new(), member: Key::default(), place: (1, 0) });
    let row = |rank: i64| Row {
        origin: origin.clone(),
        line: rank as u64,
        text: rank.to_string().into_bytes(),
        fields: Vec::new(),
        is_selected: true,
        opens_object: false,
        adjoins: false,
        cursor: Cursor { rank, place: [0; 5] },
        micros: None,
        doubt: None,
    };
    let mut sorter = Sorter::new(2000, None);
    for run in 0..200 {
        sorter.add((0..10).map(|index| row(index * 200 + run * 77 % 200)).collect())?;
        assert!(sorter.held_bytes <= 2000 && sorter.runs.len() <= MAX_FILES + 1);
    }
    let rows = sorter.take(Some(500))?.into_iter().chain(sorter.take(None)?);
    assert!(rows.map(|row| row.text).eq((0..2000).map(|rank| rank.to_string().into_bytes())));
    Ok(())
}
