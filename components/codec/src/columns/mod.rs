//! The column codec. `docs/column-codec.md` describes its bytes.
//!
//! Items are cut into rows, and rows with the same sites share a template. Each column is then coded by itself, with
//! the help of two earlier ones at most.

mod choose;
mod guesses;
mod misses;
mod plan;
mod render;
mod rows;
mod streams;
mod table;
mod templates;

use self::guesses::Keys;
use self::plan::Planner;
use self::rows::{FIRST_NEW_PIECE, Rows};
use self::streams::Streams;
use self::table::{Plan, Table};
use self::templates::Templates;
use crate::dictionaries::Dictionaries;
use crate::entropy::{Adaptive, Encoder};
use crate::level::Effort;
use crate::sections::{put_number, take_number};
use crate::window::Window;

/// Columns share their streams until those hold this many values, since fresh statistics cost bytes.
const SHARED_VALUES: usize = 1 << 16;

// The scopes of the three sequences that give the rows their shape.
const PIECES: u32 = 0;
const TEMPLATES: u32 = 1;
const FIXING: u32 = 2;

/// For each pair of streams: how many of the columns with these `lens` it holds, and how many values.
fn batches(lens: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    let mut batches: Vec<(usize, usize)> = Vec::new();
    for len in lens {
        match batches.last_mut().filter(|(_, values)| *values < SHARED_VALUES) {
            Some((columns, values)) => (*columns, *values) = (*columns + 1, *values + len),
            None => batches.push((1, len)),
        }
    }
    batches
}

/// `None` means that the block is too unlike a log.
pub fn encode(block: &[u8], effort: &Effort) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let split = Dictionaries::write::<Adaptive<Encoder>>(block, effort, &mut out)?;
    let Rows { templates, pieces, fixable_sites, fixing, mut columns } = Rows::new(&split.layout, &split.items[1..])?;
    drop(split.items);
    let (mut table, of_rows) = (Table::new(&split.word_groups), std::mem::take(&mut columns[0]));
    put_number(&mut out, pieces.len());
    put_number(&mut out, of_rows.len());

    let mut streams = Streams::for_writing(pieces.len() + of_rows.len());
    table.code_sequence(&mut streams, PIECES, Keys::Last, FIRST_NEW_PIECE, pieces.len(), &pieces)?;
    let column = table.code_sequence(&mut streams, TEMPLATES, Keys::LastTwo, 0, of_rows.len(), &of_rows)?;
    let sites = Keys::Given(&fixable_sites, split.layout.sites.len());
    table.code_sequence(&mut streams, FIXING, sites, 0, fixing.len(), &fixing)?;
    streams.finish(&mut out);
    table.start(column);

    let mut word_groups = vec![0; columns.len()];
    split.word_columns.iter().zip(1..).for_each(|(&column, group)| word_groups[column as usize] = group);
    let (batches, mut planner) =
        (batches(columns[1..].iter().map(Vec::len)), Planner::new(&templates, &of_rows, effort));
    let mut columns = columns.into_iter().zip(word_groups).skip(1);
    for (count, size) in batches {
        let mut streams = Streams::for_writing(size);
        for (cells, word_group) in columns.by_ref().take(count) {
            let rows: Vec<_> = cells.iter().map(|cell| cell.row()).collect();
            let plan = Plan { word_group, ..planner.plan(&table.columns, &rows, &cells) };
            table.code_column(&mut streams, plan, rows, &cells)?;
        }
        streams.finish(&mut out);
    }
    Some(out)
}

/// `input` is what follows the dictionaries.
pub fn decode(dictionaries: Dictionaries, mut input: &[u8], window: Window<'_>) -> Option<()> {
    let Dictionaries { mut layout, words, item_count, .. } = dictionaries;
    let piece_count = take_number(&mut input).filter(|&count| count < 2 * item_count)?;
    let row_count = take_number(&mut input).filter(|&count| count < item_count)?;

    let mut table = Table::new(&words.groups);
    let mut streams = Streams::for_reading(piece_count + row_count, &mut input)?;
    let pieces = table.code_sequence(&mut streams, PIECES, Keys::Last, FIRST_NEW_PIECE, piece_count, &[])?;
    let column = table.code_sequence(&mut streams, TEMPLATES, Keys::LastTwo, 0, row_count, &[])?;
    let mut templates =
        Templates::new(&mut layout, &pieces, &column).filter(|all| all.item_count() + 1 == item_count)?;
    let sites = templates.fixable_sites();
    let keys = Keys::Given(&sites, layout.sites.len());
    templates.fix(&table.code_sequence(&mut streams, FIXING, keys, 0, sites.len(), &[])?);
    table.start(column);

    let columns = templates.rows_by_column(layout.column_count as usize);
    let batches = batches(columns[1..].iter().map(Vec::len));
    let mut columns = columns.into_iter().skip(1);
    for (count, size) in batches {
        let mut streams = Streams::for_reading(size, &mut input)?;
        for rows in columns.by_ref().take(count) {
            table.code_column(&mut streams, Plan::default(), rows, &[])?;
        }
    }
    drop((pieces, sites));
    render::render(&templates, &layout, words, table.into_columns(), window)
}
