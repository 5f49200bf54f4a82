//! Tells from an object's first bytes whether they are its text, or what stands between them and that.

use crate::Container;

/// Enough to tell by.
pub const SAMPLE_LEN: usize = 1024;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Compressed(Container),
    Zlib,
    Lzma,
    Lz4,
    Tar,
    Zip,
    Utf16,
    /// The NUL bytes that `copytruncate` leaves before the next line.
    Hole,
    Binary,
}

impl Wrapping {
    pub fn of(start: &[u8]) -> Option<Self> {
        let start = &start[..start.len().min(SAMPLE_LEN)];
        Some(match start {
            _ if let Some(container) = Container::detect(start) => Self::Compressed(container),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Self::Lz4,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0xff, 0xfe, 0, 0, ..] => Self::Binary,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Self::Utf16,
            _ if matches!(start.get(257..263), Some(b"ustar\0")) || start.get(257..265) == Some(b"ustar  \0") => {
                Self::Tar
            }
            [0x5d, 0, 0, _, _, _, _, _, _, _, _, 0 | 0xff, 0 | 0xff, 0, ..] => Self::Lzma,
            [0x78, 0x01 | 0x9c | 0xda, ..] => Self::Zlib,
            // This header is also the text `x^`.
            [0x78, 0x5e, ..] if start.utf8_chunks().nth(1).is_some() => Self::Zlib,
            [0, 0, ..] => Self::Hole,
            _ if is_binary(start) => Self::Binary,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Compressed(container) => container.name(),
            Self::Zlib => "zlib",
            Self::Lzma => "lzma",
            Self::Lz4 => "lz4",
            Self::Tar => "tar",
            Self::Zip => "zip",
            Self::Utf16 => "UTF-16",
            Self::Hole | Self::Binary => "content",
        }
    }
}

/// Whether over a twentieth of it is control bytes that text has no use for. A run of NULs counts as one byte.
fn is_binary(sample: &[u8]) -> bool {
    let is_odd = |byte: &u8| matches!(byte, 0..=6 | 14..=26 | 28 | 29 | 31);
    if sample.iter().map(|byte| u32::from(is_odd(byte))).sum::<u32>() < 2 {
        return false;
    }
    let bytes = sample.chunk_by(|left, right| left | right == 0).map(|run| &run[0]);
    let odd = bytes.clone().filter(|byte| is_odd(byte)).count();
    odd >= 2 && odd * 20 > bytes.count()
}

/// Whether an object that opens with `start` must be [opened](crate::open) to be read.
pub fn is_wrapped(start: &[u8]) -> bool {
    Wrapping::of(start).is_some()
}

pub fn without_bom(start: &[u8]) -> &[u8] {
    start.strip_prefix(BOM).unwrap_or(start)
}
