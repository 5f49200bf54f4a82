use std::io::{Cursor, Write};

use crate::checks::opens;
use crate::{Container, Flaw, Recompressor};

const TEXT: &[u8] = "caf\u{e9} opened\nand closed\n".as_bytes();

fn compressed(container: Container, content: &[u8]) -> Vec<u8> {
    let mut encoder = Recompressor::new(container).unwrap();
    [encoder.write(content).unwrap(), encoder.finish().unwrap()].concat()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    compressed(Container::Gzip, content)
}

fn zip(name: &str, content: &[u8]) -> Vec<u8> {
    let (mut writer, options) =
        (zip::ZipWriter::new(Cursor::new(Vec::new())), zip::write::SimpleFileOptions::default());
    writer.add_directory("empty", options).unwrap();
    writer.start_file(name, options).unwrap();
    writer.write_all(content).unwrap();
    writer.finish().unwrap().into_inner()
}

fn tar(name: &str, content: &[u8]) -> Vec<u8> {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(content.len() as u64);
    builder.append_data(&mut header, name, content).unwrap();
    builder.into_inner().unwrap()
}

fn lz4(content: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Each kind of wrapping around `content`, with the member that it gives.
fn wrappings(content: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(3));
    let lzma =
        liblzma::stream::Stream::new_lzma_encoder(&liblzma::stream::LzmaOptions::new_preset(1).unwrap()).unwrap();
    let mut lzma = liblzma::write::XzEncoder::new_stream(Vec::new(), lzma);
    zlib.write_all(content).and_then(|()| lzma.write_all(content)).unwrap();
    let (first, second) = content.split_at(content.len() / 2);
    let mut all = vec![
        ("", zlib.finish().unwrap()),
        ("", lzma.finish().unwrap()),
        ("", [lz4(first), lz4(second)].concat()),
        ("!a/b.log", zip("a/b.log", content)),
        ("!b.zip!c.gz", gzip(&tar("b.zip", &zip("c.gz", &gzip(content))))),
        ("!b", tar("b", content)),
    ];
    all.extend(Container::ALL.map(|container| ("", compressed(container, &gzip(content)))));
    all
}

#[test]
fn text_comes_out_of_every_wrapping() {
    let units = || std::iter::once(0xfeff).chain(str::from_utf8(TEXT).unwrap().encode_utf16());
    let (little, big): (Vec<_>, Vec<_>) =
        (units().flat_map(u16::to_le_bytes).collect(), units().flat_map(u16::to_be_bytes).collect());
    let others = [gzip(&little), big, [&[0; 100_000], TEXT].concat(), gzip(&[b"\xef\xbb\xbf", TEXT].concat())];
    for (member, content) in wrappings(TEXT).into_iter().chain(others.map(|content| ("", content))) {
        let opened = opens(&content);
        assert_eq!((opened.texts, opened.flaws), (vec![(member.to_owned(), TEXT.to_vec())], Vec::new()), "{content:?}");
    }
}

#[test]
fn a_cut_container_gives_a_beginning_and_says_so() {
    let text: Vec<_> =
        (0..40_000u64).flat_map(|index| format!("order {}\n", index * 7919 % 100_003).into_bytes()).collect();
    for (member, content) in wrappings(&text) {
        let opened = opens(&content[..content.len() * 3 / 4]);
        assert!(
            !opened.flaws.is_empty() && !opened.flaws.contains(&Flaw::NotText),
            "{member} {:?} {:?}",
            &content[..4],
            opened.flaws
        );
        assert!(opened.texts.iter().all(|(_, read)| text.starts_with(read)));
    }
    let cut = gzip(&text);
    assert!(opens(&cut[..cut.len() / 2]).texts[0].1.len() > text.len() / 3);
}

#[test]
fn containers_that_were_joined_are_all_read() {
    for (_, content) in wrappings(TEXT) {
        let opened = opens(&content.repeat(2));
        assert_eq!(
            opened.texts.iter().map(|(_, text)| text.len()).sum::<usize>(),
            2 * TEXT.len(),
            "{content:?} {:?}",
            opened.flaws
        );
    }
}

#[test]
fn any_damage_ends_without_a_panic() {
    for (_, mut content) in wrappings(TEXT) {
        for at in 0..content.len().min(600) {
            content[at] ^= 0x55;
            opens(&content);
            content[at] ^= 0x55;
        }
    }
}

#[test]
fn what_is_vast_or_deep_or_no_text_is_named() {
    let vast = vec![b'\n'; 8 << 20];
    for content in [gzip(&gzip(&vast)), zip("a", &gzip(&vast)), compressed(Container::Zstd, &tar("a", &vast))] {
        assert_eq!(opens(&content).flaws, [Flaw::TooLarge]);
    }
    assert_eq!(opens(&(0..9).fold(TEXT.to_vec(), |content, _| gzip(&content))).flaws, [Flaw::TooDeep]);
    assert_eq!(opens(b"PAR1\x15\x04\x15\x02\x00 more").flaws, [Flaw::NotText]);
    assert_eq!(opens(b"x^2 is \x1b[1mfine\x07\n").flaws, []);
}
