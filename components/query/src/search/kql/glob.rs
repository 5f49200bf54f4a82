//! Text with the wildcards `*` and `?`.

use regex::bytes::{Regex, RegexBuilder};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Character(char),
    AnyRun,
    AnyOne,
}

#[derive(Clone)]
pub struct Glob {
    /// Its characters, with a NUL for each wildcard.
    text: String,
    /// `None` if only `text` itself fits.
    regex: Option<Regex>,
}

impl Glob {
    pub fn new(units: &[Unit], ignore_case: bool) -> Result<Self, regex::Error> {
        let text =
            units.iter().map(|unit| if let Unit::Character(character) = unit { *character } else { '\0' }).collect();
        if !ignore_case && units.iter().all(|unit| matches!(unit, Unit::Character(_))) {
            return Ok(Self { text, regex: None });
        }
        // With no anchor at an end that is open, the search can skip to the literal.
        let (start, rest) = units.strip_prefix(&[Unit::AnyRun]).map_or((r"\A", units), |rest| ("", rest));
        let (end, rest) = rest.strip_suffix(&[Unit::AnyRun]).map_or((r"\z", rest), |rest| ("", rest));
        let piece = |unit: &Unit| match unit {
            Unit::Character(character) => regex::escape(character.encode_utf8(&mut [0; 4])),
            Unit::AnyRun => "(?-u:.)*".to_owned(),
            Unit::AnyOne => ".".to_owned(),
        };
        let pattern = format!("{start}{}{end}", rest.iter().map(piece).collect::<String>());
        Ok(Self {
            text,
            regex: Some(RegexBuilder::new(&pattern).dot_matches_new_line(true).case_insensitive(ignore_case).build()?),
        })
    }

    pub fn fits(&self, text: &[u8]) -> bool {
        self.regex.as_ref().map_or_else(|| text == self.text.as_bytes(), |regex| regex.is_match(text))
    }

    /// The only text that fits, if there is one.
    pub fn exact(&self) -> Option<&str> {
        self.regex.is_none().then_some(&self.text)
    }

    pub fn text(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// Its runs of characters that JSON can escape only with `\u00`.
    pub fn plain_runs(&self, ignore_case: bool) -> impl Iterator<Item = &[u8]> {
        // `k` and `s` have a third case, outside ASCII.
        let is_special = move |byte: &u8| {
            !(b' '..=b'~').contains(byte) || b"\"\\/".contains(byte) || (ignore_case && b"kKsS".contains(byte))
        };
        self.text().split(is_special).filter(|run| !run.is_empty())
    }
}
