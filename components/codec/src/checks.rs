//! Properties that hold for any input. Each panics if it does not.
//!
//! These call the codecs directly, since a block hides a codec's fault by falling back to another.

use crate::formats::{self, COLUMNS, MIXED_COLUMNS, MIXED_ROWS, ROWS, with_head};
use crate::level::Effort;
use crate::{Columns, Cut, Head, Kinds, Unread};

/// `plain` in the log codec of `level`, checked to come back whole and in parts. `None` means that the codec declined it.
pub fn round_trip(plain: &[u8], level: u8) -> Option<Vec<u8>> {
    // Small inputs get as many batches and parts as large ones.
    let effort = Effort { zstd_level: 1, least_batch_work: plain.len() / 8, lone_words: 16, ..Effort::of(level) };
    let marks = plain.iter().enumerate().skip(1).filter(|&(at, &byte)| byte == b'{' || at % 4099 == 0);
    let cuts: Vec<_> = marks.map(|(at, _)| Cut { at, ends_share: at % 3 == 0 }).collect();
    let stored = formats::encode(effort.codec(), plain, &cuts, &effort)?;
    let check = |read: &dyn Fn(Head<'_>) -> Result<(), Unread>| {
        with_head(effort.codec(), &stored, plain.len(), read).expect("it can be read");
    };
    check(&|mut head| {
        let filter = head.filter()?;
        for (start, len) in
            (0..plain.len()).step_by(plain.len() / 16 + 1).zip([1, 2, 3, 5, 9, 17, 40, 70].iter().cycle())
        {
            let part = &plain[start..plain.len().min(start + len)];
            assert!(filter.may_hold(part), "{} was ruled out", part.escape_ascii());
        }
        assert!(Columns::new(head)?.into_text()? == plain, "it came back changed");
        Ok(())
    });
    check(&|head| segments_come_back(Columns::new(head)?, plain, &cuts));
    Some(stored)
}

/// Any segment can be read alone, in any order, and the statistics hold for its values.
fn segments_come_back(mut columns: Columns<'_>, plain: &[u8], cuts: &[Cut]) -> Result<(), Unread> {
    let line_starts = memchr::memchr_iter(b'\n', plain).map(|at| at + 1);
    let mut starts: Vec<_> = line_starts.chain(cuts.iter().map(|cut| cut.at)).chain([0, plain.len()]).collect();
    starts.sort_unstable();
    starts.dedup();
    let segments = columns.segments();
    assert_eq!(segments.shape_of.len() + 1, starts.len());
    let shares = cuts.iter().filter(|cut| cut.ends_share).map(|cut| cut.at);
    assert!(segments.shares[1..].iter().map(|&segment| starts[segment as usize]).eq(shares));
    for index in
        [3, 0, 7, 5].map(|eighths| segments.shape_of.len() * eighths / 8).into_iter().filter(|_| !plain.is_empty())
    {
        let (text, _) = columns.render(&segments, &[index as u32])?;
        assert!(text == plain[starts[index]..starts[index + 1]], "a segment came back changed");
        for hole in columns.items(segments.shape(index as u32)).filter_map(|item| item.hole) {
            let (mut value, statistics) = (Vec::new(), columns.statistics(hole.column));
            columns.spell(hole.column, columns.ids(&segments, hole, &[index as u32])[0], &mut value)?;
            let number = |text: &[u8]| String::from_utf8_lossy(text).parse::<f64>().expect("it is a number");
            assert!(
                statistics
                    .bounds()
                    .is_none_or(|[least, greatest]| (number(&least)..=number(&greatest)).contains(&number(&value)))
            );
            assert!(statistics.kinds.has(&[Kinds::WILD]) || !value.contains(&b'"'));
        }
    }
    Ok(())
}

/// Whatever `bytes` are, and with no checksum to stop them, a reader gives an error or `len` bytes.
pub fn reads_safely(bytes: &[u8], len: usize) {
    for codec in [ROWS, MIXED_ROWS] {
        assert!(crate::decode(codec, bytes, len, None).ok().is_none_or(|plain| plain.len() == len));
    }
    for codec in [COLUMNS, MIXED_COLUMNS] {
        let read = |mut head: Head<'_>| {
            head.checks_parts = false;
            let mut columns = Columns::new(head)?;
            let segments = columns.segments();
            let some: Vec<_> = (0..segments.shape_of.len() as u32 / 2).step_by(3).collect();
            columns.render(&segments, &some)?;
            columns.into_text()
        };
        assert!(with_head(codec, bytes, len, read).is_none_or(|plain| plain.len() == len));
    }
}

/// As [`reads_safely`], for a real block of `plain` with `damage` in it: each three bytes are a place and bits to flip there.
pub fn survives_damage(plain: &[u8], level: u8, damage: &[u8]) {
    if let Some(mut stored) = round_trip(plain, level) {
        for &[low, high, bits] in damage.as_chunks().0 {
            let at = usize::from(u16::from_le_bytes([low, high])) % stored.len();
            stored[at] ^= bits;
        }
        reads_safely(&stored, plain.len());
    }
}
