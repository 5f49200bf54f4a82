//! The real binary as a service, and a client of its API.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::cli::{Cli, Running};
use super::servers::{free_port, http_client};
use super::until;

pub const TOKEN: &str = "a-token-for-the-tests";
pub const READ_ONLY_TOKEN: &str = "a-read-only-token-for-the-tests";

/// A process that runs until it is stopped, with its log in a file.
pub struct Daemon {
    command: Command,
    log: PathBuf,
    pub running: Option<Running>,
}

impl Daemon {
    pub fn start(cli: &Cli, line: &str) -> Self {
        let (mut command, log) = (cli.command(line), cli.path(format!("log-{}", fastrand::u64(..))));
        command
            .stderr(File::create(&log).unwrap())
            .envs([("LOGBALE_TOKEN", TOKEN), ("LOGBALE_READ_ONLY_TOKEN", READ_ONLY_TOKEN)]);
        Self { running: Some(Running::of(&mut command)), command, log }
    }

    /// Kills it with SIGKILL, if it is running, and starts it again.
    pub fn restart(&mut self) {
        self.running.take().into_iter().for_each(Running::kill);
        self.running = Some(Running::of(&mut self.command));
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        self.running.as_ref().unwrap().signal(signal);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            log.lines()
                .filter(|line| !line.contains("INFO"))
                .rev()
                .take(10)
                .for_each(|line| eprintln!("its log: {line}"));
        }
    }
}

pub struct Service {
    pub daemon: Daemon,
    pub url: String,
    client: reqwest::Client,
}

impl Service {
    pub async fn start(cli: &Cli, flags: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let daemon = Daemon::start(cli, format!("serve --listen {address} {flags}").trim());
        let service = Self { daemon, url: format!("http://{address}"), client: http_client() };
        service.until_ready().await;
        service
    }

    pub async fn until_ready(&self) {
        let is_ready =
            async || self.bare(Method::GET, "/health/ready").send().await.is_ok_and(|reply| reply.status() == 200);
        until("the service is ready", is_ready).await;
    }

    /// With no token.
    pub fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/api/v1/" }))
    }

    /// A `path` that does not start with a slash is under `/api/v1/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.bare(method, path).bearer_auth(TOKEN)
    }

    pub async fn get(&self, path: &str) -> Value {
        answer(self.request(Method::GET, path), 200).await
    }

    pub async fn post(&self, path: &str, body: Value, status: u16) -> Value {
        answer(self.request(Method::POST, path).json(&body), status).await
    }

    pub async fn text(&self, path: &str) -> String {
        self.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// The job, once it has ended.
    pub async fn ended(&self, job: &Value) -> Value {
        let job = self.get(&format!("jobs/{}/wait?timeout_seconds=120", job["job_id"])).await;
        assert!(job["finished_at"].is_string(), "{job}");
        job
    }

    /// Waits until the dataset has that many objects.
    pub async fn until_archived(&self, dataset: &str, objects: u64) {
        let has_them = async || {
            let datasets = self.get("datasets").await;
            datasets["items"]
                .as_array()
                .unwrap()
                .iter()
                .any(|found| found["dataset"] == dataset && found["objects"] == objects)
        };
        until(&format!("{dataset} has {objects} objects"), has_them).await;
    }
}

/// The body of a reply that must have `status`. An empty one is null.
pub async fn answer(request: RequestBuilder, status: u16) -> Value {
    let reply = request.send().await.unwrap();
    let (found, url, body) = (reply.status(), reply.url().clone(), reply.text().await.unwrap());
    assert_eq!(found, status, "{url}: {body}");
    if body.is_empty() { Value::Null } else { serde_json::from_str(&body).unwrap() }
}

#[track_caller]
pub fn assert_says(problem: &Value, text: &str) {
    assert!(problem["error"].as_str().unwrap().contains(text), "no {text:?} in {problem}");
}
