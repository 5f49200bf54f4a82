//! One store is away, and the others are not.

use logbale_examples::{Kind, log};
use serde_json::{Value, json};

use crate::s3::start;
use crate::support::database::create_database;
use crate::support::s3_server::Fault;
use crate::support::servers::Server;
use crate::support::service::{Daemon, Service};
use crate::support::{random_bytes, until};

#[tokio::test]
async fn j18_jobs_on_other_stores_go_on_and_those_that_wait_say_for_what() {
    // Reads that hang, writes that are refused, and listings that hang.
    for (method, pattern, fault) in [
        ("GET", "/in/", Fault::Hang),
        ("PUT", ".bale", Fault::Refuse(503, "SlowDown")),
        ("GET", "list-type", Fault::Hang),
    ] {
        let (server, cli) = start();
        cli.write("home/logbale.toml", "store_timeout = '4s'\nthreads = 2\n[serve]\nmax_jobs = 4");
        cli.write("logs/tiny", "8 bytes\n");
        for index in 0..12 {
            // The first is sent in parts while more of it is being packed.
            let bytes = if index == 0 { random_bytes(0, 40 << 20) } else { log(Kind::Json, index, 1_100_000) };
            server.bucket.put(&format!("in/{index}/x"), bytes);
            cli.ok(&format!("compress s3://logs/in/{index} --to s3://logs/out --level 1 --detach"));
        }
        server.inject(method, pattern, fault, usize::MAX);
        let service = Service::start(&cli, &format!("--allow {}", cli.path("logs").display())).await;
        let local = service.post("jobs", json!({ "sources": [cli.path("logs")] }), 201).await;
        assert_eq!(service.ended(&local).await["status"], "succeeded");
        let says_why = |job: &Value| job["waiting_for"].as_str().is_some_and(|cause| cause.contains("s3://logs"));
        let waiting =
            async || service.get("jobs").await["items"].as_array().unwrap().iter().filter(|job| says_why(job)).count();
        until("each job says what it waits for", async || waiting().await == 12).await;
        cli.ok("jobs show 1").printed("waits for      s3://logs/");

        server.heal();
        service.until_archived("default", 13).await;
        until("no job waits", async || waiting().await == 0).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal: run `task test-servers`"]
async fn j18_a_temporal_worker_takes_other_tasks_while_some_wait_for_a_store() {
    let ((server, mut cli), ((_database, url), temporal)) =
        (start(), tokio::join!(Server::postgres(), Server::temporal()));
    cli.database = Some(create_database(&url).await);
    cli.env = vec![
        ("LOGBALE_RUNNER", format!("temporal://127.0.0.1:{}", temporal.port)),
        ("LOGBALE_SHARED_FILES", "true".to_owned()),
    ];
    cli.write("home/logbale.toml", "store_timeout = '4s'\nthreads = 1\nlease = '6s'");
    cli.write("logs/tiny", "8 bytes\n");
    (0..6).for_each(|index| server.bucket.put(&format!("in/{index}"), log(Kind::Json, index, 1_100_000)));
    cli.ok("compress s3://logs/in --target-archive-size 1MB --detach");
    server.inject("GET", "/in/", Fault::Hang, usize::MAX);
    let (service, _worker) = (Service::start(&cli, "").await, Daemon::start(&cli, "worker"));
    until("the job waits", async || service.get("jobs/1").await["waiting_for"].is_string()).await;
    cli.ok("compress logs");
    // Only their heartbeats keep the waiting tasks for longer than a lease.
    tokio::time::sleep(std::time::Duration::from_secs(8)).await;
    server.heal();
    assert_eq!(service.ended(&json!({ "job_id": 1 })).await["objects_archived"], 6);
    assert_eq!(cli.backdoor().await.count("archives").await, 7);
}
