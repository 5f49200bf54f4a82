//! Made-up logs from a seed, for trying logbale and for its tests. No published figure rests on them.

#[cfg(feature = "strategies")]
pub mod strategies;

use std::io::{self, Write};
use std::path::Path;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

const ROUTES: [&str; 6] = ["/", "/cart", "/api/orders", "/api/search", "/static/app.js", "/health"];
const AGENTS: [&str; 3] = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", "curl/8.9.1", "kube-probe/1.33"];
const STACK_TRACE: &str = "java.net.SocketTimeoutException: Read timed out
\tat java.base/sun.nio.ch.NioSocketImpl.timedRead(NioSocketImpl.java:278)
\tat com.example.billing.Gateway.charge(Gateway.java:114)
\tat com.example.billing.Worker.run(Worker.java:52)";

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A service's JSON records.
    Json,
    /// A web server's access log.
    Access,
    /// A Java program's text, with stack traces.
    Java,
}

/// Whole lines of `kind`, at least `len` bytes of them. The same seed gives the same bytes.
pub fn log(kind: Kind, seed: u64, len: usize) -> Vec<u8> {
    let (mut rng, mut out) = (Rng::with_seed(seed), Vec::with_capacity(len + 512));
    let mut time = Timestamp::constant(1_767_225_600, 0) + SignedDuration::from_hours(24 * (seed % 1000) as i64);
    let mut order = 1_000_000 + seed;
    while out.len() < len {
        time += SignedDuration::from_millis(rng.i64(0..400));
        order += 1;
        write_line(&mut out, kind, &mut rng, time, order).expect("memory takes any write");
    }
    out
}

fn write_line(out: &mut Vec<u8>, kind: Kind, rng: &mut Rng, time: Timestamp, order: u64) -> io::Result<()> {
    let (route, user, took) =
        (rng.usize(..ROUTES.len()), rng.u32(..40) * rng.u32(1..12), rng.u32(1..30) * rng.u32(1..8));
    let (path, failed) = (ROUTES[route], rng.u8(..50) == 0);
    let (level, status) = if failed { ("ERROR", 503) } else { ("INFO", 200) };
    match kind {
        Kind::Json => writeln!(
            out,
            r#"{{"timestamp":"{time:.3}","level":"{level}","service":"shop","message":"request served","http":{{"path":"{path}","status":{status}}},"user":"user-{user}","order":{order},"took_ms":{took}}}"#
        ),
        Kind::Access => {
            let (time, agent, bytes) =
                (time.strftime("%d/%b/%Y:%H:%M:%S +0000"), AGENTS[user as usize % 3], 512 + 731 * route);
            writeln!(out, r#"192.0.2.{} - - [{time}] "GET {path} HTTP/1.1" {status} {bytes} "-" "{agent}""#, user % 256)
        }
        Kind::Java => {
            write!(
                out,
                "{} {level} [worker-{route}] com.example.billing.Worker - ",
                time.strftime("%Y-%m-%d %H:%M:%S%.3f")
            )?;
            if failed {
                writeln!(out, "cannot charge order {order}\n{STACK_TRACE}")
            } else {
                writeln!(out, "charged order {order} in {took} ms")
            }
        }
    }
}

/// Writes `days` of each kind of log under `directory`, with about `len` bytes in each file.
pub fn write_tree(directory: &Path, days: u64, len: usize) -> io::Result<()> {
    for day in 0..days {
        let directory = directory.join(format!("day-{:02}", day + 1));
        std::fs::create_dir_all(&directory)?;
        for (name, kind) in [("shop.jsonl", Kind::Json), ("access.log", Kind::Access), ("billing.log", Kind::Java)] {
            std::fs::write(directory.join(name), log(kind, day, len))?;
        }
    }
    Ok(())
}
