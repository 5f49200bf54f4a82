//! Hands a block's bytes over as they are made.

use crate::layout::{SLACK, Span};
use crate::value::Spelling;

/// Takes a block's bytes, in parts. `None` stops the decoding.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Option<()>;

/// Bytes are handed over about this many at a time, so that they stay in the cache.
const WINDOW: usize = 1 << 15;
/// Longer text goes to the sink as it is.
const LONG: usize = 8 * SLACK;

pub struct Window<'a> {
    pub bytes: Box<[u8; WINDOW + 2 * LONG + size_of::<Spelling>()]>,
    /// The length of the whole block.
    pub len: usize,
    /// How many bytes the sink has yet to get.
    left: usize,
    sink: Sink<'a>,
}

impl<'a> Window<'a> {
    pub fn new(len: usize, sink: Sink<'a>) -> Self {
        Self { bytes: Box::new([0; _]), len, left: len, sink }
    }

    /// Gives the end of the bytes that end at `at`, once there is room after them for a piece and a value.
    #[inline(always)]
    pub fn make_room(&mut self, at: usize) -> Option<usize> {
        if at < WINDOW { Some(at) } else { self.flush(at, &[]).map(|()| 0) }
    }

    /// Hands over the last bytes, which end at `at`. `None` means that the block has another length.
    pub fn finish(mut self, at: usize) -> Option<()> {
        self.flush(at, &[]).filter(|()| self.left == 0)
    }

    /// Copies `span` of `source`, which has [`SLACK`] after it, to `at`, and gives the new end.
    #[inline(always)]
    pub fn copy(&mut self, source: &[u8], span: Span, at: usize) -> Option<usize> {
        let (start, len) = (span.start as usize, span.len as usize);
        if len <= SLACK {
            *self.bytes.get_mut(at..)?.first_chunk_mut::<SLACK>()? = *source.get(start..)?.first_chunk()?;
        } else if len <= LONG {
            self.bytes.get_mut(at..at + len)?.copy_from_slice(span.of(source));
        } else {
            self.flush(at, span.of(source))?;
            return Some(0);
        }
        Some(at + len)
    }

    /// Hands over the window's first `len` bytes, and then `more`.
    #[inline(never)]
    fn flush(&mut self, len: usize, more: &[u8]) -> Option<()> {
        self.left = self.left.checked_sub(len + more.len())?;
        (self.sink)(&self.bytes[..len])?;
        (self.sink)(more)
    }
}
