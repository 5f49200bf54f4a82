//! What a column holds, as far as a reader can know without decoding it.

use crate::token::is_word_byte;
use crate::value::{self, Value, WORD};

/// A column with fewer values is as quick to decode as to judge by its bounds.
pub const BOUNDED_LEN: usize = 256;

/// Kinds of value, as a set. The bits are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kinds(pub(crate) u8);

impl Kinds {
    /// A word with a digit in it, and otherwise only letters and `_-.+/`.
    pub const TOKEN: Self = Self(1);
    /// Any other word that has no quote, backslash or NUL.
    pub const PLAIN: Self = Self(2);
    pub const WILD: Self = Self(4);
    /// A decimal number, perhaps with a sign, a fraction or leading zeros.
    pub const DECIMAL: Self = Self(8);
    /// `0x` and hexadecimal digits.
    pub const HEX: Self = Self(16);
    pub const IPV4: Self = Self(32);
    /// `03:05:14`, or that after a date such as `2015-05-19`, perhaps with a fraction.
    pub const TIME: Self = Self(64);
    /// `19/May/2015:03:05:14`.
    pub const ACCESS_TIME: Self = Self(128);

    /// Whether it has any of `kinds`.
    #[inline]
    pub fn has(self, kinds: &[Self]) -> bool {
        kinds.iter().any(|kind| self.0 & kind.0 != 0)
    }

    pub(crate) fn of_word(word: &[u8]) -> Self {
        const DIGIT: u8 = Kinds::TOKEN.0;
        static CLASSES: [u8; 256] = {
            let (mut classes, mut byte) = ([0; 256], 0);
            while byte < 256 {
                classes[byte] = match byte as u8 {
                    0 | b'"' | b'\\' => Kinds::WILD.0,
                    b'0'..=b'9' => DIGIT,
                    b'.' | b'+' | b'/' => 0,
                    other if is_word_byte(other) => 0,
                    _ => Kinds::PLAIN.0,
                };
                byte += 1;
            }
            classes
        };
        match word.iter().fold(0, |classes, &byte| classes | CLASSES[usize::from(byte)]) {
            DIGIT => Self::TOKEN,
            classes if classes & Self::WILD.0 != 0 => Self::WILD,
            _ => Self::PLAIN,
        }
    }

    fn of_number(value: Value) -> Self {
        match value.form {
            ..value::HEX => Self::DECIMAL,
            value::HEX..value::IPV4 => Self::HEX,
            value::IPV4 => Self::IPV4,
            value::ACCESS_TIME => Self::ACCESS_TIME,
            _ => Self::TIME,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    pub kinds: Kinds,
    /// A bit for each part of the dictionary that it takes words from, beside those of its own group.
    pub(crate) borrowed: u32,
    /// The least and the greatest value of a long column of decimal numbers.
    pub(crate) bounds: Option<[Value; 2]>,
    /// No decimal number has more digits in a row.
    pub digits: u8,
}

impl Statistics {
    pub(crate) const MAX_DIGITS: u8 = 19;

    /// Those of a column of `len` values, which are all among `values`. `word` gives a word's kind, and its bit if it is borrowed.
    pub(crate) fn of(values: impl Iterator<Item = Value>, len: usize, word: impl Fn(u64) -> (Kinds, u32)) -> Self {
        let (mut statistics, mut ranges) = (Self { digits: Self::MAX_DIGITS, ..Self::default() }, [None; 40]);
        for value in values {
            let (kind, borrowed) = if value.form == WORD { word(value.number) } else { (Kinds::of_number(value), 0) };
            (statistics.kinds.0, statistics.borrowed) = (statistics.kinds.0 | kind.0, statistics.borrowed | borrowed);
            if kind == Kinds::DECIMAL {
                let number = value.number as i64;
                let (least, greatest) = ranges[usize::from(value.form)].get_or_insert((number, number));
                (*least, *greatest) = (number.min(*least), number.max(*greatest));
            }
        }
        if len >= BOUNDED_LEN && statistics.kinds.has(&[Kinds::DECIMAL]) {
            let of_form = |(range, form): (&Option<(i64, i64)>, u8)| {
                range.map(|(least, greatest)| [least, greatest].map(|number| Value { number: number as u64, form }))
            };
            let ends = || ranges.iter().zip(0..).filter_map(of_form).flatten();
            let size =
                |value: &Value| i128::from(value.number as i64) * 10i128.pow(u32::from(18 - value::unit(value.form).1));
            statistics.digits = ends().map(digits_in_a_row).max().unwrap_or(0);
            statistics.bounds = ends().min_by_key(size).zip(ends().max_by_key(size)).map(Into::into);
            statistics.bounds = statistics.bounds.filter(|_| statistics.kinds == Kinds::DECIMAL);
        }
        statistics
    }

    /// The least and the greatest value as they are spelled, if all are decimal numbers and there are many.
    pub fn bounds(&self) -> Option<[Vec<u8>; 2]> {
        let [least, greatest] = self.bounds?.map(spelled);
        least.zip(greatest).map(Into::into)
    }
}

fn spelled(value: Value) -> Option<Vec<u8>> {
    let mut spelling = [0; _];
    value::spell(value, &mut spelling).map(|len| spelling[..len].to_vec())
}

fn digits_in_a_row(value: Value) -> u8 {
    spelled(value).unwrap_or_default().split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len).max().unwrap_or(0) as u8
}
