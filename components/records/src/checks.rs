//! Properties that hold for any input. Each panics if it does not.

use std::io;
use std::ops::ControlFlow;

use crate::{Context, Flaw, Limits, Member, Records, Sink, Style, names, open};

/// Records come in order, and reading their fields and times ends.
pub fn records_are_in_order(text: &[u8]) {
    for timestamp_key in [None, Some("a.t".into())] {
        let (context, mut last) = (Context { timestamp_key, ..Context::default() }, 0..0);
        let read = Records::new(Style::of(text, false, &context), context.clone()).read(text, false, |record| {
            assert!(record.range.start >= last.end || record.range == last);
            last = record.range.clone();
            record.time();
            let _ = record.fields(&mut |_, _| ControlFlow::Continue(()));
            Ok(())
        });
        assert_eq!(read.ok(), Some(text.len()));
        Style::at_cut(None, &text[..text.len() / 2], &text[text.len() / 2..], &context);
    }
    names::rotated(text);
}

/// Each text inside some content with its member's name, and each flaw.
#[derive(Debug, Default)]
pub struct Opened {
    pub texts: Vec<(String, Vec<u8>)>,
    pub flaws: Vec<Flaw>,
}

impl Sink for Opened {
    fn start(&mut self, member: &Member, _: &[u8], _: bool) {
        self.texts.push((String::from_utf8_lossy(&member.suffix).into_owned(), Vec::new()));
    }

    fn read(&mut self, text: &[u8], _: bool) -> io::Result<usize> {
        self.texts.last_mut().expect("a text has been started").1.extend_from_slice(text);
        Ok(text.len())
    }

    fn flaw(&mut self, _: &Member, flaw: Flaw) {
        self.flaws.push(flaw);
    }
}

/// Opening ends, within its limits.
pub fn opens(content: &[u8]) -> Opened {
    let (mut opened, limits) =
        (Opened::default(), Limits { always_unpacked: 1 << 20, expansion: 1, held_bytes: 4 << 20 });
    assert!(open(content, 0, limits, &mut opened).is_ok());
    assert!(opened.texts.iter().map(|(_, text)| text.len()).sum::<usize>() <= (2 << 20) + 1001 * content.len());
    opened
}
