//! `grep` against a plain scan of the originals.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;
use logbale_examples::{Kind, log};
use logbale_query::search::{Counting, GrepOptions, Search, Window};
use regex::bytes::RegexBuilder;

use crate::support::rig::{Rig, lines_with};

/// By key: each given line's number, whether it is selected, and a hash of its text.
type Lines = BTreeMap<String, Vec<(u64, bool, blake3::Hash)>>;

async fn grep(rig: &Rig, pattern: &str, options: GrepOptions, window: &Window) -> Lines {
    let (search, mut found) = (|| Search::new(lines_with(pattern, options), window.clone()), Lines::new());
    let (rows, _) = rig.search(search()).await;
    for row in &rows {
        found.entry(row.origin.location.key.to_string()).or_default().push((
            row.line,
            row.is_selected,
            blake3::hash(&row.text),
        ));
    }
    if options.before + options.after == 0 {
        let (_, counted) = rig.search(Search { listing: None, counting: Some(Counting::default()), ..search() }).await;
        assert_eq!(counted.matches, rows.len() as u64, "{pattern:?} with {options:?}");
    }
    found
}

/// Where a window is bounded, a line's time is the `2026-01-02 03:04:05.678` that it starts with, or that of the line before.
fn scan(rig: &Rig, pattern: &str, options: GrepOptions, window: &Window) -> Lines {
    let pattern = if options.fixed_strings { regex::escape(pattern) } else { pattern.to_owned() };
    let pattern = if options.whole_words { format!(r"\b{{start-half}}(?:{pattern})\b{{end-half}}") } else { pattern };
    let regex = RegexBuilder::new(&pattern).case_insensitive(options.ignore_case).build().unwrap();
    let spelled =
        |bound: Option<Timestamp>| bound.map(|time| time.strftime("%Y-%m-%d %H:%M:%S%.3f").to_string().into_bytes());
    let (since, until, mut found) = (spelled(window.since), spelled(window.until), Lines::new());
    for (key, bytes) in rig.stored("logs/") {
        let lines: Vec<_> =
            bytes.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line)).collect();
        let mut time = None;
        let is_selected = |&index: &usize| {
            time = lines[index].get(..23).filter(|start| start.starts_with(b"202")).or(time);
            time.is_none_or(|time| {
                since.as_deref().is_none_or(|since| time >= since) && until.as_deref().is_none_or(|until| time < until)
            }) && regex.is_match(lines[index]) != options.invert
        };
        let selected: Vec<_> =
            (0..lines.len()).filter(is_selected).take(options.max_count.unwrap_or(u64::MAX) as usize).collect();
        let mut given: Vec<_> = selected
            .iter()
            .flat_map(|index| index.saturating_sub(options.before)..lines.len().min(index + options.after + 1))
            .collect();
        given.sort();
        given.dedup();
        let given: Vec<_> = given
            .into_iter()
            .map(|index| (index as u64 + 1, selected.binary_search(&index).is_ok(), blake3::hash(lines[index])))
            .collect();
        found.extend(Some((key, given)).filter(|(_, given)| !given.is_empty()));
    }
    found
}

async fn assert_equal(rig: &Rig, pattern: &str, options: GrepOptions, window: &Window) -> bool {
    let wanted = scan(rig, pattern, options, window);
    assert!(grep(rig, pattern, options, window).await == wanted, "{pattern:?} with {options:?} in {window:?}");
    !wanted.is_empty()
}

/// Some bytes of a line of `text`, perhaps changed, and perhaps with wildcards.
fn pattern_from(rng: &mut Rng, text: &[u8], fixed: bool) -> String {
    let part = text[rng.usize(..text.len())..]
        .iter()
        .take(rng.usize(1..50))
        .take_while(|&&byte| byte != b'\n' && byte.is_ascii());
    let spell = |&byte: &u8| match rng.u8(..40) {
        0 => "7".to_owned(),
        1 => char::from(byte)
            .to_ascii_uppercase()
            .to_string()
            .replace(|character: char| !character.is_alphanumeric(), "Q"),
        _ if fixed => char::from(byte).to_string(),
        2 => ".".to_owned(),
        3 => r"[^x]*".to_owned(),
        4 => format!("(zz|{})+", regex::escape(&char::from(byte).to_string())),
        5 => r"\s?\S".to_owned(),
        6 => rng.choice([r"\b", r"\d+", "$", "^", r"\w"]).unwrap().to_owned(),
        _ => regex::escape(&char::from(byte).to_string()),
    };
    part.map(spell).collect()
}

#[tokio::test]
async fn generated_patterns_find_what_a_plain_scan_finds() {
    let mut rig = Rig::new().await;
    rig.output.target_archive_size = 150_000;
    let mut rng = Rng::with_seed(1);
    let ids = (0..900)
        .map(|_| format!("req-{:x} at 0x{:x} took {}.{}ms\r\n", rng.u64(..), rng.u32(..), rng.u8(..), rng.u8(..)));
    let texts = [
        log(Kind::Json, 1, 70_000),
        log(Kind::Access, 2, 70_000),
        log(Kind::Java, 3, 70_000),
        ids.collect::<String>().into_bytes(),
        format!(
            "{{\"Records\":[{}]}}\n",
            String::from_utf8(log(Kind::Json, 4, 9000)).unwrap().trim().replace('\n', ",")
        )
        .repeat(9)
        .into_bytes(),
        "é 12 naïve\n \n\nstraße-7 Kelvin \u{212a}9\t0x1f\t\n".repeat(3000).into_bytes(),
    ];
    texts
        .iter()
        .enumerate()
        .for_each(|(index, text)| rig.put(&format!("logs/{index}"), text[..text.len() - index % 2].to_vec()));
    rig.compress(&["logs"]).await;
    let mut matched = 0;
    for _ in 0..500 {
        let mut one_in = |count| rng.u8(..count) == 0;
        let options = GrepOptions {
            fixed_strings: one_in(2),
            ignore_case: one_in(4),
            whole_words: one_in(6),
            invert: one_in(20),
            max_count: one_in(5).then_some(3),
            before: if one_in(4) { 2 } else { 0 },
            after: if one_in(4) { 3 } else { 0 },
            whole_lines: false,
        };
        let text = &texts[rng.usize(..texts.len())];
        matched += u32::from(
            assert_equal(&rig, &pattern_from(&mut rng, text, options.fixed_strings), options, &Window::ALWAYS).await,
        );
    }
    assert!((150..460).contains(&matched), "{matched} of the patterns matched");
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_context_and_times_carry_across_blocks_that_are_skipped() {
    let mut rig = Rig::new().await;
    (rig.output.target_archive_size, rig.output.compression_level) = (1 << 30, 1);
    // Each line has a word of its own and takes its time from far above, so that every edge of a block has a hit beside it.
    let word = |index: usize| index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let line = |index: usize| match index % 1000 {
        0 => format!("2026-01-{:02} 00:00:00.000 {}\n", 1 + index / 1000, word(index)),
        _ => format!("<{}> {}\n", word(index), "pad ".repeat(250)),
    };
    let text: String = (0..28_000).map(line).collect();
    rig.put("logs/large", [&text, "long ", &"x".repeat(9 << 20), " end\nlast"].concat());
    rig.compress(&["logs"]).await;
    let archive = rig.stored("archives/").pop_first().unwrap().1;
    let blocks = logbale_archive::Manifest::from_tail(&archive, archive.len() as u64).unwrap().blocks;
    assert!(
        blocks.len() >= 6
            && blocks[1].summary.times.inherits
            && blocks.iter().any(|block| block.start == logbale_archive::Start::MidLine)
    );

    let day = |day: usize| format!("2026-01-{day:02}T00:00:00Z").parse().ok();
    let context = GrepOptions { before: 2, after: 2, ..GrepOptions::default() };
    for edge in [1, 3].map(|index| blocks[index].lines_before as usize) {
        for (index, today) in [edge - 1, edge].map(|index| (index, 1 + index / 1000)) {
            let pattern = format!("<{}>", word(index));
            assert!(assert_equal(&rig, &pattern, context, &Window::ALWAYS).await);
            assert!(
                assert_equal(
                    &rig,
                    &pattern,
                    GrepOptions::default(),
                    &Window { since: day(today), until: day(today + 1), ..Window::ALWAYS }
                )
                .await
            );
            assert!(
                !assert_equal(
                    &rig,
                    &pattern,
                    GrepOptions::default(),
                    &Window { since: day(today + 1), ..Window::ALWAYS }
                )
                .await
            );
        }
    }
    // The block before is read for its time, and its own first lines, which are too early, must stay out.
    let edge = blocks[3].lines_before as usize;
    let window = Window { since: day(1 + edge / 1000), until: day(2 + edge / 1000), ..Window::ALWAYS };
    assert!(assert_equal(&rig, "^<", context, &window).await);
    let far_back = GrepOptions { before: 10_000, ..GrepOptions::default() };
    assert!(assert_equal(&rig, &format!("<{}>", word(edge)), far_back, &Window::ALWAYS).await);
    for window in [Window::ALWAYS, Window { since: day(28), ..Window::ALWAYS }] {
        assert!(assert_equal(&rig, "^long|^last|^2026", context, &window).await);
    }
}
