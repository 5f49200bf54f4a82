//! A block as segments, which end at line feeds and at cuts, and the shapes that they share.

use std::ops::Range;

use hashbrown::HashMap;

use super::reader::Columns;
use crate::layout::{ColumnId, LINE_END, SiteId};

/// The place of a value in each segment of a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hole {
    pub column: ColumnId,
    /// Its row within the segment, or within the block if its value is fixed.
    row: u32,
    is_fixed: bool,
}

/// Some fixed text, and the value after it unless it ends its segment.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// Items with the same site have the same text and column.
    pub site: SiteId,
    pub text: &'a [u8],
    pub hole: Option<Hole>,
}

/// What segments have in common that differ only in their values.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The rows of the first.
    rows: Range<u32>,
    members: Range<usize>,
    /// Whether they start at the start of a line or a share, and whether they end at the end of one.
    pub starts_line: bool,
    pub ends_line: bool,
}

pub struct Segments {
    /// The first row of each, and then the count of rows.
    pub(super) starts: Vec<u32>,
    pub shape_of: Vec<u32>,
    pub shapes: Vec<Shape>,
    /// The segments, by shape.
    members: Vec<u32>,
    /// The first segment of each share.
    pub shares: Vec<u32>,
}

impl Segments {
    /// The segments that have `shape`, in order.
    pub fn members(&self, shape: &Shape) -> &[u32] {
        &self.members[shape.members.clone()]
    }

    pub fn shape(&self, segment: u32) -> &Shape {
        &self.shapes[self.shape_of[segment as usize] as usize]
    }

    /// The row before which the column of `hole` must be [loaded](Columns::load) for `segments`, which rise.
    pub fn reach(&self, hole: Hole, segments: &[u32]) -> (ColumnId, u32) {
        (
            hole.column,
            1 + hole.row + segments.last().filter(|_| !hole.is_fixed).map_or(0, |&last| self.starts[last as usize]),
        )
    }
}

impl Columns<'_> {
    pub fn segments(&self) -> Segments {
        let (rows, layout) = (&self.templates.rows, &self.head.layout);
        // By template: nothing if a value ends it, or else whether a line feed does.
        let ending = |template| {
            let last = self.templates.slots(template).last().filter(|slot| slot.column == LINE_END)?;
            Some(!layout.is_cut(layout.sites[last.site as usize].piece))
        };
        let endings: Vec<_> = (0..self.templates.count()).map(ending).collect();
        let mut all = Segments {
            starts: vec![0],
            shape_of: Vec::new(),
            shapes: Vec::new(),
            members: Vec::new(),
            shares: Vec::new(),
        };
        let (mut of_line, mut others) =
            (vec![u32::MAX; endings.len()], HashMap::<_, _, foldhash::fast::RandomState>::default());
        let mut start = 0;
        for len in self.head.directory.shares.iter().map(|&len| len as usize).chain([rows.len()]) {
            all.shares.push(all.shape_of.len() as u32);
            let (share_end, mut starts_line) = (rows.len().min(start + len), true);
            let share = start..share_end;
            for row in share {
                let ending = endings[rows[row] as usize];
                let Some(ends_line) = (row + 1 == share_end).then_some(true).or(ending) else { continue };
                let shape = match starts_line && ending == Some(true) && start == row {
                    true => &mut of_line[rows[row] as usize],
                    false => others.entry((&rows[start..=row], starts_line, ends_line)).or_insert(u32::MAX),
                };
                if *shape == u32::MAX {
                    *shape = all.shapes.len() as u32;
                    all.shapes.push(Shape {
                        rows: start as u32..row as u32 + 1,
                        members: 0..0,
                        starts_line,
                        ends_line,
                    });
                }
                all.shapes[*shape as usize].members.end += 1;
                all.shape_of.push(*shape);
                all.starts.push(row as u32 + 1);
                (start, starts_line) = (row + 1, ends_line);
            }
        }
        let mut next = 0;
        for shape in &mut all.shapes {
            (shape.members, next) = (next..next, next + shape.members.end);
        }
        all.members = vec![0; next];
        for (segment, &shape) in (0..).zip(&all.shape_of) {
            let members = &mut all.shapes[shape as usize].members;
            all.members[members.end] = segment;
            members.end += 1;
        }
        all
    }

    /// The fixed text of the items with this `site`.
    #[inline]
    pub fn text(&self, site: SiteId) -> &[u8] {
        self.head.layout.sites[site as usize].text.of(self.head.layout.text())
    }

    #[inline]
    pub fn items(&self, shape: &Shape) -> impl Iterator<Item = Item<'_>> {
        let first = shape.rows.start;
        shape.rows.clone().flat_map(move |row| {
            let template = self.templates.rows[row as usize] as usize;
            self.templates.slots(template).iter().map(move |slot| {
                let row = if slot.is_fixed { self.templates.first_row(template) } else { row - first };
                Item {
                    site: slot.site,
                    text: self.text(slot.site),
                    hole: (slot.column != LINE_END).then_some(Hole {
                        column: slot.column,
                        row,
                        is_fixed: slot.is_fixed,
                    }),
                }
            })
        })
    }

    /// The id of the value in `hole`, for each of `members`, which rise. Equal ids in a column are equal values.
    pub fn ids(&self, segments: &Segments, hole: Hole, members: &[u32]) -> Vec<u32> {
        let (column, mut at) = (&self.table.columns[hole.column as usize], 0);
        if hole.is_fixed {
            return vec![column.id_at(hole.row, &mut at); members.len()];
        }
        members.iter().map(|&member| column.id_at(segments.starts[member as usize] + hole.row, &mut at)).collect()
    }

    /// No id of `column` so far is as high.
    pub fn id_count(&self, column: ColumnId) -> usize {
        self.table.columns[column as usize].values.len()
    }
}
