//! Compressed sources: recognising them, decoding them, and putting their content back in one.

use std::io::{self, BufRead, Read, Write};

use bzip2::write::BzEncoder;
use flate2::write::GzEncoder;
use liblzma::write::XzEncoder;

/// A source may decode to this many times its size, or to [`ALWAYS_DECODED`] if that is more.
pub(crate) const MAX_EXPANSION: u64 = 1000;
const ALWAYS_DECODED: u64 = 128 << 20;
/// Enough for `xz -9` and `zstd --long`.
pub(crate) const MAX_WINDOW_BITS: u32 = 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

/// A guess at an object's decoded size, made before any of it is read.
pub fn estimate_decoded_size(key: &[u8], size: u64) -> u64 {
    let expansion = match key.rsplit(|&byte| byte == b'.').next() {
        Some(b"gz" | b"gzip" | b"tgz") => 12,
        Some(b"zst" | b"zstd") => 16,
        Some(b"bz2" | b"xz") => 20,
        _ => 1,
    };
    size.saturating_mul(expansion)
}

pub fn has_compressed_name(key: &[u8]) -> bool {
    estimate_decoded_size(key, 1) > 1
}

impl Container {
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Xz];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    /// The container of an object that opens with `start`.
    pub fn detect(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // `pzstd` opens with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
                Some(Self::Bzip2)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// Hands the content of `source`, which has `size` bytes, to `sink` in parts.
    ///
    /// It fails unless the source decodes cleanly to its last byte, within the size limit.
    pub fn decode(
        self,
        mut source: impl BufRead,
        size: u64,
        mut sink: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let limit = size.saturating_mul(MAX_EXPANSION).max(ALWAYS_DECODED);
        let mut decoder = self.decoder(&mut source)?;
        let (mut part, mut decoded) = (vec![0; size.saturating_mul(16).clamp(4 << 10, 256 << 10) as usize], 0);
        loop {
            let len = decoder.read(&mut part)?;
            decoded += len as u64;
            if decoded > limit {
                return Err(io::Error::other(format!("it decodes to over {MAX_EXPANSION} times its size")));
            }
            if len == 0 {
                break;
            }
            sink(&part[..len])?;
        }
        drop(decoder);
        if source.fill_buf()?.is_empty() { Ok(()) } else { Err(io::Error::other("other bytes follow its end")) }
    }

    pub(crate) fn decoder<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(source)?;
                decoder.window_log_max(MAX_WINDOW_BITS)?;
                Box::new(decoder)
            }
            Self::Xz => {
                let stream =
                    liblzma::stream::Stream::new_stream_decoder(1 << MAX_WINDOW_BITS, liblzma::stream::CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(source, stream))
            }
        })
    }
}

/// Puts content into a new container, at a quick setting.
pub enum Recompressor {
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Bzip2(BzEncoder<Vec<u8>>),
    Xz(XzEncoder<Vec<u8>>),
}

impl Recompressor {
    pub fn new(container: Container) -> io::Result<Self> {
        Ok(match container {
            Container::Gzip => Self::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::new(3))),
            Container::Zstd => Self::Zstd(zstd::Encoder::new(Vec::new(), 3)?),
            Container::Bzip2 => Self::Bzip2(BzEncoder::new(Vec::new(), bzip2::Compression::fast())),
            Container::Xz => Self::Xz(XzEncoder::new(Vec::new(), 1)),
        })
    }

    /// Takes more content, and gives the container's next bytes.
    pub fn write(&mut self, content: &[u8]) -> io::Result<Vec<u8>> {
        let output = match self {
            Self::Gzip(encoder) => encoder.write_all(content).map(|()| encoder.get_mut()),
            Self::Zstd(encoder) => encoder.write_all(content).map(|()| encoder.get_mut()),
            Self::Bzip2(encoder) => encoder.write_all(content).map(|()| encoder.get_mut()),
            Self::Xz(encoder) => encoder.write_all(content).map(|()| encoder.get_mut()),
        };
        output.map(std::mem::take)
    }

    /// Gives the container's last bytes.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
        }
    }
}
