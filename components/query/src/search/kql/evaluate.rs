//! Tests a record against a query, on its text.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::ops::ControlFlow::{Break, Continue};

use logbale_records::{Doubt, Field, Record, SEVERITIES, TEXT_KEY, json};

use super::{Comparand, Expression, FieldPath, Number, Step, Test};
use crate::search::{Window, format};

/// Each level of a record costs a pass over what is inside it, so deeper ones are not entered.
const MAX_DEPTH: u32 = 256;

/// A record that is being tested.
pub struct Subject<'a> {
    pub record: &'a Record<'a>,
    /// For its zone.
    window: &'a Window,
    pub too_deep: Cell<bool>,
    /// Why a time that was compared is unknown. Such a time passes, as it does a window.
    pub doubt: Cell<Option<Doubt>>,
    /// Under `NOT`, such a time fails, so that the record is given all the same.
    is_negated: Cell<bool>,
    has_met_array: Cell<bool>,
    /// Whether a path that leads to an array stops there, and does not go on to its elements.
    stops_at_arrays: Cell<bool>,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    /// A JSON string.
    String(&'a [u8]),
    /// A field of text, which has no type.
    Text(&'a [u8]),
    /// A number, `true`, `false` or `null`.
    Word(&'a [u8]),
    Container(&'a [u8]),
    Severity(u8),
}

impl<'a> Value<'a> {
    fn text(self) -> Option<&'a [u8]> {
        match self {
            Self::String(text) | Self::Text(text) | Self::Word(text) => Some(text),
            Self::Severity(level) => Some(SEVERITIES[usize::from(level)][0].as_bytes()),
            Self::Container(_) => None,
        }
    }

    fn number(self) -> Option<Number> {
        if let Self::Severity(level) = self { Some(Number::Whole(level.into())) } else { Number::parse(self.text()?) }
    }

    /// It may have a port.
    fn address(self) -> Option<IpAddr> {
        let text = str::from_utf8(self.text().filter(|text| text.len() <= 64)?).ok()?;
        Some(text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip())).ok()?.to_canonical())
    }
}

type Accept<'a> = &'a mut dyn FnMut(Value<'_>) -> bool;

/// An object inside the record, and how many steps of a path lead to it.
type Inside<'a> = Option<(&'a [u8], usize)>;

/// Bit `n` is set if the keys so far can have matched a path's first `n` steps.
#[derive(Clone, Copy)]
pub struct Progress(u64);

impl Progress {
    pub fn is_alive(self) -> bool {
        self.0 != 0
    }
}

impl FieldPath {
    pub(super) fn start(&self) -> Progress {
        self.skip_wildcards(Progress(1))
    }

    /// Whether more keys can follow.
    pub(super) fn goes_on(&self, progress: Progress) -> bool {
        progress.0 != 1 << self.0.len()
    }

    fn skip_wildcards(&self, Progress(mut set): Progress) -> Progress {
        for (index, step) in self.0.iter().enumerate() {
            set |= (set & u64::from(matches!(step, Step::AnyDepth)) << index) << 1;
        }
        Progress(set)
    }

    /// A key with points in it counts as nested keys.
    pub(super) fn enter(&self, mut progress: Progress, key: &[u8]) -> Progress {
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

    /// Kibana's `level.keyword` is the text of `level`.
    pub(super) fn is_reached_by_text(&self, progress: Progress) -> bool {
        let has_keyword = matches!(&self.0[..], [_, .., Step::Key(last)] if last.exact() == Some("keyword"));
        self.is_reached(progress) || (has_keyword && progress.0 >> (self.0.len() - 1) & 1 == 1)
    }

    pub(super) fn may_be_severity(&self) -> bool {
        self.names_a_key() && self.is_reached_by_text(self.enter(self.start(), b"severity"))
    }
}

impl<'a> Subject<'a> {
    pub fn new(record: &'a Record<'a>, window: &'a Window) -> Self {
        Self {
            record,
            window,
            too_deep: Cell::new(false),
            doubt: Cell::new(None),
            is_negated: Cell::new(false),
            has_met_array: Cell::new(false),
            stops_at_arrays: Cell::new(false),
        }
    }

    pub(super) fn satisfies(&self, expression: &Expression, inside: Inside<'_>) -> bool {
        match expression {
            Expression::All(parts) => parts.iter().all(|part| self.satisfies(part, inside)),
            Expression::Any(parts) => parts.iter().any(|part| self.satisfies(part, inside)),
            Expression::Not(inner) => {
                self.is_negated.update(|is_negated| !is_negated);
                let holds = self.satisfies(inner, inside);
                self.is_negated.update(|is_negated| !is_negated);
                !holds
            }
            Expression::Field(path, test) => self.any_at(path, inside, &mut |value| self.passes(value, test)),
            Expression::Within(path, inner) => {
                let mut objects = Vec::new();
                self.has_met_array.set(false);
                self.any_at(path, inside, &mut |value| {
                    objects.extend(if let Value::Container(object @ [b'{', ..]) = value {
                        Some(object.to_vec())
                    } else {
                        None
                    });
                    false
                });
                // With no array, the keys may as well have the path in their names.
                if !self.has_met_array.get() {
                    return self.satisfies(inner, inside);
                }
                objects.iter().any(|object| self.satisfies(inner, Some((object, path.0.len()))))
            }
        }
    }

    fn passes(&self, value: Value<'_>, test: &Test) -> bool {
        let order = |bound: Number| value.number()?.compare(bound);
        let is = |number: &Option<Number>| number.and_then(order).is_some_and(|order| order.is_eq());
        match (test, value) {
            (Test::Exists, _) => true,
            (_, Value::Container(_)) => false,
            (Test::Equals(glob, _), Value::String(text)) => glob.fits(text),
            (Test::Equals(glob, number), Value::Word(text)) => glob.fits(text) || is(number),
            (Test::Equals(glob, number), Value::Text(text)) => {
                glob.fits(text) || (is(number) && json::is_number(text) && json::is_number(glob.text()))
            }
            (Test::Equals(glob, number), Value::Severity(level)) => {
                SEVERITIES[usize::from(level)].iter().any(|name| glob.fits(name.as_bytes())) || is(number)
            }
            (Test::InRange(glob, range), _) => {
                value.text().is_some_and(|text| glob.fits(text))
                    || value.address().is_some_and(|address| range.contains(&address))
            }
            (Test::Compares(bound, orders), _) => order(*bound).is_some_and(|order| orders.contains(&order)),
            (Test::ComparesTime(bound, orders), _) => {
                let time =
                    value.text().and_then(|text| self.record.time_in(text)).map(|stamp| self.window.time_of(stamp));
                self.doubt.set(self.doubt.get().or(time.and_then(Result::err)));
                time.is_some_and(|time| {
                    time.map_or(!self.is_negated.get(), |time| orders.contains(&time.cmp(&self.window.in_utc(*bound))))
                })
            }
        }
    }

    /// Whether it has a value at `path`, of the kind that a comparison needs.
    pub(in crate::search) fn has(&self, path: &FieldPath, comparand: Option<Comparand>) -> bool {
        self.any_at(path, None, &mut |value| match comparand {
            None => true,
            Some(Comparand::Number) => value.number().is_some(),
            Some(Comparand::Time) => value.text().is_some_and(|text| self.record.time_in(text).is_some()),
        })
    }

    /// Whether a value at `path` has `part` in it, in any letter case.
    pub(in crate::search) fn has_part(&self, path: &FieldPath, part: &str) -> bool {
        self.any_at(path, None, &mut |value| {
            value.text().is_some_and(|text| memchr::memmem::find(&text.to_ascii_lowercase(), part.as_bytes()).is_some())
        })
    }

    /// Each value at `path`, as JSON. It is a number if it is a field of text that spells one.
    pub(in crate::search) fn json_at(&self, path: &FieldPath) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        self.stops_at_arrays.set(true);
        self.any_at(path, None, &mut |value| {
            values.push(match value {
                Value::Container(json) | Value::Word(json) => format::valid_json(json),
                Value::Text(text) if json::is_number(text) => text.to_vec(),
                _ => format::json_string(value.text().unwrap_or_default()),
            });
            false
        });
        self.stops_at_arrays.set(false);
        values
    }

    pub(in crate::search) fn numbers(&self, path: &FieldPath) -> Vec<Number> {
        let mut numbers = Vec::new();
        self.any_at(path, None, &mut |value| {
            numbers.extend(value.number());
            false
        });
        numbers
    }

    /// The distinct values at `path`. Strings are unescaped, and other values are as they are spelled.
    pub fn values(&self, path: &FieldPath) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        self.any_at(path, None, &mut |value| {
            values.extend(value.text().map(<[u8]>::to_vec));
            false
        });
        values.sort_unstable();
        values.dedup();
        values
    }

    /// Shows `accept` the values at `path` until it takes one.
    fn any_at(&self, path: &FieldPath, inside: Inside<'_>, accept: Accept<'_>) -> bool {
        let start = path.skip_wildcards(Progress(1 << inside.map_or(0, |(_, steps)| steps)));
        if let Some((object, _)) = inside {
            return self.any_in(object, path, start, 0, accept);
        }
        let is_accepted = match self.record {
            Record { is_json: true, text, .. } => path.is_reached(start) && accept(Value::Container(text)),
            Record { text, .. } => path.is_reached_by_text(path.enter(start, TEXT_KEY)) && accept(Value::String(text)),
        };
        let mut visit = |key: &[u8], field: Field<'_>| {
            let progress = path.enter(start, key);
            let is_accepted = progress.0 != 0
                && match field {
                    Field::Text(text) => path.is_reached_by_text(progress) && accept(Value::Text(text)),
                    Field::Severity(level) => path.may_be_severity() && accept(Value::Severity(level)),
                    Field::Json(value) => {
                        let goes_on = path.goes_on(progress);
                        self.any_in(value, path, progress, 1, accept)
                            || (goes_on && self.any_carried((key, value), path, progress, accept))
                    }
                };
            if is_accepted { Break(()) } else { Continue(()) }
        };
        is_accepted || self.record.fields(&mut visit).is_break()
    }

    /// Looks in what a program logged, if a `member` of the record carries that as a string.
    fn any_carried(
        &self,
        (key, value): (&[u8], &[u8]),
        path: &FieldPath,
        progress: Progress,
        accept: Accept<'_>,
    ) -> bool {
        if let Some(object) = json::carried_object(key, value) {
            return self.any_member(&object, path, progress, 1, accept);
        }
        let mut visit = |key: &[u8], field: Field<'_>| match (path.enter(progress, key), field) {
            (progress, Field::Text(text)) if path.is_reached_by_text(progress) && accept(Value::Text(text)) => {
                Break(())
            }
            (progress, Field::Json(value)) if self.any_in(value, path, progress, 1, accept) => Break(()),
            _ => Continue(()),
        };
        // A bare value is matched against the whole line.
        path.names_a_key() && self.record.carried_fields(key, value, &mut visit).is_break()
    }

    fn any_member(&self, object: &[u8], path: &FieldPath, progress: Progress, depth: u32, accept: Accept<'_>) -> bool {
        json::members(object).any(|(key, member)| {
            let progress = path.enter(progress, &key);
            progress.0 != 0 && self.any_in(member, path, progress, depth + 1, accept)
        })
    }

    fn any_in(&self, value: &[u8], path: &FieldPath, progress: Progress, depth: u32, accept: Accept<'_>) -> bool {
        match value[0] {
            b'{' | b'[' if path.is_reached(progress) && accept(Value::Container(value)) => true,
            b'{' | b'[' if path.is_reached(progress) && self.stops_at_arrays.get() => false,
            b'{' | b'[' if depth == MAX_DEPTH => {
                self.too_deep.set(true);
                false
            }
            b'[' => {
                self.has_met_array.set(true);
                json::parts(value).any(|element| self.any_in(element, path, progress, depth + 1, accept))
            }
            b'{' => self.any_member(value, path, progress, depth, accept),
            _ => {
                path.is_reached_by_text(progress)
                    && accept(json::string(value).as_deref().map_or(Value::Word(value), Value::String))
            }
        }
    }
}
