//! The columns of an exported table: which keys they are, their types, and their names.

use std::borrow::Cow;
use std::collections::HashMap;

use logbale_records::json;
use logbale_task_io::Findings;

use crate::search::format;

// The types that a key has held, as bits. They are stored with its job.
const BOOLEAN: u8 = 1;
/// A whole number that a float holds exactly, and one that only 64 bits do.
const SMALL: u8 = 2;
const LARGE: u8 = 4;
const FLOAT: u8 = 8;
const TEXT: u8 = 16;
/// Deeper objects stay JSON.
const MAX_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    Integer,
    Float,
    /// A string's text, or the spelling of any other value.
    Text,
    /// Microseconds since 1970.
    Time,
}

impl Type {
    fn of(types: u8) -> Self {
        let is_among = |allowed: u8| types != 0 && types & !allowed == 0;
        [(BOOLEAN, Self::Boolean), (SMALL | LARGE, Self::Integer), (SMALL | FLOAT, Self::Float)]
            .into_iter()
            .find_map(|(allowed, kind)| is_among(allowed).then_some(kind))
            .unwrap_or(Self::Text)
    }
}

/// Whether the nearest float gives back every digit of `number`.
fn fits_a_float(number: &str) -> bool {
    let digits = |text: &str| {
        let digits: String =
            text.chars().take_while(|sign| !"eE".contains(*sign)).filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    let Ok(float) = number.parse::<f64>() else { return false };
    (number.len() <= f64::DIGITS as usize && float.is_normal()) || {
        let wanted = digits(number);
        let rounded = format!("{float:.*e}", wanted.len().clamp(1, 40) - 1);
        float.is_finite() && [rounded, format!("{float:e}")].iter().any(|spelled| digits(spelled) == wanted)
    }
}

fn type_bit(value: &[u8]) -> u8 {
    let text = || str::from_utf8(value).unwrap_or_default();
    let is_whole = || !value.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
    match value {
        b"null" => 0,
        b"true" | b"false" => BOOLEAN,
        [b'-' | b'0'..=b'9', ..] if is_whole() => text()
            .parse::<i64>()
            .map_or(TEXT, |whole| if whole.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS { SMALL } else { LARGE }),
        [b'-' | b'0'..=b'9', ..] if fits_a_float(text()) => FLOAT,
        _ => TEXT,
    }
}

/// Shows `visit` each value in `object` that is no object, after its keys with points between them.
fn flatten<'a>(object: &'a [u8], path: &mut Vec<u8>, depth: u32, visit: &mut impl FnMut(&[u8], &'a [u8])) {
    for (key, value) in json::members(object) {
        let len = path.len();
        path.extend(b".".iter().take(depth as usize).chain(&*key));
        if depth < MAX_DEPTH && json::members(value).next().is_some() {
            flatten(value, path, depth + 1, visit);
        } else {
            visit(path, value);
        }
        path.truncate(len);
    }
}

#[derive(Default)]
pub struct Columns {
    pub found: Findings,
    places: HashMap<Vec<u8>, usize, foldhash::fast::RandomState>,
    /// By column: the last record that had a value for it.
    filled: Vec<u64>,
    records: u64,
    /// Whether they are the fields that were asked for. Otherwise they are all, after the time and the object.
    is_named: bool,
}

impl Columns {
    pub fn new(found: Findings, is_named: bool) -> Self {
        let places = found.columns.iter().map(|(key, _)| key.clone().into_bytes()).zip(0..).collect();
        Self { filled: vec![0; found.columns.len()], found, places, records: 0, is_named }
    }

    fn each<'a>(&mut self, fields: &'a [u8], mut visit: impl FnMut(&mut Self, &[u8], &'a [u8])) {
        self.records += 1;
        flatten(fields, &mut Vec::new(), if self.is_named { MAX_DEPTH } else { 0 }, &mut |key, value| {
            visit(self, if self.is_named { &key[1..] } else { key }, value)
        });
    }

    /// The column of `key`, if it has one that the current record has not filled.
    fn claim(&mut self, key: &[u8]) -> Option<usize> {
        self.places
            .get(key)
            .copied()
            .filter(|&place| std::mem::replace(&mut self.filled[place], self.records) != self.records)
    }

    /// Widens the columns for a record with these `fields`.
    pub fn learn(&mut self, fields: &[u8]) {
        self.each(fields, |columns, key, value| {
            let count = columns.filled.len();
            if !columns.places.contains_key(key)
                && count < Findings::MAX_COLUMNS
                && let Ok(name) = str::from_utf8(key)
            {
                columns.places.insert(key.to_vec(), count);
                columns.found.columns.push((name.to_owned(), 0));
                columns.filled.push(0);
            }
            match columns.claim(key) {
                Some(place) => columns.found.columns[place].1 |= type_bit(value),
                None => columns.found.has_others = true,
            }
        });
    }

    /// Each one's name and type. `spell` makes a name of a key. No two differ only in letter case, as Athena demands.
    pub fn all(&self, spell: fn(&str) -> String) -> Vec<(String, Type)> {
        let own = [("_time", Type::Time), ("_object", Type::Text)].into_iter().filter(|_| !self.is_named);
        let found = self.found.columns.iter().map(|(key, types)| (key.as_str(), Type::of(*types)));
        let other = self.found.has_others.then_some(("_other", Type::Text));
        let (keys, types): (Vec<_>, Vec<_>) = other.into_iter().chain(own).chain(found).unzip();
        let mut all: Vec<_> = format::distinct_names(keys.into_iter().map(spell)).into_iter().zip(types).collect();
        // It came first only to keep its name.
        all.rotate_left(other.is_some().into());
        all
    }

    /// Shows `visit` the text of each value in `fields`, with its index among [`all`](Self::all) the columns.
    /// `None` means that one has no place.
    pub fn cells<'a>(&mut self, fields: &'a [u8], mut visit: impl FnMut(usize, Cow<'a, [u8]>)) -> Option<()> {
        let (first, mut others) = (if self.is_named { 0 } else { 2 }, Vec::new());
        self.each(fields, |columns, key, value| {
            let place = columns.claim(key);
            let fits = |&place: &usize| {
                let types = columns.found.columns[place].1;
                Type::of(types) == Type::Text || Type::of(types | type_bit(value)) == Type::of(types)
            };
            match place.filter(fits) {
                _ if value == b"null" => {}
                Some(place) => visit(first + place, format::cell(value)),
                None => others.push((key.to_vec(), value.to_vec())),
            }
        });
        if !others.is_empty() {
            visit(self.found.has_others.then_some(first + self.filled.len())?, format::object(others).into());
        }
        Some(())
    }
}

/// A name that SQL needs no quotes for.
pub fn sql_name(key: &str) -> String {
    let plain = key.chars().map(|sign| if sign.is_ascii_alphanumeric() { sign } else { '_' }).take(200);
    (!key.starts_with(|first: char| !first.is_ascii_digit())).then_some('_').into_iter().chain(plain).collect()
}
