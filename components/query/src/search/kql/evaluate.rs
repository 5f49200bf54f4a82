//! Tests a record against a query, on its text.

use std::borrow::Cow;
use std::cell::Cell;

use logbale_records::json;

use super::{Expression, FieldPath, Number, Step, Test};

/// Each level of a record costs a pass over what is inside it, so deeper ones are not entered.
const MAX_DEPTH: u32 = 256;
/// A line of text is a record with this one key.
const TEXT_KEY: &[u8] = b"message";

pub struct Record<'a> {
    pub text: &'a [u8],
    pub is_json: bool,
    pub too_deep: Cell<bool>,
}

enum Value<'a> {
    String(Cow<'a, [u8]>),
    /// A number, `true`, `false` or `null`.
    Word(&'a [u8]),
    Container,
}

/// Bit `n` is set if the keys so far can have matched a path's first `n` steps.
#[derive(Clone, Copy)]
struct Progress(u64);

impl FieldPath {
    fn skip_wildcards(&self, Progress(mut set): Progress) -> Progress {
        for (index, step) in self.0.iter().enumerate() {
            set |= (set & u64::from(matches!(step, Step::AnyDepth)) << index) << 1;
        }
        Progress(set)
    }

    /// A key with points in it counts as nested keys.
    fn enter(&self, mut progress: Progress, key: &[u8]) -> Progress {
        for name in key.split(|&byte| byte == b'.') {
            let open = self.0.iter().enumerate().filter(|(index, _)| progress.0 >> index & 1 == 1);
            let next = open.fold(0, |next, (index, step)| match step {
                Step::AnyDepth => next | 1 << index,
                Step::Key(glob) => next | u64::from(glob.fits(name)) << (index + 1),
            });
            if next == 0 {
                return Progress(0);
            }
            progress = self.skip_wildcards(Progress(next));
        }
        progress
    }

    fn is_reached(&self, progress: Progress) -> bool {
        progress.0 >> self.0.len() & 1 == 1
    }
}

impl Test {
    fn passes(&self, value: &Value<'_>) -> bool {
        let order = |word: &[u8], number: Number| Number::parse(word)?.compare(number);
        match (self, value) {
            (Self::Exists, _) => true,
            (Self::Equals(glob, _), Value::String(text)) => glob.fits(text),
            (Self::Equals(glob, number), Value::Word(word)) => {
                glob.fits(word) || number.and_then(|number| order(word, number)).is_some_and(|order| order.is_eq())
            }
            (Self::Compares(bound, orders), Value::Word(word)) => {
                order(word, *bound).is_some_and(|order| orders.contains(&order))
            }
            _ => false,
        }
    }
}

impl<'a> Record<'a> {
    pub fn new(text: &'a [u8], is_json: bool) -> Self {
        Self { text, is_json, too_deep: Cell::new(false) }
    }

    pub(super) fn satisfies(&self, expression: &Expression) -> bool {
        match expression {
            Expression::All(parts) => parts.iter().all(|part| self.satisfies(part)),
            Expression::Any(parts) => parts.iter().any(|part| self.satisfies(part)),
            Expression::Not(inner) => !self.satisfies(inner),
            Expression::Field(path, test) => self.any_at(path, &mut |value| test.passes(&value)),
        }
    }

    pub fn values(&self, path: &FieldPath) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        self.any_at(path, &mut |value| {
            match value {
                Value::String(text) => values.push(text.into_owned()),
                Value::Word(word) => values.push(word.to_vec()),
                Value::Container => {}
            }
            false
        });
        values.sort_unstable();
        values.dedup();
        values
    }

    /// Shows `accept` the values at `path` until it takes one.
    fn any_at(&self, path: &FieldPath, accept: &mut dyn FnMut(Value<'_>) -> bool) -> bool {
        let start = path.skip_wildcards(Progress(1));
        if self.is_json {
            self.any_in(self.text, path, start, 0, accept)
        } else {
            path.is_reached(path.enter(start, TEXT_KEY)) && accept(Value::String(self.text.into()))
        }
    }

    fn any_in(
        &self,
        value: &[u8],
        path: &FieldPath,
        progress: Progress,
        depth: u32,
        accept: &mut dyn FnMut(Value<'_>) -> bool,
    ) -> bool {
        let reached = path.is_reached(progress);
        match value[0] {
            b'{' | b'[' if reached && accept(Value::Container) => true,
            b'{' | b'[' if depth == MAX_DEPTH => {
                self.too_deep.set(true);
                false
            }
            b'[' => json::parts(value).any(|element| self.any_in(element, path, progress, depth + 1, accept)),
            b'{' => json::members(value).any(|(key, member)| {
                let progress = path.enter(progress, &key);
                progress.0 != 0 && self.any_in(member, path, progress, depth + 1, accept)
            }),
            _ => reached && accept(json::string(value).map_or(Value::Word(value), Value::String)),
        }
    }
}
