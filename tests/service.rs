//! `logbale serve` as a process: starting, stopping, outages, logs and metrics.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::Ordering;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::s3_server::Fault;
use crate::support::servers::{free_port, http_client};
use crate::support::service::Service;
use crate::support::until;

#[tokio::test]
async fn tokens_are_made_at_the_first_start_for_their_owner_alone_and_are_never_archived() {
    let (cli, port) = (Cli::new(), free_port());
    let (serve, url) = (format!("serve --listen 127.0.0.1:{port}"), format!("http://127.0.0.1:{port}/api/v1/jobs"));
    let running = cli.start(&serve);
    until("it listens", async || http_client().get(&url).send().await.is_ok()).await;
    let tokens = ["home/token", "home/token-read-only"].map(|name| std::fs::read_to_string(cli.path(name)).unwrap());
    assert_eq!(http_client().get(&url).bearer_auth(tokens[1].trim()).send().await.unwrap().status(), 200);
    assert_eq!(cli.path("home/token").metadata().unwrap().mode() & 0o777, 0o600);
    cli.run(&serve).exited(1).said("cannot listen on");
    running.signal(Signal::TERM);
    let log = running.wait().exited(0).stderr;
    assert!(tokens[0] != tokens[1] && !log.contains(tokens[0].trim()));
    cli.run("compress home").exited(1).said("all that it holds was skipped").printed("0 objects archived");
    std::fs::set_permissions(cli.path("home/token"), PermissionsExt::from_mode(0o644)).unwrap();
    cli.run(&serve).exited(2).said("chmod 600");
}

#[test]
fn a_wrong_or_unknown_key_stops_start_up_with_its_name_and_place() {
    for (text, cause) in [
        ("[serve]\n\nalow = []", "line 3: unknown field `alow`"),
        ("[serve]\nlisten = 'everywhere'", "line 2, listen: invalid socket address"),
        ("[serve]\nmax_jobs = 0", "line 2, max_jobs:"),
        ("[serve]\nallow = 's3://logs'", "line 2, allow: expected a list"),
        ("[serve]\nallow = ['ftp://x']", "`allow` under [serve]: ftp:// is not supported"),
        ("[temporal]\napikey = 'hunter2'", "line 2: unknown field `apikey`"),
        ("level = 20", "line 1, level: the compression level must be from 1 to 19"),
    ] {
        let cli = Cli::new();
        cli.write("home/logbale.toml", text);
        assert!(
            !cli.run(&format!("serve --listen 127.0.0.1:{}", free_port()))
                .exited(2)
                .said(cause)
                .stderr
                .contains("hunter2")
        );
    }
}

#[tokio::test]
async fn a_detached_job_waits_for_the_service_which_logs_and_counts_it() {
    let cli = Cli::new();
    cli.write_old("logs/x", "content\n");
    cli.ok("compress logs --detach --delete-sources").printed("job 1 is queued").said("no service is running");
    cli.ok("jobs list").printed("pending (queued)");
    cli.run("jobs wait 1").exited(1).said("logbale serve");
    let service = Service::start(&cli, "").await;
    service.ended(&json!({ "job_id": 1 })).await;
    until("the source is deleted", async || service.get("jobs/1").await["sources_deleted"] == 1).await;
    cli.write("logs/y", "more\n");
    cli.ok("compress logs --detach");
    assert_eq!(cli.ok("jobs wait 2 --json").counts(), [1, 0, 0]);
    cli.ok("sources add logs");

    let metrics = service.text("/metrics").await;
    for line in [
        "logbale_jobs{state=\"succeeded\"} 2",
        "logbale_queue_age_seconds 0",
        "logbale_bytes_in_total 13\n",
        "logbale_task_retries_total 0",
        "logbale_deletes_confirmed_total{outcome=\"deleted\"} 1\n",
        "logbale_deletes_unconfirmed_total{cause=\"throttled\"} 0",
        "logbale_ingestion_lag_seconds{source=\"1\"} 0",
    ] {
        assert!(metrics.contains(line), "no {line} in {metrics}");
    }
    let lines: Vec<Value> = service.daemon.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["job"] == 1 && line["task"] == 0 && line["message"] == "the task has committed"),
        "{lines:?}"
    );
}

#[tokio::test]
async fn sigterm_and_sigkill_leave_every_job_to_the_next_start() {
    for (signal, held) in
        [(Signal::TERM, "in/x"), (Signal::KILL, "in/x"), (Signal::TERM, "list-type"), (Signal::KILL, "list-type")]
    {
        let (server, cli) = start();
        server.bucket.put("in/x", "content");
        cli.ok("compress s3://logs/in --detach");
        let strikes = server.inject("GET", held, Fault::Hang, usize::MAX);
        let mut service = Service::start(&cli, "").await;
        until("the job is held", async || strikes.load(Ordering::SeqCst) > 0).await;
        service.daemon.signal(signal);
        assert_eq!(service.daemon.running.take().unwrap().wait().code, (signal == Signal::TERM).then_some(0));
        server.heal();
        service.daemon.restart();
        service.until_ready().await;
        assert_eq!(service.ended(&json!({ "job_id": 1 })).await["objects_archived"], 1);
        cli.ok("clean");
        cli.backdoor().await.assert_stored(cli.archive_files()).await;
    }
}

#[tokio::test]
async fn j4_the_service_stays_up_while_its_store_and_its_catalog_are_away() {
    let (server, mut cli) = start();
    server.bucket.put("in/x", "content");
    cli.ok("compress s3://logs/in --detach");
    // This ends any other command.
    cli.env.push(("LOGBALE_GIVE_UP_AFTER", "1ms".to_owned()));
    let strikes = server.inject("GET", "in/x", Fault::Refuse(503, "ServiceUnavailable"), usize::MAX);
    let service = Service::start(&cli, "").await;
    until("the store has been away for a while", async || strikes.load(Ordering::SeqCst) > 5).await;
    let mut backdoor = cli.backdoor().await;
    backdoor.run("BEGIN IMMEDIATE").await;
    server.heal();
    until("the catalog is missed", async || {
        service.daemon.log().contains("WARN") && server.take_requests().iter().any(|request| request.contains("in/x"))
    })
    .await;
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    assert_eq!(service.bare(Method::GET, "/health").send().await.unwrap().status(), 200);
    backdoor.run("COMMIT").await;
    assert_eq!(service.ended(&json!({ "job_id": 1 })).await["status"], "succeeded");
    assert!(service.text("/metrics").await.contains("logbale_task_retries_total 0"));
}

#[tokio::test]
async fn j13_expired_credentials_only_delay_and_a_vast_error_is_cut_cleanly() {
    let (server, cli) = start();
    ["good", "bad"].iter().for_each(|name| server.bucket.put(&format!("in/{name}"), *name));
    let strikes = server.inject("GET", "in/good", Fault::Refuse(400, "ExpiredToken"), 4);
    server.inject("GET", "in/bad", Fault::Refuse(400, "é€".repeat(200_000).leak()), usize::MAX);
    let service = Service::start(&cli, "--allow s3://logs").await;
    let job = service.ended(&service.post("jobs", json!({ "sources": ["s3://logs/in"] }), 201).await).await;
    assert_eq!((&job["objects_archived"], strikes.load(Ordering::SeqCst)), (&1.into(), 4));
    let message = job["message"].as_str().unwrap();
    assert!(message.ends_with("é€") && message.len() < 2000, "{message}");
    assert!(!format!("{job}{}", service.daemon.log()).contains(&cli.endpoint.secret_key));
}
