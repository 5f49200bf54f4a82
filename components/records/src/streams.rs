//! Readers that make up for what some decoders leave undone.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use flate2::bufread::ZlibDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::Stream;
use lz4_flex::frame::FrameDecoder;

use crate::container::MAX_WINDOW_BITS;

/// Reads on through streams that were joined, with a decoder that stops at the end of each.
/// The function readies it for the next stream, and says whether there is one.
pub struct Streams<D>(pub D, pub fn(&mut D) -> io::Result<bool>);

impl<D: Read> Read for Streams<D> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.0.read(out)?;
            if len > 0 || out.is_empty() || !self.1(&mut self.0)? {
                return Ok(len);
            }
        }
    }
}

pub fn next_lz4<R: BufRead>(decoder: &mut FrameDecoder<R>) -> io::Result<bool> {
    Ok(!decoder.get_mut().fill_buf()?.is_empty())
}

type Source<'a> = Box<dyn BufRead + 'a>;

fn take_rest<'a>(source: &mut Source<'a>) -> io::Result<Option<Source<'a>>> {
    let has_more = !source.fill_buf()?.is_empty();
    Ok(has_more.then(|| std::mem::replace(source, Box::new(io::empty()))))
}

pub fn next_zlib(decoder: &mut ZlibDecoder<Source<'_>>) -> io::Result<bool> {
    Ok(take_rest(decoder.get_mut())?.map(|rest| decoder.reset(rest)).is_some())
}

pub fn lzma(source: Source<'_>) -> io::Result<XzDecoder<Source<'_>>> {
    Ok(XzDecoder::new_stream(source, Stream::new_lzma_decoder(1 << MAX_WINDOW_BITS)?))
}

pub fn next_lzma(decoder: &mut XzDecoder<Source<'_>>) -> io::Result<bool> {
    let Some(rest) = take_rest(decoder.get_mut())? else { return Ok(false) };
    *decoder = lzma(rest)?;
    Ok(true)
}

/// Fails once it has read as much as its `budget`.
pub struct Budgeted<'a> {
    pub source: &'a mut dyn Read,
    pub budget: &'a Cell<u64>,
}

impl Read for Budgeted<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(out)?;
        self.budget
            .set(self.budget.get().checked_sub(len as u64).ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(len)
    }
}
