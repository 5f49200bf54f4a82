//! `export`: its files' types, and each record once whatever happens.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use logbale_examples::{Kind, log};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::database::create_database;
use crate::support::s3_server::{Fault, S3Server};
use crate::support::servers::Server;
use crate::support::service::{Daemon, Service};
use crate::support::until;

const EXPORT: &str = "export * --to s3://logs/table --format jsonl --threads 1 --json";

#[test]
fn parquet_has_types_and_a_key_of_mixed_types_loses_none() {
    let cli = Cli::new();
    let records = [
        r#"{"ts":"2026-01-02T03:04:05Z","n":1,"x":1,"ok":true,"mixed":7,"a":{"b":"c"},"N":9007199254740993}"#,
        r#"{"ts":"2026-01-02T03:04:06Z","n":2,"x":0.5,"mixed":"seven","a":{"b":[1,2]},"N":0.5,"t":1700000000.123456789}"#,
    ];
    cli.write("logs/a", records.join("\n"));
    cli.ok("compress logs");
    cli.ok("export * --to table --format parquet").printed("2 records in 1 file");
    let file = SerializedFileReader::new(Bytes::from(cli.tree("table").into_values().next().unwrap())).unwrap();
    let cells = |row: parquet::record::Row| {
        let cells = row.get_column_iter().filter(|(name, _)| !["_object", "ts"].contains(&name.as_str()));
        cells.map(|(name, value)| format!("{name}={value:?}")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        file.get_row_iter(None).unwrap().map(|row| cells(row.unwrap())).collect::<Vec<_>>(),
        [
            r#"_time=TimestampMicros(1767323045000000) n=Long(1) x=Double(1.0) ok=Bool(true) mixed=Str("7") a_b=Str("c") N_2=Str("9007199254740993") t=Null"#,
            r#"_time=TimestampMicros(1767323046000000) n=Long(2) x=Double(0.5) ok=Null mixed=Str("seven") a_b=Str("[1,2]") N_2=Str("0.5") t=Str("1700000000.123456789")"#,
        ]
    );
    cli.run("export * --to table --format csv").exited(2).said("the files of an earlier export");
    cli.ok("export n>9 --to queued --detach");
    cli.run("export n>8 --to queued --detach").exited(2).said("job 3 is exporting to");
    cli.ok("export n>1 --to sheet --format csv --fields n,a.b --since 2026-01-02");
    assert_eq!(cli.tree("sheet").into_values().collect::<Vec<_>>(), [b"n,a.b\n2,\"[1,2]\"\n"]);
}

/// With so many archives that an export has two steps.
fn archived(database: Option<String>) -> (S3Server, Cli) {
    let (server, mut cli) = start();
    cli.database = database.or(cli.database.take());
    (0..260).for_each(|index| server.bucket.put(&format!("in/{index}"), log(Kind::Json, index, 1100)));
    cli.ok("compress s3://logs/in --to s3://logs/out --target-archive-size 1KiB");
    (server, cli)
}

fn assert_each_record_once(server: &S3Server) {
    let lines = |prefix: &str| {
        let texts = server
            .bucket
            .keys(prefix)
            .into_iter()
            .map(|key| server.bucket.0.lock().objects[&format!("{prefix}{key}")].bytes.clone());
        let mut lines: Vec<_> =
            String::from_utf8(texts.flatten().collect()).unwrap().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    assert!(lines("table/") == lines("in/") && server.bucket.keys("table/").len() == 2);
}

#[tokio::test]
async fn an_export_resumes_after_a_crash_and_after_a_failure() {
    let (server, cli) = archived(None);
    let (strikes, running) = (server.inject("PUT", "000001.jsonl", Fault::ApplyAndHang, 1), cli.start(EXPORT));
    until("a file is written", async || strikes.load(Ordering::SeqCst) > 0).await;
    running.kill();
    server.inject("PUT", "000001.jsonl", Fault::Refuse(403, "AccessDenied"), usize::MAX);
    cli.run(EXPORT).exited(1).said("resuming job 2").said("logbale jobs retry 2");
    server.heal();
    server.take_requests();
    cli.ok("jobs retry 2");
    assert!(!server.take_requests().iter().any(|request| request.contains("000000.jsonl")));
    assert_each_record_once(&server);
}

async fn export_through_the_api(server: &S3Server, cli: &Cli) {
    let service = Service::start(cli, "--allow s3://logs/table --to s3://logs/out").await;
    let body = |to: &str| json!({ "q": "*", "to": to, "format": "jsonl" });
    service.post("datasets/default/exports", body("s3://logs/elsewhere"), 403).await;
    let job = service.ended(&service.post("datasets/default/exports", body("s3://logs/table"), 201).await).await;
    assert_eq!(job["status"], "succeeded", "{job}");
    assert_each_record_once(server);
}

#[tokio::test]
async fn the_service_runs_an_export() {
    let (server, cli) = archived(None);
    export_through_the_api(&server, &cli).await;
}

#[tokio::test]
#[ignore = "needs Temporal: run `task test-servers`"]
async fn temporal_workers_run_an_export() {
    let ((_postgres, url), temporal) = tokio::join!(Server::postgres(), Server::temporal());
    let (server, mut cli) = archived(Some(create_database(&url).await));
    cli.env = vec![("LOGBALE_RUNNER", format!("temporal://127.0.0.1:{}", temporal.port))];
    let _workers = [(); 2].map(|()| Daemon::start(&cli, "worker"));
    export_through_the_api(&server, &cli).await;
}
