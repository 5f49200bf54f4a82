//! Values: the variable parts of a line, each a number and the form that spells it.

use wide::u8x16;

/// How a value's number is spelled. The codes are part of the format.
pub type Form = u8;

/// The number indexes the block's words.
pub const WORD: Form = 0;
/// A decimal integer with no leading zero. Adding 1 to 18 gives that many digits after a point.
pub const DECIMAL: Form = 1;
/// Adding 1 to 18 gives that many decimal digits, leading zeros included.
pub const PADDED: Form = 20;
/// Adding 1 to 16 gives `0x` and that many lower-case hexadecimal digits.
pub const HEX: Form = 40;
/// Four numbers below 256, with points between them.
pub const IPV4: Form = 60;
/// `19/May/2015:03:05:14`.
pub const ACCESS_TIME: Form = 61;
/// `03:05:14`. Adding 1 to 9 gives that many digits after a point, and 10 more makes it a comma.
pub const CLOCK: Form = 80;
/// `2015-05-19T03:05:14`, with [`CLOCK`]'s additions. 20 more makes `T` a space, and 40 more makes
/// each `-` a `/`.
pub const DATE_TIME: Form = 100;
const FORMS: Form = 180;

/// The most bytes that any form but [`WORD`] spells.
pub const MAX_SPELLING: usize = 32;
const MAX_DIGITS: usize = 18;
const FIRST_YEAR: u64 = 1970;
const YEARS: u64 = 280;
const DAY: u64 = 86_400;
pub const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];

const POWERS: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub number: u64,
    pub form: Form,
}

impl Value {
    pub fn word(index: u32) -> Self {
        Self { number: index.into(), form: WORD }
    }

    /// Stands for this value in a context.
    #[inline]
    pub fn digest(self) -> u32 {
        (self.number ^ self.number >> 32) as u32 ^ u32::from(self.form) << 24
    }

    /// This value's number in the unit of `form`, if the two measure the same thing.
    #[inline]
    pub fn in_unit_of(self, form: Form) -> Option<u64> {
        if self.form == form {
            return Some(self.number);
        }
        let ((family, places), (wanted_family, wanted_places)) = (unit(self.form), unit(form));
        if family != wanted_family {
            None
        } else if places <= wanted_places {
            Some(self.number.wrapping_mul(POWERS[usize::from(wanted_places - places)]))
        } else {
            Some((self.number as i64 / POWERS[usize::from(places - wanted_places)] as i64) as u64)
        }
    }
}

/// A form's family, and its digits after the point.
#[inline]
pub fn unit(form: Form) -> (Form, u8) {
    match form {
        DECIMAL..PADDED => (DECIMAL, form - DECIMAL),
        PADDED..HEX => (DECIMAL, 0),
        HEX..IPV4 => (HEX, 0),
        CLOCK..DATE_TIME => (CLOCK, form % 10),
        DATE_TIME..FORMS => (DATE_TIME, form % 10),
        _ => (form, 0),
    }
}

/// Reads the longest number at the start of `text`, and gives its length.
#[inline]
pub fn parse(text: &[u8]) -> Option<(Value, usize)> {
    let negative = text.first() == Some(&b'-');
    let start = usize::from(negative);
    let (whole, width) = digits(&text[start..]);
    let end = start + width;
    if width == 0 || width > MAX_DIGITS {
        // Nanoseconds since 1970 have one digit more.
        let fits = width == MAX_DIGITS + 1 && !negative && text[0] != b'0' && i64::try_from(whole).is_ok();
        return fits.then_some((Value { number: whole, form: DECIMAL }, end));
    }
    let next = text.get(end).copied().unwrap_or(0);
    let special = match (end, next) {
        _ if negative => None,
        (4, b'-' | b'/') => parse_date_time(text, whole),
        (2, b':') => parse_clock(text, 0, CLOCK),
        (2, b'/') => parse_access_time(text, whole),
        (1, b'x') if whole == 0 => parse_hex(text),
        _ => None,
    };
    if special.is_some() {
        return special;
    }
    if width > 1 && text[start] == b'0' {
        return (!negative).then_some((Value { number: whole, form: PADDED + width as u8 }, end));
    }
    let (mut number, mut form, mut len) = (whole, DECIMAL, end);
    if next == b'.' {
        let (fraction, places) = digits(&text[end + 1..]);
        let after = end + 1 + places;
        if places > 0 && text.get(after) == Some(&b'.') && text.get(after + 1).is_some_and(u8::is_ascii_digit) {
            return parse_ipv4(text);
        }
        if (1..=MAX_DIGITS).contains(&places) && whole < POWERS[MAX_DIGITS - places] {
            (number, form, len) = (whole * POWERS[places] + fraction, DECIMAL + places as u8, after);
        } else if places > 0 {
            return None;
        }
    }
    match (negative, number) {
        (true, 0) => None,
        (true, _) => Some((Value { number: number.wrapping_neg(), form }, len)),
        (false, _) => Some((Value { number, form }, len)),
    }
}

/// The leading digits' number and their count. Counting stops once it is past any form's limit.
#[inline]
pub fn digits(text: &[u8]) -> (u64, usize) {
    let (mut number, mut width) = (0u64, 0);
    while width <= MAX_DIGITS + 1 {
        let Some(chunk) = text[width..].first_chunk::<8>() else {
            for byte in text[width..].iter().take_while(|byte| byte.is_ascii_digit()) {
                number = number.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
                width += 1;
            }
            break;
        };
        let lanes = u64::from_le_bytes(*chunk) ^ 0x3030_3030_3030_3030;
        let others = (lanes.wrapping_add(0x7676_7676_7676_7676) | lanes) & 0x8080_8080_8080_8080;
        let count = others.trailing_zeros() as usize / 8;
        if count == 0 {
            break;
        }
        let lanes = lanes << (64 - 8 * count);
        let pairs = (lanes.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        number = number.wrapping_mul(POWERS[count]).wrapping_add(quads.wrapping_mul(10_000 << 32 | 1) >> 32);
        width += count;
        if count < 8 {
            break;
        }
    }
    (number, width)
}

#[inline]
fn two_digits(tens: u8, ones: u8, limit: u64) -> Option<u64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    let number = u64::from(tens) * 10 + u64::from(ones);
    (ones < 10 && number < limit).then_some(number)
}

/// Days in a calendar whose months all have 31, so that any date-like text has a number.
#[inline]
fn day_number(year: u64, month: u64, day: u64) -> Option<u64> {
    let year = year.checked_sub(FIRST_YEAR).filter(|&year| year < YEARS)?;
    Some((year * 12 + month.checked_sub(1)?) * 31 + day.checked_sub(1).filter(|&day| day < 31)?)
}

#[inline]
fn parse_date_time(text: &[u8], year: u64) -> Option<(Value, usize)> {
    let &[_, _, _, _, dash, m0, m1, second_dash, d0, d1, gap] = text.first_chunk()?;
    if dash != second_dash || !matches!(gap, b'T' | b' ') {
        return None;
    }
    let days = day_number(year, two_digits(m0, m1, 13)?, two_digits(d0, d1, 32)?)?;
    let form = DATE_TIME + 20 * u8::from(gap == b' ') + 40 * u8::from(dash == b'/');
    parse_clock(&text[11..], days, form).map(|(value, len)| (value, 11 + len))
}

#[inline]
fn parse_clock(text: &[u8], days: u64, form: Form) -> Option<(Value, usize)> {
    let &[h0, h1, b':', m0, m1, b':', s0, s1] = text.first_chunk()? else {
        return None;
    };
    let seconds = days * DAY + two_digits(h0, h1, 24)? * 3600 + two_digits(m0, m1, 60)? * 60 + two_digits(s0, s1, 60)?;
    if let Some(&mark @ (b'.' | b',')) = text.get(8)
        && form != ACCESS_TIME
        && let (fraction, places @ 1..=9) = digits(&text[9..])
    {
        let form = form + places as u8 + 10 * u8::from(mark == b',');
        return Some((Value { number: seconds * POWERS[places] + fraction, form }, 9 + places));
    }
    Some((Value { number: seconds, form }, 8))
}

fn parse_access_time(text: &[u8], day: u64) -> Option<(Value, usize)> {
    let &[_, _, _, m0, m1, m2, b'/', y0, y1, y2, y3, b':'] = text.first_chunk()? else {
        return None;
    };
    let month = MONTHS.iter().position(|name| **name == [m0, m1, m2])? as u64 + 1;
    let days = day_number(two_digits(y0, y1, 100)? * 100 + two_digits(y2, y3, 100)?, month, day)?;
    parse_clock(&text[12..], days, ACCESS_TIME).map(|(value, len)| (value, 12 + len))
}

/// The value of a lower-case hexadecimal digit.
#[inline]
pub fn hex_digit(byte: u8) -> Option<u64> {
    matches!(byte, b'0'..=b'9' | b'a'..=b'f').then(|| u64::from((byte & 15) + 9 * (byte >> 6)))
}

fn parse_hex(text: &[u8]) -> Option<(Value, usize)> {
    let (mut number, mut width) = (0u64, 0);
    for digit in text[2..].iter().take(17).map_while(|&byte| hex_digit(byte)) {
        number = number << 4 | digit;
        width += 1;
    }
    (1..=16).contains(&width).then_some((Value { number, form: HEX + width }, 2 + usize::from(width)))
}

fn parse_ipv4(text: &[u8]) -> Option<(Value, usize)> {
    let (mut number, mut len) = (0, 0);
    for part in 0..4 {
        if part > 0 {
            text.get(len).filter(|&&byte| byte == b'.')?;
            len += 1;
        }
        let (octet, width) = digits(&text[len..]);
        if !(1..=3).contains(&width) || octet > 255 || (width > 1 && text[len] == b'0') {
            return None;
        }
        number = number << 8 | octet;
        len += width;
    }
    Some((Value { number, form: IPV4 }, len))
}

/// Room for any number's spelling, and for the eight-byte stores that write it.
pub type Spelling = [u8; MAX_SPELLING + 16];

/// Writes a value that is not a word and gives its length, or `None` if there is no such form.
#[inline]
pub fn spell(Value { number, form }: Value, out: &mut Spelling) -> Option<usize> {
    Some(match form {
        DECIMAL..=19 => {
            let sign = usize::from((number as i64) < 0);
            out[0] = b'-';
            let (magnitude, places) = ((number as i64).unsigned_abs(), usize::from(form - DECIMAL));
            if places == 0 {
                return Some(put_unpadded(out, sign, magnitude));
            }
            let point = put_unpadded(out, sign, magnitude / POWERS[places]);
            out[point] = b'.';
            put_digits(out, point + 1, magnitude % POWERS[places], places)
        }
        21..=38 => {
            let width = usize::from(form - PADDED);
            put_digits(out, 0, number % POWERS[width], width)
        }
        41..=56 => {
            let width = usize::from(form - HEX);
            out[..2].copy_from_slice(b"0x");
            out[2..18].copy_from_slice(&hex_digits(number << (64 - 4 * width), b'a'));
            2 + width
        }
        IPV4 => {
            let octets = (number as u32).to_be_bytes();
            octets.iter().fold(0, |at, &octet| {
                let end = put_unpadded(out, at, octet.into());
                out[end] = b'.';
                end + 1
            }) - 1
        }
        ACCESS_TIME => {
            let (year, month, day) = date(number);
            put_digits(out, 0, day, 2);
            out[2] = b'/';
            out[3..6].copy_from_slice(MONTHS[month as usize - 1]);
            out[6] = b'/';
            put_digits(out, 7, year, 4);
            out[11] = b':';
            put_clock(out, 12, number)
        }
        CLOCK..FORMS => {
            let places = usize::from(form % 10);
            let seconds = number / POWERS[places];
            let mut end = 0;
            if let Some(style) = form.checked_sub(DATE_TIME) {
                let (year, month, day) = date(seconds);
                let [y0, y1, y2, y3, m0, m1, d0, d1] = eight_digits(year * 10_000 + month * 100 + day).to_le_bytes();
                let (dash, gap) = (if style >= 40 { b'/' } else { b'-' }, if style % 40 >= 20 { b' ' } else { b'T' });
                out[..11].copy_from_slice(&[y0, y1, y2, y3, dash, m0, m1, dash, d0, d1, gap]);
                end = 11;
            }
            end = put_clock(out, end, seconds);
            if places == 0 {
                return Some(end);
            }
            out[end] = if form % 20 >= 10 { b',' } else { b'.' };
            put_digits(out, end + 1, number % POWERS[places], places)
        }
        _ => return None,
    })
}

/// The year, month and day of a date-time's whole seconds.
#[inline]
pub fn date(seconds: u64) -> (u64, u64, u64) {
    let days = (seconds / DAY) % (YEARS * 372);
    (FIRST_YEAR + days / 372, days / 31 % 12 + 1, days % 31 + 1)
}

#[inline]
fn put_clock(out: &mut Spelling, at: usize, seconds: u64) -> usize {
    let time = seconds % DAY;
    let [_, _, h0, h1, m0, m1, s0, s1] =
        eight_digits(time / 3600 * 10_000 + time / 60 % 60 * 100 + time % 60).to_le_bytes();
    out[at..at + 8].copy_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
    at + 8
}

/// The sixteen hexadecimal digits of `number`, with `ten` as the digit after 9.
#[inline]
pub fn hex_digits(number: u64, ten: u8) -> [u8; 16] {
    let bytes = number.to_be_bytes();
    let nibbles = u8x16::from_array(std::array::from_fn(|index| bytes[index / 2] >> (4 - index % 2 * 4) & 15));
    let letters = nibbles.simd_gt(u8x16::splat(9)) & u8x16::splat(ten - b'0' - 10);
    (nibbles + u8x16::splat(b'0') + letters).to_array()
}

/// The eight decimal digits of `number`, which is below 10^8, first digit in the lowest byte.
#[inline]
fn eight_digits(number: u64) -> u64 {
    let quads = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (quads.wrapping_mul(10_486) >> 20) & 0x7f_0000_007f;
    let pairs = (quads - hundreds * 100) << 16 | hundreds;
    let tens = (pairs.wrapping_mul(103) >> 10) & 0x000f_000f_000f_000f;
    ((pairs - tens * 10) << 8 | tens) | 0x3030_3030_3030_3030
}

/// Writes `number`, which has at most `width` digits, as exactly that many.
#[inline]
fn put_digits(out: &mut Spelling, mut at: usize, mut number: u64, mut width: usize) -> usize {
    loop {
        let (head, head_width) = match width {
            ..=8 => (number, width),
            9..=16 => (number / POWERS[8], width - 8),
            _ => (number / POWERS[16], width - 16),
        };
        out[at..at + 8].copy_from_slice(&(eight_digits(head) >> (64 - 8 * head_width)).to_le_bytes());
        at += head_width;
        width -= head_width;
        if width == 0 {
            return at;
        }
        number -= head * POWERS[width];
    }
}

#[inline]
fn put_unpadded(out: &mut Spelling, at: usize, number: u64) -> usize {
    put_digits(out, at, number, (number | 1).ilog10() as usize + 1)
}
