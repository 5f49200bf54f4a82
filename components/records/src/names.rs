//! What a file's name says of the log that it is a part of.

use std::sync::LazyLock;

use regex::bytes::Regex;

pub const COMPRESSED_ENDINGS: [&[u8]; 7] = [b".gz", b".zst", b".xz", b".bz2", b".lz4", b".zip", b".lzma"];
/// A number after one of these counts rotations. After anything else it may be a host's or a worker's.
const LOG_ENDINGS: [&str; 18] = [
    ".log", "_log", "-log", ".json", ".jsonl", ".ndjson", ".txt", ".out", ".err", ".csv", ".info", ".warn", "syslog",
    "messages", "secure", "maillog", "cron", "dmesg",
];

/// A mark of rotation at the end of a name, or before its extension: a date, a number, or both.
static ROTATED: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"[-._]_?(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_.T]?\d(?:[-\d_.:]{0,18}\d)?)?";
    let mark = format!(
        r"{date}|[-.]\d{{10}}|_\d\d\.\d\d\.\d\d_[\d.]{{8}}|\.[\d:]{{8}}-[\d:]{{8}}|(?<number>\.\d{{1,4}})|\.old"
    );
    Regex::new(&format!(r"(?s-u)\A(?<stem>.*?[^-._\d]\d*)(?:{mark})(?<extension>\.[a-z]{{3,6}})?\z"))
        .expect("the pattern is valid")
});

/// `key` without the ending that compression gave it.
pub fn uncompressed(key: &[u8]) -> &[u8] {
    COMPRESSED_ENDINGS.iter().find_map(|ending| key.strip_suffix(*ending)).unwrap_or(key)
}

/// What a rotated file's name says.
#[derive(Debug, PartialEq, Eq)]
pub struct Rotated {
    /// The key that it was written under.
    pub live: Vec<u8>,
    /// Its number, if that rises at each rotation as in `app.log.1`. A dated file keeps its name.
    pub number: Option<u32>,
}

pub fn rotated(key: &[u8]) -> Option<Rotated> {
    let key = uncompressed(key);
    let (directory, name) = key.split_at(memchr::memrchr(b'/', key).map_or(0, |at| at + 1));
    // Nearly every name is turned away here, since this is asked of every object.
    let marked = name.rsplitn(2, |&byte| byte == b'.').nth(usize::from(!name.last()?.is_ascii_digit()))?;
    let digits = marked.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let is_marked =
        digits > 0 && matches!(marked[..marked.len() - digits].last(), None | Some(b'-' | b'.' | b'_' | b':' | b'T'));
    if !is_marked && !name.ends_with(b".old") {
        return None;
    }
    let found = ROTATED.captures(name)?;
    let (stem, extension) = (&found["stem"], found.name("extension").map_or(&[][..], |found| found.as_bytes()));
    let is_log = LOG_ENDINGS.iter().any(|ending| stem.ends_with(ending.as_bytes()));
    let number = found.name("number").filter(|_| is_log && extension.is_empty());
    let number = number.and_then(|number| str::from_utf8(&number.as_bytes()[1..]).ok()?.parse().ok());
    Some(Rotated { live: [directory, stem, extension].concat(), number })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_is_told_from_other_numbers() {
        let live = |name: &str| {
            rotated(name.as_bytes())
                .map(|found| (String::from_utf8_lossy(&found.live).into_owned(), found.number.is_some()))
        };
        for name in ["d/app.log.1", "d/app.log.12.gz"] {
            assert_eq!(live(name), Some(("d/app.log".to_owned(), true)), "{name}");
        }
        for name in [
            "app.log-20260102.gz",
            "app.log.2026-01-02",
            "app.log-2026010203",
            "app.log-20260102-1767323045",
            "app.log.old",
            "app.log.1767323045",
            "app__2026-01-02_03-04-05.log",
            "app.03:00:00-04:00:00.log.gz",
            "app.1.log",
            "app-2026-01-02.0.log.gz",
            "app-2026-01-02T03-04-05.678.log",
        ] {
            assert_eq!(live(name), Some(("app.log".to_owned(), false)), "{name}");
        }
        assert_eq!(live("web2.1"), Some(("web2".to_owned(), false)));
        for name in [
            "app.log",
            "app.log.gz",
            "10.0.0.1",
            "syslog-10.0.0.1",
            "app.log.10.0.0.2",
            "node-1.log",
            "web1.log",
            "1.log",
            "d/",
        ] {
            assert_eq!(live(name), None, "{name}");
        }
    }
}
