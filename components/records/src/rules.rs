//! A dataset's settings, ready for use, and what else decides how one object is read.

use std::sync::Arc;

use logbale_task_io::{DateOrder, Reading};
use regex::bytes::{Regex, RegexBuilder};

use crate::time::TimeFormat;

/// It rises with every change to this crate that can alter a [`Summary`](crate::Summary). That of release 0.1.0 is 0.
const VERSION: u32 = 1;
const MAX_PATTERNS: usize = 16;
const MAX_SETTING_LEN: usize = 4096;
const MAX_COMPILED_SIZE: usize = 10 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum BadSetting {
    #[error("the pattern is not valid: {0}")]
    Pattern(regex::Error),
    #[error("the pattern {0} gives no field; name a group, as in (?<status>\\d+)")]
    NoNames(String),
    #[error("the time format {0:?} is not valid: {1}; give one like \"%d.%m.%Y %H:%M:%S\"")]
    TimeFormat(String, String),
    #[error("a dataset may have {MAX_PATTERNS} patterns, and each setting {MAX_SETTING_LEN} bytes")]
    TooMuch,
}

#[derive(Debug)]
pub struct Rules {
    /// Stands for this release's rules and the dataset's settings. A summary holds only under the same.
    pub version: u32,
    pub(crate) timestamp_key: Option<String>,
    pub(crate) time_format: Option<TimeFormat>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) patterns: Vec<Regex>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { version: VERSION, timestamp_key: None, time_format: None, date_order: None, patterns: Vec::new() }
    }
}

impl Rules {
    /// Then a field can be any part of a line, or of the line that JSON carries.
    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn new(reading: &Reading) -> Result<Self, BadSetting> {
        let Reading { timestamp_key, time_format, date_order, patterns } = reading;
        let mut texts = patterns.iter().chain(timestamp_key).chain(time_format);
        if patterns.len() > MAX_PATTERNS || texts.any(|text| text.len() > MAX_SETTING_LEN) {
            return Err(BadSetting::TooMuch);
        }
        let compile = |pattern: &String| {
            let regex =
                RegexBuilder::new(pattern).size_limit(MAX_COMPILED_SIZE).build().map_err(BadSetting::Pattern)?;
            let has_names = regex.capture_names().flatten().next().is_some();
            if has_names { Ok(regex) } else { Err(BadSetting::NoNames(pattern.clone())) }
        };
        let format = |text: &String| TimeFormat::new(text).map_err(|cause| BadSetting::TimeFormat(text.clone(), cause));
        let settings = serde_json::to_vec(&(VERSION, reading)).expect("plain data always encodes");
        Ok(Self {
            // The top bit keeps it apart from every version without settings.
            version: if *reading == Reading::default() { VERSION } else { crc32fast::hash(&settings) | 1 << 31 },
            timestamp_key: timestamp_key.clone(),
            time_format: time_format.as_ref().map(format).transpose()?,
            date_order: *date_order,
            patterns: patterns.iter().map(compile).collect::<Result<_, _>>()?,
        })
    }
}

/// All that bears on how an object is read, but for its content.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub rules: Arc<Rules>,
    /// These two are its job's.
    pub timestamp_key: Option<Arc<str>>,
    pub unstructured: bool,
    /// The object's own time, which supplies a missing year.
    pub modified_ns: i64,
}

impl Context {
    pub fn at(&self, modified_ns: i64) -> Self {
        Self { modified_ns, ..self.clone() }
    }

    pub(crate) fn modified_micros(&self) -> i64 {
        self.modified_ns / 1000
    }

    /// The keys that are said to hold the time, with the one to try first.
    pub(crate) fn timestamp_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.rules.timestamp_key.as_deref().into_iter().chain(self.timestamp_key.as_deref()).map(str::as_bytes)
    }
}
