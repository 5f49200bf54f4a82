//! Opens an object's containers, layer by layer, and hands over the text inside.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::civil::Date;

use crate::container::MAX_EXPANSION;
use crate::streams::{Budgeted, Streams, lzma, next_lz4, next_lzma, next_zlib};
use crate::without_bom;
use crate::wrapping::{SAMPLE_LEN, Wrapping};

const MAX_DEPTH: u32 = 8;
/// Text is handed over in parts of this length.
const CHUNK: usize = 1 << 20;
const BUFFER: usize = 32 << 10;
/// What may lie between two members of a tar file. The library holds a long name whole.
const MAX_TAR_HEADER: u64 = 16 << 20;
const MAX_PATH_LEN: usize = 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    /// An object may unpack to this much, however small it is.
    pub always_unpacked: u64,
    /// How many times larger its content is than its source was. That counts toward what it may unpack to.
    pub expansion: u64,
    /// What may be held in memory: a zip file, or a line or record.
    pub held_bytes: usize,
}

/// Why some of an object is not read as text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is not text, and was searched as bytes")]
    NotText,
    #[error("was searched only as far as it goes: its {0} is cut short")]
    Cut(&'static str),
    #[error("was not searched in full: its {0} cannot be read: {1}")]
    Damaged(&'static str, String),
    #[error("was not searched in full: it unpacks to over {MAX_EXPANSION} times its size")]
    TooLarge,
    #[error("was not searched: it lies inside more than {MAX_DEPTH} containers")]
    TooDeep,
    #[error(
        "was not searched in full: it has a zip file, line or record of over {0} MiB, which is more than a search may hold in memory"
    )]
    TooLong(usize),
}

/// The object itself, or a file inside it.
#[derive(Clone, Default)]
pub struct Member {
    /// What follows the object's name: a `!` and a path for each tar or zip file that it is in.
    pub suffix: Vec<u8>,
    pub modified_ns: i64,
}

pub trait Sink {
    /// `text` and `more` are the first that [`read`](Self::read) will get.
    fn start(&mut self, member: &Member, text: &[u8], more: bool);

    /// Gives how much of the text it is done with. That is all of it unless `more` follows. The rest then comes again.
    fn read(&mut self, text: &[u8], more: bool) -> io::Result<usize>;

    fn flaw(&mut self, member: &Member, flaw: Flaw);
}

/// How many bytes have gone in at the top, and have come out of all the layers together.
struct Meter {
    limits: Limits,
    taken: Cell<u64>,
    unpacked: Cell<u64>,
}

impl Meter {
    fn allows(&self, taken: u64, unpacked: u64) -> bool {
        unpacked <= self.limits.always_unpacked.max(taken.saturating_mul(MAX_EXPANSION) / self.limits.expansion.max(1))
    }

    fn is_over(&self) -> bool {
        !self.allows(self.taken.get(), self.unpacked.get())
    }
}

/// Counts what it reads. It takes an error for the end, and keeps it, so that the layers inside get all that there is.
struct Layer<'a, R> {
    inner: R,
    meter: &'a Meter,
    count: &'a Cell<u64>,
    error: Option<io::Error>,
}

impl<R: Read> Read for Layer<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.error.is_some() || self.meter.is_over() {
            return Ok(0);
        }
        let most = out.len().min(BUFFER);
        let len = self.inner.read(&mut out[..most]).map_err(|error| self.error = Some(error)).unwrap_or(0);
        self.count.set(self.count.get() + len as u64);
        Ok(len)
    }
}

struct Opener<'a> {
    sink: &'a mut dyn Sink,
    meter: &'a Meter,
}

/// Gives `sink` the text of an object whose own time is `modified_ns`. An error is the sink's. `content` ends at its first.
pub fn open(content: impl Read, modified_ns: i64, limits: Limits, sink: &mut dyn Sink) -> io::Result<()> {
    let (meter, object) =
        (&Meter { limits, taken: 0.into(), unpacked: 0.into() }, Member { suffix: Vec::new(), modified_ns });
    Opener { sink, meter }.open(&mut Layer { inner: content, meter, count: &meter.taken, error: None }, &object, 0)?;
    if meter.is_over() {
        sink.flaw(&object, Flaw::TooLarge);
    }
    Ok(())
}

impl Member {
    fn inside(&self, path: &[u8], seconds: Option<i64>) -> Self {
        // Tools that make archives reproducible give their members a time in 1970 or 1980.
        let modified_ns =
            seconds.filter(|&seconds| seconds > 631_152_000).and_then(|seconds| seconds.checked_mul(1_000_000_000));
        Self {
            suffix: [&self.suffix, &b"!"[..], &path[..path.len().min(MAX_PATH_LEN)]].concat(),
            modified_ns: modified_ns.unwrap_or(self.modified_ns),
        }
    }
}

impl Opener<'_> {
    /// Ends the reading of `member`, which is no error of the sink's.
    fn give_up(&mut self, member: &Member, flaw: Flaw) -> io::Result<()> {
        // Past the limit, every layer seems to be cut.
        if !self.meter.is_over() {
            self.sink.flaw(member, flaw);
        }
        Ok(())
    }

    fn fail(&mut self, member: &Member, wrapping: Wrapping, error: io::Error) -> io::Result<()> {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => self.give_up(member, Flaw::Cut(wrapping.name())),
            _ => self.give_up(member, Flaw::Damaged(wrapping.name(), error.to_string())),
        }
    }

    /// Reading `source` never fails.
    fn open(&mut self, source: &mut dyn Read, member: &Member, depth: u32) -> io::Result<()> {
        let mut start = Vec::new();
        source.take(SAMPLE_LEN as u64).read_to_end(&mut start)?;
        let mut source = BufReader::new(start.as_slice().chain(source));
        let Some(wrapping) = Wrapping::of(&start) else { return self.text(&mut source, member) };
        let decoder: io::Result<Box<dyn Read>> = match wrapping {
            _ if depth == MAX_DEPTH => return self.give_up(member, Flaw::TooDeep),
            Wrapping::Binary => {
                self.sink.flaw(member, Flaw::NotText);
                return self.text(&mut source, member);
            }
            Wrapping::Hole => {
                while let len @ 1.. = source.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                    source.consume(len);
                }
                return self.open(&mut source, member, depth + 1);
            }
            Wrapping::Tar => return self.tar(&mut source, member, depth),
            Wrapping::Zip => return self.zip(&mut source, member, depth),
            Wrapping::Compressed(container) => container.decoder(source),
            Wrapping::Zlib => {
                Ok(Box::new(Streams(flate2::bufread::ZlibDecoder::new(Box::new(source) as _), next_zlib)))
            }
            Wrapping::Lz4 => Ok(Box::new(Streams(lz4_flex::frame::FrameDecoder::new(source), next_lz4))),
            Wrapping::Utf16 => Ok(Box::new(DecodeReaderBytesBuilder::new().build(source))),
            Wrapping::Lzma => lzma(Box::new(source)).map(|decoder| Box::new(Streams(decoder, next_lzma)) as _),
        };
        match decoder {
            Ok(decoder) => self.open_layer(decoder, wrapping, member, depth),
            Err(error) => self.fail(member, wrapping, error),
        }
    }

    fn open_layer(&mut self, inner: impl Read, wrapping: Wrapping, member: &Member, depth: u32) -> io::Result<()> {
        let mut layer = Layer { inner, meter: self.meter, count: &self.meter.unpacked, error: None };
        self.open(&mut layer, member, depth + 1)?;
        layer.error.map_or(Ok(()), |error| self.fail(member, wrapping, error))
    }

    fn text(&mut self, source: &mut dyn Read, member: &Member) -> io::Result<()> {
        let mut text = Vec::new();
        let mut more = source.take(CHUNK as u64).read_to_end(&mut text)? == CHUNK;
        text.drain(..text.len() - without_bom(&text).len());
        self.sink.start(member, &text, more);
        loop {
            text.drain(..self.sink.read(&text, more)?);
            if !more {
                return Ok(());
            }
            let most = self.meter.limits.held_bytes;
            if text.len() > most {
                return self.give_up(member, Flaw::TooLong(most >> 20));
            }
            // What is left is read again, so it doubles.
            let wanted = CHUNK.max(text.len().min(most - text.len()));
            more = source.take(wanted as u64).read_to_end(&mut text)? == wanted;
        }
    }

    fn tar(&mut self, source: &mut dyn Read, member: &Member, depth: u32) -> io::Result<()> {
        let budget = &Cell::new(MAX_TAR_HEADER);
        let mut archive = tar::Archive::new(Budgeted { source, budget });
        // Tar files that were joined have zeros between them.
        archive.set_ignore_zeros(true);
        for entry in archive.entries()? {
            match entry {
                Ok(mut entry) => {
                    budget.set(u64::MAX);
                    let kind = entry.header().entry_type();
                    if kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse() {
                        let seconds = entry.header().mtime().ok().and_then(|seconds| seconds.try_into().ok());
                        let inner = member.inside(&entry.path_bytes(), seconds);
                        self.open_layer(&mut entry, Wrapping::Tar, &inner, depth)?;
                    }
                    // An error here shows again at the next header.
                    let _ = io::copy(&mut entry.take(self.meter.limits.always_unpacked), &mut io::sink());
                    budget.set(MAX_TAR_HEADER);
                }
                Err(error) => return self.fail(member, Wrapping::Tar, error),
            }
        }
        Ok(())
    }

    /// A zip file's directory is at its end, so it is held whole.
    fn zip(&mut self, source: &mut dyn Read, member: &Member, depth: u32) -> io::Result<()> {
        let (mut whole, most) = (Vec::new(), self.meter.limits.held_bytes);
        if source.take(most as u64 + 1).read_to_end(&mut whole)? > most {
            return self.give_up(member, Flaw::TooLong(most >> 20));
        }
        let mut archive = match zip::ZipArchive::new(Cursor::new(&whole)) {
            Ok(archive) => archive,
            Err(error) => {
                self.zip_from_start(&whole, member, depth)?;
                return self.fail(member, Wrapping::Zip, error.into());
            }
        };
        // Another zip file may stand before this one.
        if let Some(before @ [_, ..]) = whole.get(..archive.offset() as usize) {
            self.open(&mut &*before, member, depth + 1)?;
        }
        // Of members with one name, its directory gives only the last.
        let directory = whole.get(archive.central_directory_start() as usize..).unwrap_or_default();
        if memchr::memmem::find_iter(directory, b"PK\x01\x02").count() > archive.len() {
            let cut = self.zip_from_start(whole.get(archive.offset() as usize..).unwrap_or_default(), member, depth)?;
            return cut.map_or(Ok(()), |error| self.fail(member, Wrapping::Zip, error));
        }
        let meter = self.meter;
        for index in (0..archive.len()).take_while(|_| !meter.is_over()) {
            match archive.by_index(index) {
                Ok(file) => self.zip_member(file, member, depth)?,
                Err(error) => self.fail(member, Wrapping::Zip, error.into())?,
            }
        }
        Ok(())
    }

    /// Reads members as they come, with no directory. Gives why it stopped before the end, if it did.
    fn zip_from_start(&mut self, mut rest: &[u8], member: &Member, depth: u32) -> io::Result<Option<io::Error>> {
        while !self.meter.is_over() {
            match zip::read::read_zipfile_from_stream(&mut rest) {
                Ok(Some(file)) => self.zip_member(file, member, depth)?,
                ended => return Ok(ended.err().map(io::Error::from)),
            }
        }
        Ok(None)
    }

    fn zip_member<R: Read>(&mut self, file: zip::read::ZipFile<'_, R>, archive: &Member, depth: u32) -> io::Result<()> {
        let day =
            file.last_modified().and_then(|at| Date::new(at.year() as i16, at.month() as i8, at.day() as i8).ok());
        let seconds = day.map(|day| day.duration_since(Date::constant(1970, 1, 1)).as_secs());
        let member = archive.inside(file.name_raw(), seconds);
        match () {
            () if file.is_dir() => Ok(()),
            () if !self.meter.allows(file.compressed_size(), file.size()) => self.give_up(&member, Flaw::TooLarge),
            () => self.open_layer(file, Wrapping::Zip, &member, depth),
        }
    }
}
