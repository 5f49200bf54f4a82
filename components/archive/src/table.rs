//! The manifest's table of objects. It is a line of text for each, which the log codec packs well.

use std::io::Write;

use logbale_records::Container;
use logbale_task_io::{Key, ObjectMeta};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::{Entry, Hash, SourceContainer};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const NO_CONTAINER: &str = "plain";

/// The table's text, and its hashes.
pub fn write(entries: &[Entry]) -> (Vec<u8>, Vec<u8>) {
    let (mut text, mut hashes) = (Vec::new(), Vec::new());
    for entry in entries {
        let ObjectMeta { key, version, size, modified_ns } = &entry.meta;
        let (key, version) = (percent_encode(key, ESCAPED), percent_encode(version.as_bytes(), ESCAPED));
        let (store, len) = (entry.store, entry.content_len());
        let container = entry.source.map_or(NO_CONTAINER, |source| source.container.name());
        writeln!(text, "{container} {store} {size} {len} {modified_ns} {version} {key}")
            .expect("memory takes any write");
        hashes.extend(entry.hash.0);
        hashes.extend(entry.source.iter().flat_map(|source| source.hash.0));
    }
    (text, hashes)
}

pub fn read(text: &[u8], hashes: &[u8]) -> Option<Vec<Entry>> {
    let mut hashes = hashes.as_chunks().0.iter().copied().map(Hash);
    let mut end = 0u64;
    let entry = |line: &str| {
        let mut fields = line.split(' ');
        let mut field = || fields.next();
        let (container, store, size, len) =
            (field()?, field()?.parse().ok()?, field()?.parse().ok()?, field()?.parse().ok()?);
        let modified_ns = field()?.parse().ok()?;
        let version = percent_decode_str(field()?).decode_utf8().ok()?.into_owned();
        let meta = ObjectMeta { key: Key(percent_decode_str(field()?).collect()), version, size, modified_ns };
        let hash = hashes.next()?;
        let source = match container {
            NO_CONTAINER => None,
            name => Some(SourceContainer {
                container: Container::ALL.into_iter().find(|known| known.name() == name)?,
                hash: hashes.next()?,
            }),
        };
        let start = end;
        end = end.checked_add(len)?;
        Some(Entry { store, meta, content: start..end, hash, source })
    };
    str::from_utf8(text).ok()?.lines().map(entry).collect()
}
