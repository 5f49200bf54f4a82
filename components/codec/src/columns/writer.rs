//! Writes a block of the column codec.

use super::dictionary::{Groups, WordSource};
use super::entries::{self, Entry};
use super::guesses::Keys;
use super::head::Directory;
use super::plan::Planner;
use super::rows::{Cell, FIRST_NEW_PIECE, Rows};
use super::statistics::{Kinds, Statistics};
use super::streams::Streams;
use super::table::Table;
use super::{FIXING, PIECES, TEMPLATES};
use crate::entropy::{Coder, Encoder};
use crate::layout::max_items;
use crate::level::Effort;
use crate::sections::{put_number, put_stream, put_text};
use crate::split::{Cut, Split, split};

/// `None` means that the block is too unlike a log.
pub fn encode<C: Coder<Range = Encoder>>(block: &[u8], cuts: &[Cut], effort: &Effort) -> Option<Vec<u8>> {
    let Split { layout, items, words, word_groups, word_columns, share_ends } =
        split(block, cuts, max_items(block.len()))?;
    let (Rows { templates, pieces, fixable_sites, fixing, mut columns, shares }, item_count) =
        (Rows::new(&layout, &items[1..], &share_ends)?, items.len() - 1);
    drop(items);
    let groups = Groups::new(&word_groups, effort.lone_words);
    let mut parts: Vec<_> =
        (0..groups.part_count).map(|part| groups.encode::<C>(part, block, &words, effort)).collect::<Option<_>>()?;

    let (mut table, of_rows) = (Table::new(&word_groups), std::mem::take(&mut columns[0]));
    let mut shape = Streams::<C>::for_writing(pieces.len() + of_rows.len());
    table.code_sequence(&mut shape, PIECES, Keys::Last, FIRST_NEW_PIECE, pieces.len(), &pieces)?;
    let column = table.code_sequence(&mut shape, TEMPLATES, Keys::LastTwo, 0, of_rows.len(), &of_rows)?;
    table.code_sequence(
        &mut shape,
        FIXING,
        Keys::Given(&fixable_sites, layout.sites.len()),
        0,
        fixing.len(),
        &fixing,
    )?;
    table.start(column, columns.len());

    let mut entries = vec![Entry::default(); columns.len()];
    word_columns.iter().zip(1..).for_each(|(&column, group)| entries[column as usize].word_group = group);
    let mut kinds: Vec<_> = words.iter().map(|word| (Kinds::of_word(word.of(block)), 0u8)).collect();
    for part in 1..groups.part_count {
        let numbers = groups.within(WordSource::Part(part)).flat_map(|(_, numbers)| numbers);
        numbers.for_each(|number| kinds[number].1 = part as u8);
    }
    for (entry, cells) in entries.iter_mut().zip(&columns) {
        let group = entry.word_group.checked_sub(1).map(|group| WordSource::Group(group as usize));
        let own = group.and_then(|group| groups.within(group).next()).unwrap_or_default().1;
        entry.statistics = Statistics::of(cells.iter().map(|cell| cell.value()), cells.len(), |number| {
            let (kind, part) = kinds[number as usize];
            (kind, u32::from(!own.contains(&(number as usize))) << part)
        });
    }
    let planner = Planner::new(&templates, &of_rows, &columns, &mut entries, effort);
    parts.extend(encode_columns::<C>(table, planner, columns, &mut entries)?);
    entries::code(&mut shape.symbols, &mut entries)?;

    let mut directory = Directory {
        counts: [item_count, pieces.len(), of_rows.len()],
        has_hex: entries.iter().any(|entry| entry.statistics.kinds.has(&[Kinds::HEX])),
        lone_words: effort.lone_words,
        word_groups,
        shares,
        part_lens: parts.iter().map(|part| part.len() as u32).collect(),
    };
    let (mut head, mut coder) = (Vec::new(), C::new(Encoder::new(), 0));
    directory.code(&mut coder, block.len())?;
    put_stream(&mut head, coder);
    head.extend(parts.iter().flat_map(|part| crc32fast::hash(part).to_le_bytes()));
    put_text(&mut head, layout.stored_text(), effort.dictionary_level(layout.stored_text().len(), block.len()))?;
    shape.finish(&mut head);
    let mut out = Vec::new();
    put_number(&mut out, head.len());
    [head].iter().chain(&parts).for_each(|part| out.extend_from_slice(part));
    Some(out)
}

/// Gives each column its plan, and gives the bytes of each batch.
fn encode_columns<C: Coder<Range = Encoder>>(
    mut table: Table,
    mut planner: Planner<'_>,
    columns: Vec<Vec<Cell>>,
    entries: &mut [Entry],
) -> Option<Vec<Vec<u8>>> {
    let mut left = entries::batch_sizes(entries);
    let (mut parts, mut open): (_, Vec<_>) = (vec![Vec::new(); left.len()], left.iter().map(|_| None).collect());
    for (index, (cells, entry)) in columns.into_iter().zip(entries).enumerate().skip(1) {
        let rows: Vec<_> = cells.iter().map(|cell| cell.row()).collect();
        entry.plan = planner.plan(&table.columns[..index], &rows, &cells);
        let streams = open[entry.batch].get_or_insert_with(|| Box::new(Streams::<C>::for_writing(left[entry.batch])));
        table.code_column(streams, (index, entry), rows, &cells)?;
        left[entry.batch] -= entry.len;
        if left[entry.batch] == 0 {
            open[entry.batch].take()?.finish(&mut parts[entry.batch]);
        }
    }
    Some(parts)
}
