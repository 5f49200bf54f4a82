//! Decodes as many of a block's columns as are asked for, as far as they are asked for.

use super::dictionary::WordSource;
use super::entries::{self, Entry};
use super::guesses::Keys;
use super::head::{Head, Unread};
use super::rows::FIRST_NEW_PIECE;
use super::statistics::Statistics;
use super::streams::Streams;
use super::table::Table;
use super::templates::Templates;
use super::{FIXING, PIECES, TEMPLATES};
use crate::entropy::{Adaptive, Coder, Decoder, Mixing};
use crate::layout::ColumnId;

pub struct Columns<'a> {
    pub head: Head<'a>,
    pub(super) templates: Templates,
    pub(super) entries: Vec<Entry>,
    pub(super) table: Table,
    /// By column: the row before which it has been decoded.
    reached: Vec<u32>,
}

impl<'a> Columns<'a> {
    /// Decodes the templates and the columns' entries, which are in the `head`.
    pub fn new(head: Head<'a>) -> Result<Self, Unread> {
        if head.mixes { Self::read::<Mixing<_>>(head) } else { Self::read::<Adaptive<_>>(head) }
            .ok_or(Unread::Malformed)
    }

    fn read<C: Coder<Range = Decoder<'a>>>(mut head: Head<'a>) -> Option<Self> {
        let [item_count, piece_count, row_count] = head.directory.counts;
        let (mut table, layout) = (Table::new(&head.directory.word_groups), &mut head.layout);
        let mut streams = Streams::<C>::for_reading(piece_count + row_count, &mut head.rest)?;
        let pieces = table.code_sequence(&mut streams, PIECES, Keys::Last, FIRST_NEW_PIECE, piece_count, &[])?;
        let column = table.code_sequence(&mut streams, TEMPLATES, Keys::LastTwo, 0, row_count, &[])?;
        let mut templates = Templates::new(layout, &pieces, &column).filter(|all| {
            all.sum(|_| 1) == item_count
                && all.sum(|slot| layout.sites[slot.site as usize].text.len as usize) <= head.len
        })?;
        let sites = templates.fixable_sites();
        let keys = Keys::Given(&sites, layout.sites.len());
        templates.fix(&table.code_sequence(&mut streams, FIXING, keys, 0, sites.len(), &[])?);
        let column_count = layout.column_count as usize;
        table.start(column, column_count);
        let mut entries: Vec<_> =
            templates.lens(column_count).into_iter().map(|len| Entry { len, ..Entry::default() }).collect();
        entries::code(&mut streams.symbols, &mut entries)?;
        let has_its_words = |entry: &Entry| {
            entry.word_group as usize <= head.directory.word_groups.len()
                && entry.statistics.borrowed <= head.all_words()
        };
        entries.iter().all(has_its_words).then_some(Self {
            head,
            templates,
            entries,
            table,
            reached: vec![0; column_count],
        })
    }

    pub fn row_count(&self) -> u32 {
        self.templates.rows.len() as u32
    }

    #[inline]
    pub fn statistics(&self, column: ColumnId) -> &Statistics {
        &self.entries[column as usize].statistics
    }

    /// Where all the words of `column` are among.
    pub fn word_sources(&self, column: ColumnId) -> impl Iterator<Item = WordSource> + use<> {
        let Entry { word_group, statistics: Statistics { borrowed, .. }, .. } = self.entries[column as usize];
        let parts = (0..borrowed.bit_width() as usize).filter(move |part| borrowed >> part & 1 == 1);
        word_group
            .checked_sub(1)
            .map(|group| WordSource::Group(group as usize))
            .into_iter()
            .chain(parts.map(WordSource::Part))
    }

    pub fn word_count(&self) -> usize {
        self.head.words.spans.len()
    }

    /// The words of `source` with their numbers, once they have been [loaded](Head::load_words).
    pub fn words(&self, source: WordSource) -> impl Iterator<Item = (usize, &[u8])> {
        let words = &self.head.words;
        self.head
            .groups
            .within(source)
            .flat_map(|(_, numbers)| numbers)
            .map(|number| (number, words.spans[number].of(&words.text)))
    }

    /// Makes the values of each of some columns known, in the rows before the one that it comes with.
    pub fn load(&mut self, wanted: impl IntoIterator<Item = (ColumnId, u32)>) -> Result<(), Unread> {
        let (mut ends, mut words) = (vec![0; self.entries.len()], 0);
        for (column, end) in wanted {
            if ends[column as usize] == 0 {
                words = self
                    .word_sources(column)
                    .fold(words, |words, source| words | 1 << self.head.groups.part_of(source));
            }
            ends[column as usize] = end.max(ends[column as usize]);
        }
        let sizes = entries::batch_sizes(&self.entries);
        let mut is_begun = vec![false; sizes.len()];
        ends[0] = 0;
        for (column, entry) in self.entries.iter().enumerate().skip(1).rev() {
            // A column's bytes start where those of the one before it in its batch end.
            ends[column] = match ends[column] {
                _ if is_begun[entry.batch] => self.row_count(),
                end if end > self.reached[column] => end,
                _ => 0,
            };
            is_begun[entry.batch] |= ends[column] > 0;
            entry.plan.partners().for_each(|partner| ends[partner] = ends[partner].max(ends[column]));
            // The mixing coder takes hints from the column before.
            if self.head.mixes && column > 1 {
                ends[column - 1] = ends[column - 1].max(ends[column]);
            }
        }
        self.head.load(words, &(0..sizes.len()).filter(|&batch| is_begun[batch]).collect::<Vec<_>>())?;
        let room: Vec<_> =
            self.entries.iter().zip(&ends).map(|(entry, &end)| if end > 0 { entry.len } else { 0 }).collect();
        let rows = self.templates.rows_by_column(&room, ends.iter().copied().max().unwrap_or(0) as usize);
        let parts = self.head.parts[self.head.groups.part_count.min(self.head.parts.len())..].iter();
        let batches: Vec<_> = parts.map(|part| part.bytes.as_deref().unwrap_or_default()).zip(sizes).collect();
        let decode = if self.head.mixes { decode::<Mixing<_>> } else { decode::<Adaptive<_>> };
        decode(&mut self.table, &self.entries, &batches, rows, &ends).ok_or(Unread::Malformed)?;
        self.reached.iter_mut().zip(ends).for_each(|(reached, end)| *reached = end.max(*reached));
        Ok(())
    }
}

/// Decodes each column at its `rows` before its end. `batches` has the bytes and the size of each.
fn decode<'a, C: Coder<Range = Decoder<'a>>>(
    table: &mut Table,
    entries: &[Entry],
    batches: &[(&'a [u8], usize)],
    rows: Vec<Vec<u32>>,
    ends: &[u32],
) -> Option<()> {
    let mut shared = None;
    for (column, (entry, mut rows)) in entries.iter().zip(rows).enumerate().filter(|&(column, _)| ends[column] > 0) {
        let ((mut bytes, size), mut alone) = (batches[entry.batch], None);
        let open = if entry.is_alone { &mut alone } else { &mut shared };
        if open.as_ref().is_none_or(|(batch, _)| *batch != entry.batch) {
            *open = Some((entry.batch, Streams::<C>::for_reading(size, &mut bytes)?));
        }
        rows.truncate(rows.partition_point(|&row| row < ends[column]));
        table.code_column(&mut open.as_mut()?.1, (column, entry), rows, &[])?;
    }
    Some(())
}
