//! The dictionary of words. Each word is a shape, which is text, and the numbers cut out of it.

use crate::entropy::{Coder, Context, Range, bit_length, combine};
use crate::layout::Span;
use crate::value::{self, DECIMAL, PADDED, Value};

// Marks in a shape. All but the first are followed by one byte.
const INTEGER: u8 = 1;
/// Followed by `@` plus the count of digits, as the next two are.
const PADDED_INTEGER: u8 = 2;
const LOWER_HEX: u8 = 3;
const UPPER_HEX: u8 = 4;
/// Followed by a byte that stands for itself.
const LITERAL: u8 = 5;
const WIDTH_BASE: u8 = b'@';

/// Numbers further into a word than this share statistics, and have no earlier number to go by.
const POSITIONS: usize = 12;
/// A group remembers this many shapes.
const SHAPES: usize = 4;

// Steps.
const SHAPE: u32 = 41;
const MODE: u32 = 42;
const DELTA: u32 = 43;
const PLAIN: u32 = 44;

// Modes of a number.
const SAME: u32 = 0;
const NEAR: u32 = 1;
const FAR: u32 = 2;

/// A block's decoded words.
pub struct Words {
    /// Each is followed by a line feed.
    pub text: Vec<u8>,
    /// By number.
    pub spans: Vec<Span>,
    /// What the text may come to.
    max_len: usize,
}

/// The number of each group's first word, given how many words the `groups` have.
pub fn first_words(groups: &[u32]) -> impl Iterator<Item = u32> {
    groups.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)))
}

/// A shape that a group used lately, and the numbers that it last held.
#[derive(Clone, Copy, Default)]
struct Recent {
    shape: Span,
    numbers: [u64; POSITIONS],
}

struct Group {
    index: u32,
    /// Latest first.
    recent: [Recent; SHAPES],
    last_rank: u32,
}

impl Group {
    fn new(index: usize) -> Self {
        Self { index: index as u32, recent: Default::default(), last_rank: 0 }
    }

    /// Codes which recent shape a word has, [`SHAPES`] meaning a new one, and brings it to the front.
    fn code_shape(&mut self, coder: &mut impl Coder, rank: usize) -> bool {
        coder.hint(|| {
            Context::histories(self.index, [self.last_rank, self.recent[0].shape.start, self.recent[1].shape.start])
        });
        self.last_rank = coder.nibble(Context { scope: self.index, step: SHAPE, detail: self.last_rank }, rank as u32);
        let rank = self.last_rank as usize;
        if rank > 0 {
            let front = self.recent[if rank < SHAPES { rank } else { 0 }];
            self.recent.copy_within(..rank.min(SHAPES - 1), 1);
            self.recent[0] = front;
        }
        rank >= SHAPES
    }

    /// Codes the number at `position` in a word. `hex_width` is 0 for a decimal one.
    fn code_number<C: Coder>(&mut self, coder: &mut C, position: usize, hex_width: u32, number: u64) -> u64 {
        let position = position.min(POSITIONS - 1);
        let numbers = &mut self.recent[0].numbers;
        let scope = combine(self.index, position as u32);
        let (last, before) = (numbers[position], numbers[position.saturating_sub(1)]);
        coder.hint(|| Context::histories(scope, [last as u32, before as u32, numbers[0] as u32]));
        let delta = number.wrapping_sub(last) as i64;
        let mode = match (bit_length(delta), hex_width) {
            (0, _) => SAME,
            (bits, 0) if bits + 2 < bit_length(number as i64) || delta == 1 => NEAR,
            (bits, width) if bits + 7 < 4 * width => NEAR,
            _ => FAR,
        };
        let context = |step| Context::new(scope, combine(step, hex_width));
        numbers[position] = match coder.nibble(Context { detail: self.last_rank.min(1), ..context(MODE) }, mode) {
            SAME => last,
            NEAR => last.wrapping_add(coder.number(context(DELTA), delta) as u64),
            _ if hex_width == 0 => coder.number(context(PLAIN), number as i64) as u64,
            _ => {
                let rest = 4 * (hex_width - 1);
                // Only the short runs of a UUID open with a digit that is not random.
                let lead = match hex_width {
                    4 => coder.nibble(context(PLAIN), (number >> rest) as u32 & 15).into(),
                    _ => coder.range().raw(4, number >> rest),
                };
                lead << rest | coder.range().raw(rest, number)
            }
        };
        numbers[position]
    }
}

/// Codes the numbers of the group `index`, whose `words` lie in `block`, and adds their new shapes to `shapes`.
pub fn encode(coder: &mut impl Coder, index: usize, block: &[u8], words: &[Span], shapes: &mut Vec<u8>) {
    let (mut group, mut numbers) = (Group::new(index), Vec::new());
    for word in words {
        let start = shapes.len();
        numbers.clear();
        cut(word.of(block), shapes, &mut numbers);
        let shape = Span::new(start, shapes.len());
        let rank = group.recent.iter().position(|recent| recent.shape.of(shapes) == shape.of(shapes));
        if group.code_shape(coder, rank.unwrap_or(SHAPES)) {
            group.recent[0].shape = shape;
            shapes.push(b'\n');
        } else {
            shapes.truncate(start);
        }
        for (position, &(hex_width, number)) in numbers.iter().enumerate() {
            group.code_number(coder, position, hex_width, number);
        }
    }
}

impl Words {
    /// Room for so many words of a block of `len` bytes.
    pub fn new(count: usize, len: usize) -> Self {
        Self { text: Vec::new(), spans: vec![Span::default(); count], max_len: len + count }
    }

    /// Reads the group `index`, which has the words with these `numbers`. Its new shapes start at `next_shape`.
    pub fn decode(
        &mut self,
        coder: &mut impl Coder,
        (index, numbers): (usize, std::ops::Range<usize>),
        shapes: &[u8],
        next_shape: &mut usize,
    ) -> Option<()> {
        let mut group = Group::new(index);
        for span in self.spans.get_mut(numbers)? {
            if group.code_shape(coder, 0) {
                let end = *next_shape + memchr::memchr(b'\n', &shapes[*next_shape..])?;
                group.recent[0].shape = Span::new(std::mem::replace(next_shape, end + 1), end);
            }
            let start = self.text.len();
            fill(coder, &mut group, shapes, &mut self.text, self.max_len)?;
            *span = Span::new(start, self.text.len());
            self.text.push(b'\n');
        }
        Some(())
    }
}

/// Appends the word whose shape is the group's latest, unless that takes `out` past `limit`.
fn fill(coder: &mut impl Coder, group: &mut Group, shapes: &[u8], out: &mut Vec<u8>, limit: usize) -> Option<()> {
    let mut shape = group.recent[0].shape.of(shapes);
    let mut position = 0;
    while out.len() <= limit {
        let text = shape.iter().position(|byte| (INTEGER..=LITERAL).contains(byte)).unwrap_or(shape.len());
        out.extend_from_slice(&shape[..text]);
        let Some(&mark) = shape.get(text) else {
            return Some(());
        };
        let argument = if mark == INTEGER { WIDTH_BASE } else { *shape.get(text + 1)? };
        shape = &shape[text + 1 + usize::from(mark != INTEGER)..];
        match (mark, argument.wrapping_sub(WIDTH_BASE)) {
            (LITERAL, _) => out.push(argument),
            (LOWER_HEX | UPPER_HEX, width @ 1..=16) => {
                let number = group.code_number(coder, position, width.into(), 0);
                let digits = value::hex_digits(number, if mark == LOWER_HEX { b'a' } else { b'A' });
                out.extend_from_slice(&digits[16 - usize::from(width)..]);
            }
            (INTEGER, width) | (PADDED_INTEGER, width @ 1..=18) => {
                let number = group.code_number(coder, position, 0, 0);
                let mut spelling = [0; _];
                let len = value::spell(
                    Value { number, form: if width == 0 { DECIMAL } else { PADDED + width } },
                    &mut spelling,
                )?;
                out.extend_from_slice(&spelling[..len]);
            }
            _ => return None,
        }
        position += usize::from(mark != LITERAL);
    }
    None
}

// Classes of bytes, as bits.
const DIGIT: u8 = 1;
const LOWER_HEX_LETTER: u8 = 2;
const UPPER_HEX_LETTER: u8 = 4;
const OTHER_LETTER: u8 = 8;

static CLASSES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'f' => LOWER_HEX_LETTER,
            b'A'..=b'F' => UPPER_HEX_LETTER,
            b'g'..=b'z' | b'G'..=b'Z' => OTHER_LETTER,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// Appends the shape of `word` to `shape`, and its numbers, each with its hexadecimal width, to `numbers`.
fn cut(word: &[u8], shape: &mut Vec<u8>, numbers: &mut Vec<(u32, u64)>) {
    let (mut at, mut uuid_end, mut hex_mark) = (0, 0, LOWER_HEX);
    while at < word.len() {
        let (mut len, mut classes) = (0, 0);
        for class in word[at..].iter().map(|&byte| CLASSES[usize::from(byte)]).take_while(|&class| class != 0) {
            len += 1;
            classes |= class;
        }
        if len == 0 {
            if (INTEGER..=LITERAL).contains(&word[at]) {
                shape.push(LITERAL);
            }
            shape.push(word[at]);
            at += 1;
            continue;
        }
        let run = &word[at..at + len];
        if len == 8
            && word[at..].first_chunk::<36>().is_some_and(|rest| [8, 13, 18, 23].iter().all(|&dash| rest[dash] == b'-'))
        {
            uuid_end = at + 36;
        }
        let hex = match classes & !DIGIT {
            0 => at < uuid_end || len > 18,
            LOWER_HEX_LETTER | UPPER_HEX_LETTER => at < uuid_end || (len >= 7 && classes & DIGIT != 0),
            _ => false,
        };
        if hex && (classes != DIGIT || at < uuid_end) {
            if classes != DIGIT {
                hex_mark = if classes & UPPER_HEX_LETTER == 0 { LOWER_HEX } else { UPPER_HEX };
            }
            for chunk in run.chunks(16) {
                shape.extend([hex_mark, WIDTH_BASE + chunk.len() as u8]);
                let number =
                    chunk.iter().fold(0, |number, &byte| number << 4 | u64::from((byte & 15) + 9 * (byte >> 6)));
                numbers.push((chunk.len() as u32, number));
            }
        } else {
            cut_decimals(run, shape, numbers);
        }
        at += len;
    }
}

/// Cuts the digits out of a run of letters and digits, unless they are scattered as in a random id.
fn cut_decimals(run: &[u8], shape: &mut Vec<u8>, numbers: &mut Vec<(u32, u64)>) {
    let same_kind = |left: &u8, right: &u8| left.is_ascii_digit() == right.is_ascii_digit();
    if run.chunk_by(same_kind).nth(2).is_some() {
        shape.extend_from_slice(run);
        return;
    }
    for part in run.chunk_by(same_kind) {
        if !part[0].is_ascii_digit() {
            shape.extend_from_slice(part);
            continue;
        }
        for digits in part.chunks(18) {
            if digits.len() > 1 && digits[0] == b'0' {
                shape.extend([PADDED_INTEGER, WIDTH_BASE + digits.len() as u8]);
            } else {
                shape.push(INTEGER);
            }
            numbers.push((0, value::digits(digits).0));
        }
    }
}
