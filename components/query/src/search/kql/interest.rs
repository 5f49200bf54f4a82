//! Which members of a JSON record a search can tell apart.

use logbale_records::json;

use super::evaluate::Progress;
use super::{Expression, FieldPath, Kql, Number, Step, Test};

pub struct Interest<'a> {
    /// Each path that is read, with its test unless its very values are needed.
    paths: Vec<(&'a FieldPath, Option<&'a Test>)>,
    /// Whether a key with a digit in it can be on any of the paths.
    pub may_want_digits: bool,
    has_patterns: bool,
}

/// The paths that the keys so far may be on, and how far along.
pub struct Trail(Vec<(usize, Progress)>);

impl Trail {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Expression {
    /// Each path that it reads, with its test.
    pub(super) fn leaves(&self) -> Vec<(&FieldPath, &Test)> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(inner) => inner.leaves(),
            // Any record is a value at any depth.
            Self::Field(path, Test::Exists) if !path.names_a_key() => Vec::new(),
            Self::Field(path, test) => vec![(path, test)],
            Self::Within(path, inner) => [vec![(path, &Test::Exists)], inner.leaves()].concat(),
        }
    }
}

impl Kql {
    /// What it reads, with the values at `more` paths.
    pub(in crate::search) fn interest<'a>(
        &'a self,
        more: impl Iterator<Item = &'a FieldPath>,
        has_patterns: bool,
    ) -> Interest<'a> {
        let tested = self.root.leaves().into_iter().map(|(path, test)| (path, Some(test)));
        let paths: Vec<_> = tested.chain(more.map(|path| (path, None))).collect();
        let may_fit_digit = |step: &Step| match step {
            Step::Key(glob) => glob.exact().is_none_or(|key| key.bytes().any(|byte| byte.is_ascii_digit())),
            Step::AnyDepth => false,
        };
        Interest { may_want_digits: paths.iter().flat_map(|(path, _)| &path.0).any(may_fit_digit), paths, has_patterns }
    }
}

impl Interest<'_> {
    pub fn start(&self) -> Trail {
        Trail(self.paths.iter().map(|(path, _)| path.start()).enumerate().collect())
    }

    #[inline]
    pub fn enter(&self, trail: &Trail, key: &[u8]) -> Trail {
        let next = trail.0.iter().map(|&(index, progress)| (index, self.paths[index].0.enter(progress, key)));
        Trail(next.filter(|(_, progress)| progress.is_alive()).collect())
    }

    /// The tests of the paths that end here.
    fn tests(&self, trail: &Trail) -> impl Iterator<Item = Option<&Test>> {
        let paths = trail.0.iter().map(|&(index, progress)| (self.paths[index], progress));
        paths.filter(|((path, _), progress)| path.is_reached_by_text(*progress)).map(|((_, test), _)| test)
    }

    /// Whether it reads a string, number or word here.
    pub fn reads(&self, trail: &Trail) -> bool {
        self.tests(trail).next().is_some()
    }

    /// Whether it may read the fields of a line that the record's own member `key` carries. `trail` has entered that.
    pub fn reads_carried(&self, trail: &Trail, key: &[u8]) -> bool {
        let goes_on = |&(index, progress): &(usize, Progress)| self.paths[index].0.goes_on(progress);
        json::may_carry(key) && (self.has_patterns || trail.0.iter().any(goes_on))
    }

    /// A value that passes the same tests as any here does, if there is one. `bounds` are the least and the greatest.
    pub fn stand_in(&self, trail: &Trail, bounds: impl FnOnce() -> Option<[Vec<u8>; 2]>) -> Option<Vec<u8>> {
        let mut tests = self.tests(trail).filter(|test| !matches!(test, Some(Test::Exists))).peekable();
        if tests.peek().is_none() {
            return Some(b"0".to_vec());
        }
        let [least, greatest] = bounds()?;
        let range = Number::parse(&least)?.to_float()..=Number::parse(&greatest)?.to_float();
        let is_settled = |test: Option<&Test>| matches!(test, Some(Test::Equals(_, Some(number)) | Test::Compares(number, _)) if !range.contains(&number.to_float()));
        tests.all(is_settled).then_some(least)
    }
}
