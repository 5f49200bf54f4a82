//! Cuts items into rows, finds the rows' templates, and sorts their values into columns.

use std::ops::Range;

use hashbrown::HashTable;

use crate::layout::{ColumnId, Item, LINE_END, Layout, SiteId};
use crate::value::Value;

/// Among the templates' pieces, this ends a row that does not end a line. A piece is its number plus one.
pub const ROW_END: u32 = 0;
/// The line feed is there from the start.
pub const FIRST_NEW_PIECE: u32 = 2;
/// A template with so many rows may have fixed values, which only its first row has in the columns.
pub const FIXING_ROWS: u32 = 64;

/// A value and its row, packed as an item is with its site.
#[derive(Clone, Copy)]
pub struct Cell(Item);

impl Cell {
    const MAX_ROWS: usize = 1 << 23;

    #[inline(always)]
    fn new(row: u32, value: Value) -> Self {
        Self(Item::new(row, value))
    }

    /// For a sequence of plain numbers.
    fn of(number: u32) -> Self {
        Self::new(0, Value::word(number))
    }

    #[inline(always)]
    pub fn row(self) -> u32 {
        self.0.site()
    }

    #[inline(always)]
    pub fn value(self) -> Value {
        self.0.value()
    }
}

/// A block's values, by column.
#[derive(Default)]
pub struct Rows {
    /// The columns of each template, in order of first use.
    pub templates: Vec<Vec<ColumnId>>,
    /// Their pieces, one template after another.
    pub pieces: Vec<Cell>,
    /// For each slot that may be fixed: its site, and 1 if it is.
    pub fixable_sites: Vec<SiteId>,
    pub fixing: Vec<Cell>,
    /// Column 0 has each row's template.
    pub columns: Vec<Vec<Cell>>,
    /// How many rows each share has, but for the last.
    pub shares: Vec<u32>,
}

struct Template {
    /// The items of its first row.
    first: Range<usize>,
    /// Where its slots start, among those of all templates.
    first_slot: usize,
    uses: u32,
    /// The template that followed it last.
    next: u32,
}

struct Cutter<'a> {
    items: &'a [Item],
    /// By site.
    columns: Vec<ColumnId>,
    templates: Vec<Template>,
    /// By a hash of their sites.
    known: HashTable<(u64, u32)>,
    /// By slot: whether it has had two values.
    varies: Vec<bool>,
    /// By column: the start of the last row that was cut with it.
    seen_from: Vec<u32>,
    /// The template of each row.
    rows: Vec<u32>,
}

impl Cutter<'_> {
    #[inline(always)]
    fn column_of(&self, item: &Item) -> ColumnId {
        self.columns[item.site() as usize]
    }

    /// Adds the row at `start`, and gives its end.
    #[inline(always)]
    fn add_row(&mut self, start: usize) -> usize {
        let previous = self.rows.last().map(|&template| template as usize);
        let guess = previous.map(|previous| self.templates[previous].next);
        let template = guess.filter(|&guess| self.ends_alike(guess, start) && self.take(guess, start));
        let template = template.unwrap_or_else(|| self.find_template(start));
        if let Some(previous) = previous {
            self.templates[previous].next = template;
        }
        self.rows.push(template);
        start + self.templates[template as usize].first.len()
    }

    /// Whether a row of `template` at `start` would end as its first row does.
    #[inline(always)]
    fn ends_alike(&self, template: u32, start: usize) -> bool {
        let first = &self.templates[template as usize].first;
        let last_and_next = |end: usize| self.items[end - 1..].first_chunk::<2>();
        start + first.len() < self.items.len()
            && last_and_next(first.end).zip(last_and_next(start + first.len())).is_some_and(|(first, row)| {
                first[0].site() == row[0].site()
                    && (self.column_of(&row[0]) == LINE_END || first[1].site() == row[1].site())
            })
    }

    /// Counts the items at `start` as a row of `template`, if they have its sites.
    #[inline(always)]
    fn take(&mut self, template: u32, start: usize) -> bool {
        let Template { first, first_slot, uses, .. } = &mut self.templates[template as usize];
        let pairs = || self.items[first.clone()].iter().zip(&self.items[start..]);
        if !pairs().all(|(first, item)| first.site() == item.site()) {
            return false;
        }
        for ((first, item), varies) in pairs().zip(&mut self.varies[*first_slot..]) {
            *varies |= first.value() != item.value();
        }
        *uses += 1;
        true
    }

    /// A row runs to the end of its line, or until a column would come twice, as in a list.
    fn find_template(&mut self, start: usize) -> u32 {
        let (mut len, mut hash) = (0, 0u64);
        for item in &self.items[start..] {
            let column = self.column_of(item);
            if std::mem::replace(&mut self.seen_from[column as usize], start as u32) == start as u32 {
                break;
            }
            (len, hash) = (len + 1, (hash ^ u64::from(item.site() + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            hash ^= hash >> 32;
            if column == LINE_END {
                break;
            }
        }
        let is_alike =
            |&(of, template): &(u64, u32)| of == hash && self.templates[template as usize].first.len() == len;
        if let Some(&(_, template)) = self.known.find(hash, is_alike)
            && self.take(template, start)
        {
            return template;
        }
        let template = self.templates.len() as u32;
        self.known.insert_unique(hash, (hash, template), |&(hash, _)| hash);
        self.templates.push(Template {
            first: start..start + len,
            first_slot: self.varies.len(),
            uses: 1,
            next: template,
        });
        self.varies.resize(self.varies.len() + len, false);
        template
    }

    /// The place and column of each value in a row of `template`.
    fn slots(&self, template: &Template) -> impl Iterator<Item = (usize, ColumnId)> {
        let columns = self.items[template.first.clone()].iter().map(|item| self.column_of(item));
        columns.enumerate().filter(|&(_, column)| column != LINE_END)
    }
}

impl Rows {
    /// `None` means that there are too many.
    #[inline(never)]
    pub fn new(layout: &Layout, items: &[Item], share_ends: &[usize]) -> Option<Self> {
        let mut cutter = Cutter {
            items,
            columns: layout.sites.iter().map(|site| site.column).collect(),
            templates: Vec::new(),
            known: HashTable::new(),
            varies: Vec::new(),
            seen_from: vec![u32::MAX; layout.column_count as usize],
            rows: Vec::new(),
        };
        let (mut start, mut shares) = (0, Vec::new());
        for &end in share_ends.iter().chain([&items.len()]) {
            let before = cutter.rows.len();
            while start < end {
                start = cutter.add_row(start);
            }
            shares.push((cutter.rows.len() - before) as u32);
        }
        shares.pop();
        (cutter.rows.len() < Cell::MAX_ROWS).then(|| Self { shares, ..Self::sort(layout, &cutter) })
    }

    fn sort(layout: &Layout, cutter: &Cutter<'_>) -> Self {
        let (mut rows, mut lens) = (Self::default(), vec![0; layout.column_count as usize]);
        let (mut varying, mut ends) = (Vec::new(), vec![0]);
        for template in &cutter.templates {
            let first = &cutter.items[template.first.clone()];
            rows.pieces.extend(first.iter().map(|item| Cell::of(layout.sites[item.site() as usize].piece + 1)));
            rows.pieces
                .extend(first.last().filter(|last| cutter.column_of(last) != LINE_END).map(|_| Cell::of(ROW_END)));
            rows.templates.push(cutter.slots(template).map(|(_, column)| column).collect());
            for (slot, column) in cutter.slots(template) {
                let is_fixed = template.uses >= FIXING_ROWS && !cutter.varies[template.first_slot + slot];
                if template.uses >= FIXING_ROWS {
                    rows.fixable_sites.push(first[slot].site());
                    rows.fixing.push(Cell::of(is_fixed.into()));
                }
                lens[column as usize] += if is_fixed { 1 } else { template.uses as usize };
                varying.extend((!is_fixed).then_some((slot, column)));
            }
            ends.push(varying.len());
        }
        rows.columns = lens.into_iter().map(Vec::with_capacity).collect();
        rows.columns[0].extend(cutter.rows.iter().copied().map(Cell::of));
        let mut start = 0;
        for (index, row) in cutter.rows.iter().map(|&template| template as usize).zip(0..) {
            let template = &cutter.templates[index];
            let mut add = |(slot, column): (usize, ColumnId)| {
                rows.columns[column as usize].push(Cell::new(row, cutter.items[start + slot].value()));
            };
            if template.first.start == start {
                cutter.slots(template).for_each(add);
            } else {
                varying[ends[index]..ends[index + 1]].iter().for_each(|&slot| add(slot));
            }
            start += template.first.len();
        }
        rows
    }
}
