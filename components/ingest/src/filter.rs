//! Which of a source's objects a job wants.

use logbale_task_io::{Key, Selection};
use regex::bytes::RegexSet;

use crate::Result;

pub struct Filter {
    include: RegexSet,
    exclude: RegexSet,
}

impl Filter {
    pub fn new(selection: &Selection) -> Result<Self> {
        Ok(Self { include: RegexSet::new(&selection.include)?, exclude: RegexSet::new(&selection.exclude)? })
    }

    /// Patterns see the key from `source` down, so that where the source lies cannot match.
    pub fn wants(&self, source: &Key, key: &Key) -> bool {
        !self.excludes(source, key) && (self.include.is_empty() || self.include.is_match(key.relative_to(source)))
    }

    pub fn excludes(&self, source: &Key, key: &Key) -> bool {
        self.exclude.is_match(key.relative_to(source))
    }
}
