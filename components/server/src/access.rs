//! Who may call, and which locations they may name.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use logbale_task_io::{Location, Reach};
use uuid::Uuid;

use crate::problem::{Problem, Result};
use crate::{Server, Shared};

const MIN_TOKEN_LEN: usize = 16;

/// Only their hashes are held, and those compare in constant time.
pub struct Tokens {
    full: blake3::Hash,
    read_only: blake3::Hash,
}

/// The token in the file at `path`, which is made if it is not there.
fn token_at(path: &Path) -> io::Result<blake3::Hash> {
    let failed = |cause: String| io::Error::other(format!("the token file {}: {cause}", path.display()));
    if !path.try_exists()? {
        // It gets its name once it is whole, and another process's stands if that came first.
        let draft = path.with_extension(Uuid::new_v4().to_string());
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        writeln!(file, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()).and_then(|()| file.sync_all())?;
        let linked = fs::hard_link(&draft, path);
        fs::remove_file(draft)?;
        linked.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
    }
    if fs::metadata(path)?.mode() & 0o077 != 0 {
        return Err(failed("others may read or write it; `chmod 600` it".to_owned()));
    }
    let text = fs::read_to_string(path).map_err(|error| failed(error.to_string()))?;
    hash_of(text.trim_start_matches('\u{feff}')).map_err(failed)
}

fn hash_of(token: &str) -> std::result::Result<blake3::Hash, String> {
    let token = token.trim();
    let is_fit = token.len() >= MIN_TOKEN_LEN && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_fit
        .then(|| blake3::hash(token.as_bytes()))
        .ok_or(format!("a token is {MIN_TOKEN_LEN} or more ASCII characters, with no spaces"))
}

impl Tokens {
    /// In the home: the full token's file, and the read-only one's.
    pub const FILES: [&str; 2] = ["token", "token-read-only"];
    /// Each of these stands in for its file.
    pub const VARIABLES: [&str; 2] = ["LOGBALE_TOKEN", "LOGBALE_READ_ONLY_TOKEN"];

    pub fn load(home: &Path) -> io::Result<Self> {
        let load = |index: usize| match std::env::var(Self::VARIABLES[index]) {
            Ok(token) => {
                hash_of(&token).map_err(|cause| io::Error::other(format!("{}: {cause}", Self::VARIABLES[index])))
            }
            Err(_) => token_at(&home.join(Self::FILES[index])),
        };
        let (full, read_only) = (load(0)?, load(1)?);
        if full == read_only {
            Err(io::Error::other("the two tokens must differ"))
        } else {
            Ok(Self { full, read_only })
        }
    }
}

pub async fn require_token(State(service): Shared, request: Request, next: Next) -> Result<Response> {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .and_then(|(_, token)| hash_of(token).ok());
    match given {
        Some(given) if given == service.tokens.full => {}
        Some(given) if given == service.tokens.read_only && matches!(*request.method(), Method::GET | Method::HEAD) => {
        }
        Some(given) if given == service.tokens.read_only => {
            return Err(Problem::new(StatusCode::FORBIDDEN, "the token is read-only"));
        }
        _ => {
            let advice = "send `Authorization: Bearer TOKEN`, with the token from the service's home";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
    }
    Ok(next.run(request).await)
}

/// What callers may name as sources, destinations and queues.
#[derive(Default)]
pub struct Allowed {
    pub locations: Vec<Location>,
    pub queues: Vec<String>,
}

pub(crate) fn forbidden(what: impl std::fmt::Display, setting: &str) -> Problem {
    Problem::new(
        StatusCode::FORBIDDEN,
        format!("the service may not use {what}; add it to `{setting}` under [serve] in logbale.toml"),
    )
}

impl Allowed {
    /// Some servers resolve `..` in a key, so a key that has it is never inside anything.
    fn has(&self, location: &Location) -> bool {
        !location.key.split(|&byte| byte == b'/' || byte == b'\\').any(|name| name == b"..")
            && self.locations.iter().any(|allowed| allowed.covers(&location.store, &location.key))
    }

    pub fn require(&self, location: &Location, reach: Reach) -> Result<()> {
        // As a plain prefix, `logs` reaches `logs2`. One that is inside what is allowed reaches only what is.
        let is_inside = |allowed: &Location| {
            allowed.store == location.store && location.key.starts_with(&allowed.key.as_directory())
        };
        let is_allowed = self.has(location) && (reach != Reach::Prefixed || self.locations.iter().any(is_inside));
        if is_allowed { Ok(()) } else { Err(forbidden(location, "allow")) }
    }

    pub fn require_queue(&self, url: &str) -> Result<()> {
        if self.queues.iter().any(|allowed| allowed == url) { Ok(()) } else { Err(forbidden("that queue", "queues")) }
    }
}

impl Server {
    /// A location that is only looked up in the catalog.
    pub(crate) async fn locate(&self, text: &str) -> Result<Location> {
        self.query.stores.resolve_origin(text.as_ref()).await.map_err(Problem::invalid)
    }

    /// A location that is to be read or written. A refusal does not say where a symlink leads.
    pub(crate) async fn locate_allowed(&self, text: &str) -> Result<Location> {
        Some(self.locate(text).await?)
            .filter(|location| self.allowed.has(location))
            .ok_or_else(|| forbidden(text, "allow"))
    }
}
