//! Parsers of the values of flags. Their errors say what to give.

use std::num::NonZeroU16;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::{SignedDuration, Span, SpanRelativeTo};

pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

pub fn threads(text: &str) -> Result<NonZeroU16, &'static str> {
    text.parse().map_err(|_| "give a whole number from 1 up")
}

pub fn memory(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|size| *size >= ByteSize::mb(200)).ok_or("give a size of at least 200MB, such as 2GB")
}

pub fn span(text: &str) -> Result<SignedDuration, &'static str> {
    let in_hours = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours());
    text.parse()
        .and_then(in_hours)
        .map_err(|_| "give a number with a unit, such as 30s, 5m, 2h, 90d or 4w; months and years have no fixed length")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    span(text)?.try_into().map_err(|_| "give a span that is not negative")
}

pub fn log_level(text: &str) -> Result<tracing::Level, &'static str> {
    text.to_ascii_lowercase().replace("warning", "warn").parse().map_err(|_| "give error, warn, info or debug")
}

/// `None` is for ever.
#[derive(Clone, Copy)]
pub struct Retain(pub Option<Duration>);

/// An age past which things are deleted. To jiff `6m` is minutes, and whoever types it here may mean months.
pub fn age(text: &str) -> Result<Duration, &'static str> {
    if text.trim().trim_start_matches(|digit: char| digit.is_ascii_digit()).trim().eq_ignore_ascii_case("m") {
        return Err("m could be minutes or months; give days, such as 180d, or minutes as 6min");
    }
    duration(text)
}

pub fn retain(text: &str) -> Result<Retain, &'static str> {
    if ["off", "forever"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(Retain(None));
    }
    let span = age(text)?;
    if span.is_zero() { Err("give a span that is longer than zero, or `off`") } else { Ok(Retain(Some(span))) }
}
