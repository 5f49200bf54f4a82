//! Which of a source's objects a job wants.

use regex::bytes::RegexSet;

use crate::{ConfigError, Key, Location, Reach, Selection, StoreRef};

pub struct Filter {
    sources: Vec<Location>,
    reach: Reach,
    include: RegexSet,
    exclude: RegexSet,
}

impl Filter {
    pub fn new(selection: &Selection) -> Result<Self, ConfigError> {
        let compile = |patterns| RegexSet::new(patterns).map_err(|error| ConfigError::Filter(error.to_string()));
        let (include, exclude) = (compile(&selection.include)?, compile(&selection.exclude)?);
        Ok(Self { sources: selection.sources.clone(), reach: selection.reach, include, exclude })
    }

    /// Whether any of the selection's sources covers the object, and wants it.
    pub fn selects(&self, store: &StoreRef, key: &Key) -> bool {
        let reaches =
            |source: &Key| if self.reach == Reach::Covered { source.covers(key) } else { key.starts_with(source) };
        self.sources.iter().any(|source| source.store == *store && reaches(&source.key) && self.wants(&source.key, key))
    }

    /// Patterns see the key from `source` down, so that where the source lies cannot match.
    pub fn wants(&self, source: &Key, key: &Key) -> bool {
        !self.excludes(source, key) && (self.include.is_empty() || self.include.is_match(key.relative_to(source)))
    }

    pub fn excludes(&self, source: &Key, key: &Key) -> bool {
        self.exclude.is_match(key.relative_to(source))
    }
}
