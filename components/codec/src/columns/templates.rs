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
        for &template in &rows {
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
                templates.push(Template { slots: start..slots.len(), uses: 0 });
            }
            let template = templates.get_mut(template as usize)?;
            template.uses += 1;
            previous = slots[template.slots.clone()].last()?.site;
        }
        Some(Self { slots, templates, rows })
    }

    pub fn slots(&self, template: usize) -> &[Slot] {
        &self.slots[self.templates[template].slots.clone()]
    }

    pub fn item_count(&self) -> usize {
        self.templates.iter().map(|template| template.slots.len() * template.uses as usize).sum()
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

    /// For each of so many `columns`, the rows that it has a value for.
    #[inline(never)]
    pub fn rows_by_column(&self, columns: usize) -> Vec<Vec<u32>> {
        let (mut lens, mut varying, mut ends) = (vec![0; columns], Vec::new(), vec![0]);
        let valued =
            |template: &Template| self.slots[template.slots.clone()].iter().filter(|slot| slot.column != LINE_END);
        for template in &self.templates {
            valued(template)
                .for_each(|slot| lens[slot.column as usize] += if slot.is_fixed { 1 } else { template.uses as usize });
            varying.extend(valued(template).filter(|slot| !slot.is_fixed).map(|slot| slot.column));
            ends.push(varying.len());
        }
        let (mut rows, mut unused) = (lens.into_iter().map(Vec::with_capacity).collect::<Vec<_>>(), 0);
        for (template, row) in self.rows.iter().map(|&template| template as usize).zip(0..) {
            if template == unused {
                valued(&self.templates[template]).for_each(|slot| rows[slot.column as usize].push(row));
                unused += 1;
            } else {
                varying[ends[template]..ends[template + 1]].iter().for_each(|&column| rows[column as usize].push(row));
            }
        }
        rows
    }
}
