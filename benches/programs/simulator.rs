//! Lists and deletes by S3's and Azure's protocols, on loopback, and waits before each reply. It checks no signature.
//!
//! Its one bucket has keys such as `logs/3f9a0c1d22b7e845.log`, spread evenly. `GET /stats` gives its counts.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use clap::Parser;
use parking_lot::Mutex;

const AZURE_PATH: &str = "/account/";

#[derive(Clone, Copy, Parser)]
struct Options {
    #[arg(long)]
    keys: u64,
    #[arg(long, default_value_t = 30)]
    delay_ms: u64,
    /// The most keys that it deletes in a second. Up to a second's worth may come at once.
    #[arg(long, default_value_t = f64::MAX)]
    cap: f64,
}

struct Bucket {
    options: Options,
    /// Each key's number, in order, and whether it is still there.
    keys: Vec<(u64, bool)>,
    allowance: f64,
    refilled: Instant,
    deleted: u64,
    throttled: u64,
}

fn name(number: u64) -> String {
    format!("logs/{number:016x}.log")
}

impl Bucket {
    /// Up to `limit` keys, and whether more follow.
    fn list(&self, prefix: &str, after: &str, limit: usize) -> (Vec<String>, bool) {
        let first =
            self.keys.partition_point(|&(number, _)| name(number).as_str() <= after || name(number).as_str() < prefix);
        let there = self.keys[first..].iter().filter(|(_, there)| *there).map(|&(number, _)| name(number));
        let mut keys: Vec<_> = there.take_while(|key| key.starts_with(prefix)).take(limit + 1).collect();
        let more = keys.len() > limit;
        keys.truncate(limit);
        (keys, more)
    }

    /// `false` means that it is throttled.
    fn delete(&mut self, key: &str) -> bool {
        let (cap, now) = (self.options.cap, Instant::now());
        self.allowance =
            cap.min(self.allowance + cap * (now - std::mem::replace(&mut self.refilled, now)).as_secs_f64());
        if self.allowance < 1.0 {
            self.throttled += 1;
            return false;
        }
        self.allowance -= 1.0;
        let digits = key.strip_suffix(".log").and_then(|stem| stem.get(stem.len().checked_sub(16)?..));
        let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        if let Some(Ok(at)) = number.map(|number| self.keys.binary_search_by_key(&number, |(known, _)| *known)) {
            self.deleted += u64::from(std::mem::take(&mut self.keys[at].1));
        }
        true
    }

    fn s3_list(&self, query: impl Fn(&str) -> String) -> String {
        let after = ["continuation-token", "start-after", "marker"].map(&query).into_iter().max().unwrap_or_default();
        let (keys, more) = self.list(&query("prefix"), &after, query("max-keys").parse().unwrap_or(1000).min(1000));
        let mut xml = format!("<ListBucketResult><IsTruncated>{more}</IsTruncated><KeyCount>{}</KeyCount>", keys.len());
        if let Some(last) = keys.last().filter(|_| more) {
            let _ = write!(xml, "<NextContinuationToken>{last}</NextContinuationToken><NextMarker>{last}</NextMarker>");
        }
        for key in keys {
            let _ = write!(
                xml,
                "<Contents><Key>{key}</Key><LastModified>2026-01-02T03:04:05.000Z</LastModified><Size>1</Size>\
                <ETag>&quot;9dd4e461268c8034f5c8564e155c67a6&quot;</ETag><StorageClass>STANDARD</StorageClass></Contents>"
            );
        }
        xml + "</ListBucketResult>"
    }

    fn s3_delete(&mut self, body: &str) -> String {
        let mut xml = "<DeleteResult>".to_owned();
        for key in body.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next()) {
            let _ = match self.delete(key) {
                true => write!(xml, "<Deleted><Key>{key}</Key></Deleted>"),
                false => write!(xml, "<Error><Key>{key}</Key><Code>SlowDown</Code></Error>"),
            };
        }
        xml + "</DeleteResult>"
    }

    fn azure_list(&self, query: impl Fn(&str) -> String) -> String {
        let ((keys, more), mut xml) =
            (self.list(&query("prefix"), &query("marker"), 5000), "<EnumerationResults><Blobs>".to_owned());
        for key in &keys {
            let _ = write!(
                xml,
                "<Blob><Name>{key}</Name><Properties><Last-Modified>Fri, 02 Jan 2026 03:04:05 GMT</Last-Modified>\
                <Etag>0x8DC1</Etag><Content-Length>1</Content-Length><BlobType>BlockBlob</BlobType></Properties></Blob>"
            );
        }
        xml + "</Blobs><NextMarker>"
            + keys.last().filter(|_| more).map_or("", |last| last)
            + "</NextMarker></EnumerationResults>"
    }

    fn azure_delete(&mut self, body: &str) -> Response {
        let mut parts = String::new();
        for (id, key) in body.split("\r\nDELETE ").skip(1).filter_map(|rest| rest.split([' ', '?']).next()).enumerate()
        {
            let status = if self.delete(key) { "202 Accepted" } else { "503 Server Busy" };
            let _ = write!(
                parts,
                "--part\r\nContent-Type: application/http\r\nContent-ID: {id}\r\n\r\nHTTP/1.1 {status}\r\n\r\n"
            );
        }
        (StatusCode::ACCEPTED, [("content-type", "multipart/mixed; boundary=part")], parts + "--part--").into_response()
    }
}

async fn answer(State(bucket): State<Arc<Mutex<Bucket>>>, method: Method, uri: Uri, body: String) -> Response {
    let delay = Duration::from_millis(bucket.lock().options.delay_ms);
    tokio::time::sleep(delay).await;
    let query: HashMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
    let value = |name: &str| query.get(name).map(|value| value.to_string()).unwrap_or_default();
    let xml = |body: String| ([("server", "AmazonS3"), ("content-type", "application/xml")], body).into_response();
    let mut bucket = bucket.lock();
    match (method, uri.path().starts_with(AZURE_PATH)) {
        (Method::GET, _) if uri.path() == "/stats" => {
            format!("{} {}", bucket.deleted, bucket.throttled).into_response()
        }
        (Method::GET, false) if query.contains_key("versioning") => xml("<VersioningConfiguration/>".to_owned()),
        (Method::GET, false) => xml(bucket.s3_list(value)),
        (Method::GET, true) => bucket.azure_list(value).into_response(),
        (Method::POST, false) => xml(bucket.s3_delete(&body)),
        (Method::POST, true) => bucket.azure_delete(&body),
        (Method::DELETE, _) if bucket.delete(uri.path()) => StatusCode::NO_CONTENT.into_response(),
        (Method::DELETE, _) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        (Method::HEAD, false) if uri.path().trim_end_matches('/') == "/bucket" => StatusCode::OK.into_response(),
        _ => (StatusCode::NOT_FOUND, [("x-ms-error-code", "BlobNotFound")]).into_response(),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let options = Options::parse();
    let mut keys: Vec<_> = (1..=options.keys).map(|index| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15), true)).collect();
    keys.sort_unstable();
    let bucket = Bucket { options, keys, allowance: options.cap, refilled: Instant::now(), deleted: 0, throttled: 0 };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
    axum::serve(listener, routes.with_state(Arc::new(Mutex::new(bucket)))).await
}
