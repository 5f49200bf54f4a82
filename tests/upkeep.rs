//! What a user needs before and after archiving: estimates, true savings, standard input, old versions, storage classes
//! and retention by event time.

use logbale_examples::{Kind, log};
use logbale_records::Container;
use reqwest::Method;
use serde_json::{Value, json};

use crate::inputs::compress;
use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::random_bytes;
use crate::support::s3_server::Fault;
use crate::support::service::{Service, answer};

#[track_caller]
fn assert_near(estimate: &Value, actual: &Value) {
    let share = estimate.as_f64().unwrap() / actual.as_f64().unwrap();
    assert!((0.75..1.25).contains(&share), "{estimate} against {actual}");
}

#[tokio::test]
async fn an_estimate_is_near_and_writes_nothing() {
    let (server, cli) = start();
    for index in 0..30 {
        server.bucket.put(&format!("in/{index}.json.gz"), compress(Container::Gzip, &log(Kind::Json, index, 50_000)));
        server.bucket.put(&format!("in/{index}.log"), log(Kind::Java, index, 30_000));
    }
    let estimate = cli.ok("estimate s3://logs/in s3://logs/in/1.log --to s3://logs/out --json").json();
    cli.ok("estimate s3://logs/in --include log$").printed("30 objects: about");
    assert!(server.take_requests().iter().all(|request| !request.starts_with("PUT")) && !cli.path("home").exists());
    let job = cli.ok("compress s3://logs/in --to s3://logs/out --json").json();
    assert_eq!([&estimate["objects"], &estimate["source_bytes"]], [&job["objects_archived"], &job["source_bytes"]]);
    assert_near(&estimate["estimated_bytes"], &job["compressed_bytes"]);
    assert_near(&estimate["estimated_uncompressed_bytes"], &job["uncompressed_bytes"]);
    assert_eq!([&estimate["read_requests"], &estimate["write_requests"]], [60, 2]);

    let service = Service::start(&cli, "--allow s3://logs/in").await;
    let asked = service.post("estimates", json!({ "sources": ["s3://logs/in"] }), 200).await;
    assert_eq!(asked["estimated_bytes"], estimate["estimated_bytes"]);
    service.post("estimates", json!({ "sources": ["s3://logs/out"] }), 403).await;
}

#[test]
fn an_estimate_reads_a_tenth_of_a_large_source() {
    let ((server, cli), text) = (start(), bytes::Bytes::from(log(Kind::Access, 1, 1_000_000)));
    (0..130).for_each(|index| server.bucket.put(&format!("in/{index}"), text.clone()));
    let estimate = cli.ok("estimate s3://logs/in --json").json();
    assert_eq!(estimate["source_bytes"], 130 * text.len());
    assert!((12 * text.len()..=13 * text.len()).contains(&server.bucket.0.lock().bytes_sent));
}

#[test]
fn the_saving_is_against_what_the_source_stored() {
    let (cli, text) = (Cli::new(), log(Kind::Json, 1, 300_000));
    let packed = compress(Container::Gzip, &text);
    cli.write_old("logs/a.gz", &packed);
    let ran = cli.ok("compress logs --delete-sources").said("a.gz will be archived and not deleted");
    let listed = cli.ok("datasets list --json").json();
    let saving = format!("{:.1}", packed.len() as f64 / listed["compressed_bytes"].as_f64().unwrap());
    assert_eq!([&listed["source_bytes"], &listed["uncompressed_bytes"]], [packed.len(), text.len()]);
    ran.printed(&format!("ratio {saving} ("));
    cli.ok("datasets list").printed(&format!(" {saving} "));
    let other = cli.in_home("other");
    other.ok("rebuild home/archives");
    assert_eq!(other.ok("datasets list --json").json()["source_bytes"], packed.len());
    cli.ok("extract --to out --decoded").said("under a name such as .gz");
}

#[test]
fn extract_says_what_only_older_versions_have_and_restores_them() {
    let (cli, day) = (Cli::new(), |day| log(Kind::Java, day, 5000));
    for text in [day(1), [day(1), day(2)].concat()] {
        cli.write("logs/app.log", text);
        cli.ok("compress logs");
    }
    assert!(!cli.ok("extract --to grown").stderr.contains("warning"));
    cli.write("logs/app.log", day(3));
    cli.ok("compress logs");
    let ran = cli.ok("extract logs --to newest --json").said("in 1 older version are in no extracted file");
    assert_eq!(ran.json()["bytes_left_out"], day(1).len() + day(2).len());
    cli.write("logs/app.log.~1~", "a backup");
    cli.ok("compress logs");
    cli.ok("extract logs --to both --all-versions");
    assert_eq!(cli.names("both"), ["app.log", "app.log.~1~", "app.log.~1~~", "app.log.~2~"]);
    cli.ok("extract logs/app.log --to all --all-versions");
    assert_eq!(cli.names("all"), ["app.log", "app.log.~1~", "app.log.~2~"]);
    assert!(cli.tree("all").into_values().eq([day(3), day(1), [day(1), day(2)].concat()]));
}

#[tokio::test]
async fn standard_input_and_a_requests_body_are_archived_under_a_name() {
    let ((server, cli), text) = (start(), log(Kind::Json, 1, 5_000_000));
    cli.write("text", &text);
    cli.write("app/x", "a file of that name, which is not read\n");
    cli.script("", "cat text | logbale compress - --name app/x --to s3://logs/out").exited(0);
    assert!(cli.ok("cat app/x").stdout.as_bytes() == text);
    cli.script("", "echo x | logbale compress - --name app").exited(2).said("cannot be the name");
    cli.run("compress -").exited(2).said("needs a name");

    server.inject("PUT", ".bale", Fault::Refuse(403, "AccessDenied"), usize::MAX);
    cli.script("", "echo lost | logbale compress - --name app/x --to s3://logs/out").exited(1);
    server.heal();
    cli.run("jobs retry 2").exited(1).said("send it again");
    assert_eq!(cli.ok("ls --all-versions").stdout.lines().count(), 1);

    let service = Service::start(&cli, "--allow s3://logs/sent").await;
    let put = |object: &str| service.request(Method::PUT, &format!("datasets/web/content?object={object}"));
    answer(put("s3://logs/other/a").body("x"), 403).await;
    assert_eq!(answer(put("s3://logs/sent/a").body(text.clone()), 201).await["status"], "succeeded");
    assert!(cli.ok("cat s3://logs/sent/a --dataset web").stdout.as_bytes() == text);
}

#[test]
fn every_file_has_the_key_and_only_archives_have_the_class_and_the_tags() {
    let (server, cli) = start();
    cli.write("home/logbale.toml", "storage_class = 'GLACIER_IR'\ntags = { team = 'a b&c' }");
    cli.write("logs/small", "a line\n");
    cli.write("logs/large", random_bytes(1, 9 << 20));
    // The cleaner writes the marker that the task could not.
    server.inject("PUT", ".ok", Fault::Refuse(403, "AccessDenied"), 1);
    let flags = "--sse-kms-key-id alias/logs --storage-class standard_ia --tag env=prod --target-archive-size 1MB";
    cli.ok(&format!("compress logs --to s3://logs/out {flags}"));
    cli.ok("datasets set --zone UTC");
    cli.ok("clean");
    cli.ok("export message:a* --to s3://logs/table --sse-kms-key-id alias/logs");
    let mut starts = server.take_requests_with_headers();
    starts.retain(|(request, _)| {
        (request.starts_with("PUT") && !request.contains("partNumber"))
            || (request.starts_with("POST") && request.contains("?uploads"))
    });
    assert_eq!(starts.len(), 7, "two archives, three markers, the settings and a table: {starts:?}");
    for (request, headers) in starts {
        let header = |name: &str| headers.get(format!("x-amz-{name}")).map(|value| value.to_str().unwrap());
        let is_archive = request.contains(".bale?");
        assert_eq!(header("server-side-encryption"), Some("aws:kms"), "{request}");
        assert_eq!(header("server-side-encryption-aws-kms-key-id"), Some("alias/logs"));
        assert_eq!(header("storage-class"), is_archive.then_some("STANDARD_IA"), "{request}");
        assert_eq!(header("tagging"), is_archive.then_some("env=prod&team=a%20b%26c"));
    }
    cli.ok("compress logs --to here --dataset local");
    cli.run("compress logs --to here --tag a=b").exited(2).said("need a bucket");
    cli.run("compress logs --to s3://logs/out --storage-class GLACIER --delete-sources").exited(2).said("read back");
    server.inject("GET", ".bale", Fault::Refuse(403, "InvalidObjectState"), usize::MAX);
    cli.run("grep line").exited(2).said("aws s3api restore-object --bucket logs --key 'out/default/");
}

#[test]
fn retention_by_event_time_spares_what_is_new_unknown_or_read_otherwise() {
    let (cli, now) = (Cli::new(), jiff::Timestamp::now());
    let old = "{\"time\":\"2020-01-02T03:04:05Z\"}\n";
    for (name, text) in [
        ("old", old.to_owned()),
        ("mixed", format!("{old}{{\"time\":\"{now}\"}}\n")),
        ("unknown", format!("no time here\n{old}")),
        ("other", format!("{{\"time\":\"2020-01-02T03:04:05Z\",\"seen\":\"{now}\"}}\n")),
    ] {
        cli.write(format!("logs/{name}"), text);
        cli.ok(&format!("compress logs/{name}"));
    }
    let kept = || {
        cli.ok("clean");
        let listed = cli.ok("ls").stdout;
        listed.lines().map(|line| line.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    cli.ok("datasets set --retain 400d");
    cli.run("datasets set --retain-by event-time").exited(1).printed("2 archives would expire now").said("--yes");
    assert_eq!(kept(), "mixed old other unknown");
    cli.ok("datasets set --retain-by event-time --yes");
    assert_eq!(kept(), "mixed unknown");
    cli.ok("datasets set --retain-by publication");
    assert_eq!(kept(), "mixed old other unknown");
    cli.run("datasets set --retain-by event-time --timestamp-key seen --yes").exited(1).said("nobody has seen");
    cli.ok("datasets set --timestamp-key seen");
    cli.ok("datasets set --retain-by event-time --yes");
    assert!(kept().contains("other"));
    cli.write("logs/unset", "{\"seen\":\"1970-01-01T00:00:12Z\"}\n");
    cli.write("logs/late", "{\"seen\":\"2020-01-01T00:00:12Z\"}\n");
    cli.ok("compress logs/unset");
    cli.ok("compress logs/late").said("expires 1 archive of default");
    assert!(kept().contains("unset") && !kept().contains("late"));
    cli.in_home("other").ok("rebuild home/archives").said("--retain 400d --retain-by event-time");
}
