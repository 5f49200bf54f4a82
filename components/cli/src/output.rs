//! Standard output, which takes results, and standard error, which takes progress and logs.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
pub use logbale_service::views::time;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Of many like messages, this many are shown.
pub const SHOWN: u64 = 10;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line to standard error, above any progress bar.
pub fn tell(line: impl Display) {
    // There is nowhere to report that standard error is closed.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{line}"));
}

/// Has `write` write to standard output, with no progress bar in its way.
pub fn above_bars<T>(write: impl FnOnce() -> T) -> T {
    if io::stdout().is_terminal() { BARS.suspend(write) } else { write() }
}

/// Tells the first few of some like lines, and counts the rest.
#[derive(Default)]
pub struct FirstFew(AtomicU64);

impl FirstFew {
    pub fn tell(&self, line: impl Display) {
        if self.0.fetch_add(1, Ordering::Relaxed) < SHOWN {
            tell(line);
        }
    }

    pub fn tell_rest(&self, what: &str) {
        if let Some(rest @ 1..) = self.0.load(Ordering::Relaxed).checked_sub(SHOWN) {
            tell(format_args!("warning: {rest} more {what}"));
        }
    }
}

/// A bar of bytes, which shows only on a terminal and goes when it is dropped.
pub fn progress_bar() -> ProgressBar {
    let template = "{spinner} {msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {left}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let style = style.with_key("left", |state: &ProgressState, out: &mut dyn fmt::Write| {
        if state.pos() > 0 {
            let _ = write!(out, "{:#} left", HumanDuration(state.eta()));
        }
    });
    BARS.add(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// A line of progress that has no end in sight.
pub fn spinner() -> ProgressBar {
    BARS.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
}

struct Log;

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = match *event.metadata().level() {
            Level::ERROR => "error:",
            Level::WARN => "warning:",
            _ => "note:",
        }
        .to_owned();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => line += &format!(" {value:?}"),
            name => line += &format!(" {name}={value:?}"),
        });
        tell(line);
    }
}

/// Libraries' logs stay off: those of cloud clients can hold credentials. A service's lines have their times,
/// and the ids of their job and task. They are JSON unless they go to a terminal.
pub fn start_logging(level: Option<Level>, is_service: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let (layer, default) = match (is_service, io::stderr().is_terminal()) {
        (false, _) => (Log.boxed(), Level::WARN),
        (true, true) => (lines.boxed(), Level::INFO),
        (true, false) => (lines.json().flatten_event(true).with_current_span(false).boxed(), Level::INFO),
    };
    let subscriber = tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("logbale", level.unwrap_or(default)));
    tracing::subscriber::set_global_default(subscriber).expect("logging starts once");
}

pub fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout())
}

pub fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Writes an indented line for each count that is not zero.
pub fn write_counts(out: &mut impl Write, counts: &[(u64, &str)]) -> io::Result<()> {
    counts.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| writeln!(out, "  {count} {what}"))
}

pub fn size(bytes: u64) -> impl Display {
    ByteSize(bytes).display().si()
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As in `in 1.2 s, 310.4 MB/s`.
pub fn speed(bytes: u64, elapsed: Duration) -> String {
    format!("in {:.1} s, {}/s", elapsed.as_secs_f64(), size((bytes as f64 / elapsed.as_secs_f64()) as u64))
}

/// As in `90d` or `9m 58s`, to the second.
pub fn span(span: Duration) -> String {
    let seconds = span.as_secs() + u64::from(span.subsec_nanos() > 0);
    let units = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let parts: Vec<_> =
        units.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") }
}
