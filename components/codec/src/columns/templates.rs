//! The decoder's templates, and the rows that they give each column.

use std::ops::Range;

use super::rows::{FIXING_ROWS, ROW_END};
use super::table::Column;
use crate::layout::{ColumnId, LINE_END, Layout, MAX_SITES, START, SiteId};

#[derive(Clone, Copy)]
pub struct Slot {
    pub site: SiteId,
    pub column: ColumnId,
    pub is_fixed: bool,
}

struct Template {
    slots: Range<usize>,
    uses: u32,
    first_row: u32,
}

pub struct Templates {
    slots: Vec<Slot>,
    templates: Vec<Template>,
    /// The template of each row.
    pub rows: Vec<u32>,
}

impl Templates {
    /// Reads each template from `pieces` at its first use in `rows`, which gives `layout` its sites and columns.
    pub fn new(layout: &mut Layout, pieces: &Column, rows: &Column) -> Option<Self> {
        let (mut pieces, mut previous) = (pieces.numbers(), START);
        let (mut slots, mut templates) = (Vec::<Slot>::new(), Vec::new());
        let rows: Vec<_> = rows.numbers().collect();
        for (&template, first_row) in rows.iter().zip(0..) {
            if template as usize == templates.len() {
                let start = slots.len();
                while let piece = pieces.next()?
                    && piece != ROW_END
                {
                    if piece as usize > layout.piece_count() || layout.sites.len() > MAX_SITES {
                        return None;
                    }
                    previous = layout.site_after(previous, piece - 1);
                    let column = layout.sites[previous as usize].column;
                    slots.push(Slot { site: previous, column, is_fixed: false });
                    if column == LINE_END {
                        break;
                    }
                }
                templates.push(Template { slots: start..slots.len(), uses: 0, first_row });
            }
            let template = templates.get_mut(template as usize)?;
            template.uses += 1;
            previous = slots[template.slots.clone()].last()?.site;
        }
        Some(Self { slots, templates, rows })
    }

    #[inline]
    pub fn slots(&self, template: usize) -> &[Slot] {
        &self.slots[self.templates[template].slots.clone()]
    }

    pub fn count(&self) -> usize {
        self.templates.len()
    }

    #[inline]
    pub fn first_row(&self, template: usize) -> u32 {
        self.templates[template].first_row
    }

    /// The sum of `size` over the slots of all rows.
    pub fn sum(&self, size: impl Fn(&Slot) -> usize) -> usize {
        let of_one = |template: &Template| self.slots[template.slots.clone()].iter().map(&size).sum::<usize>();
        self.templates
            .iter()
            .map(|template| of_one(template).saturating_mul(template.uses as usize))
            .fold(0, usize::saturating_add)
    }

    fn fixable(&self) -> impl Iterator<Item = usize> {
        let common = self.templates.iter().filter(|template| template.uses >= FIXING_ROWS);
        common.flat_map(|template| template.slots.clone()).filter(|&slot| self.slots[slot].column != LINE_END)
    }

    /// The sites of the slots that may have fixed values.
    pub fn fixable_sites(&self) -> Vec<SiteId> {
        self.fixable().map(|slot| self.slots[slot].site).collect()
    }

    pub fn fix(&mut self, flags: &Column) {
        for (slot, flag) in self.fixable().collect::<Vec<_>>().into_iter().zip(flags.numbers()) {
            self.slots[slot].is_fixed = flag == 1;
        }
    }

    /// How many values each of so many `columns` has.
    pub fn lens(&self, columns: usize) -> Vec<usize> {
        let mut lens = vec![0; columns];
        for template in &self.templates {
            for slot in &self.slots[template.slots.clone()] {
                lens[slot.column as usize] += if slot.is_fixed { 1 } else { template.uses as usize };
            }
        }
        lens
    }

    /// For each column, the rows before `end` that it has a value for. `room` is its length, or 0 if it is not wanted.
    #[inline(never)]
    pub fn rows_by_column(&self, room: &[usize], end: usize) -> Vec<Vec<u32>> {
        let mut rows: Vec<_> = room.iter().map(|&len| Vec::with_capacity(len)).collect();
        let (mut varying, mut ends) = (Vec::new(), vec![0]);
        for (template, row) in self.rows[..end].iter().map(|&template| template as usize).zip(0..) {
            if template + 1 == ends.len() {
                for slot in self.slots(template).iter().filter(|slot| room[slot.column as usize] > 0) {
                    rows[slot.column as usize].push(row);
                    varying.extend((!slot.is_fixed).then_some(slot.column));
                }
                ends.push(varying.len());
            } else {
                varying[ends[template]..ends[template + 1]].iter().for_each(|&column| rows[column as usize].push(row));
            }
        }
        rows
    }
}
