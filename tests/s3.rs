//! The binary against S3: round trips, odd keys and a server that misbehaves.

use std::sync::atomic::Ordering;

use logbale_examples::{Kind, log};
use logbale_store::Store;
use logbale_task_io::Key;

use crate::inputs::compress;
use crate::support::cli::Cli;
use crate::support::s3_server::{Endpoint, Fault, S3Server};
use crate::support::{PATIENT, Tree, assert_same_tree, random_bytes};

pub fn start() -> (S3Server, Cli) {
    let server = S3Server::start();
    let cli = Cli::with_endpoint(server.endpoint.clone());
    (server, cli)
}

/// `bucket` is the location of `store`.
pub async fn round_trip(store: &dyn Store, cli: &Cli, bucket: &str) {
    logbale_examples::write_tree(&cli.path("logs"), 4, 50_000).unwrap();
    cli.write("logs/large.bin", random_bytes(1, 9 << 20));
    cli.write("logs/dt=1/a b+c:d%.log", "odd\n");
    cli.write("logs/empty", "");
    for (path, bytes) in cli.tree("logs") {
        store.put(&Key::from(format!("trip/in/{}", path.display()).as_str()), bytes.into()).await.unwrap();
    }
    let command = format!("compress {bucket}/trip/in --to {bucket}/trip/in/archives --json");
    assert_eq!(cli.ok(&command).counts(), [15, 0, 0]);
    assert_eq!(cli.ok(&command).counts(), [0, 15, 0]);
    assert_same_tree(&cli.extracted(&format!("{bucket}/trip/in")), &cli.tree("logs"));

    cli.ok(&format!("extract {bucket}/trip/in --to {bucket}/trip/back"));
    cli.ok(&format!("compress {bucket}/trip/back"));
    assert_same_tree(&cli.extracted(&format!("{bucket}/trip/back")), &cli.tree("logs"));
    assert_eq!(cli.ok(&format!("purge {bucket}/trip --mode delete --json")).json()["deleted"], 30);
    cli.ok("verify");
}

#[tokio::test]
async fn logs_go_from_s3_to_s3_and_back() {
    let (server, cli) = start();
    round_trip(&*server.endpoint.open(PATIENT).await, &cli, "s3://logs").await;
}

#[tokio::test]
async fn gcs_is_reached_with_its_own_keys_and_deletes_one_key_a_request() {
    let (server, mut cli) = (S3Server::start(), Cli::new());
    cli.env = vec![("GS_ENDPOINT_URL", server.endpoint.url.clone())];
    cli.run("compress gs://logs/in").exited(1).said("GS_ACCESS_KEY_ID");
    let Endpoint { access_key, secret_key, .. } = server.endpoint.clone();
    cli.env.extend([("GS_ACCESS_KEY_ID", access_key), ("GS_SECRET_ACCESS_KEY", secret_key)]);
    round_trip(&*server.endpoint.open(PATIENT).await, &cli, "gs://logs").await;
    assert!(!server.take_requests().iter().any(|request| request.contains("?delete")));
    cli.run("compress gs://logs/trip --to gs://logs/out --delete-sources --write-once")
        .exited(2)
        .said("GCS keeps no condition");
}

#[test]
fn i6_content_encoding_does_not_change_what_is_read() {
    let ((server, cli), text) = (start(), log(Kind::Access, 1, 5000));
    server.bucket.put("in/page", compress(logbale_records::Container::Gzip, &text));
    server.bucket.0.lock().objects.get_mut("in/page").unwrap().content_encoding = Some("gzip".into());
    assert_eq!(cli.ok("compress s3://logs/in --json").json()["objects_decoded"], 1);
    assert_eq!(cli.ok("cat s3://logs/in/page").stdout.as_bytes(), text);
}

#[test]
fn i7_every_key_comes_back_inside_the_target() {
    let (server, cli) = start();
    let plain = ["a b+c%d?e#f=g:h", "line\nfeed", "ünï/コード", "A", "a/b", "x/1", "x-y"];
    let long = format!("in/{}", "k".repeat(1021));
    let escaped = [
        ("in/a//b", "in%2Fa%2F%2Fb"),
        ("in/../x", "in%2F%2E%2E%2Fx"),
        ("in//x", "in%2F%2Fx"),
        ("in/./x", "in%2F%2E%2Fx"),
        ("in/dir/", "in%2Fdir%2F"),
        ("in/x", "in%2Fx"),
        ("in/logbale-escaped/in%2Fx", "in%2Flogbale-escaped%2Fin%252Fx"),
        (&long, &format!("in%2F{}+/{}{}", "k".repeat(195), format!("{}+/", "k".repeat(200)).repeat(4), "k".repeat(26))),
    ];
    let mut wanted = Tree::new();
    let plain = plain.map(|name| (format!("in/{name}"), name.to_owned()));
    for (key, path) in
        plain.into_iter().chain(escaped.map(|(key, name)| (key.to_owned(), format!("logbale-escaped/{name}"))))
    {
        server.bucket.put(&key, key.clone());
        wanted.insert(format!("inside/{path}").into(), key.into_bytes());
    }
    assert_eq!(cli.ok("compress s3://logs/in --json").counts(), [15, 0, 0]);
    let ran = cli.ok("extract s3://logs/in --to out/inside --json").said("cannot be a path");
    assert_eq!(ran.json()["objects_escaped"], 8);
    assert_same_tree(&cli.tree("out"), &wanted);
    assert_eq!(cli.ok("cat s3://logs/in/a//b").stdout, "in/a//b");
    assert_eq!(cli.ok("ls").stdout.lines().count(), 15);
}

#[test]
fn j10_missing_forbidden_and_cold_objects_fail_alone_and_a_retry_takes_them() {
    let (server, cli) = start();
    ["good", "missing", "forbidden", "cold"].iter().for_each(|name| server.bucket.put(&format!("in/{name}"), *name));
    for (name, status, code) in
        [("missing", 404, "NoSuchKey"), ("forbidden", 403, "AccessDenied"), ("cold", 403, "InvalidObjectState")]
    {
        server.inject("GET", &format!("in/{name}"), Fault::Refuse(status, code), usize::MAX);
    }
    let ran = cli.run("compress s3://logs/in --json").exited(1).said("logbale jobs retry 1");
    let ran = ran
        .said("in/cold: it is in cold storage")
        .said("in/forbidden: access is denied")
        .said("in/missing: it does not exist");
    assert_eq!((ran.counts(), &ran.json()["status"]), ([1, 0, 3], &"failed".into()));
    assert_eq!(cli.ok("jobs show 1 --json").json()["notes"].as_array().unwrap().len(), 3);
    assert_eq!(cli.extracted("s3://logs/in").len(), 1);
    server.heal();
    assert_eq!(cli.ok("jobs retry 1 --json").counts(), [3, 0, 0]);
    assert_eq!(cli.extracted("s3://logs/in").len(), 4);
}

#[tokio::test]
async fn j11_stalled_and_short_reads_and_lost_replies_are_retried() {
    let (server, cli) = start();
    cli.write("home/logbale.toml", "store_timeout = '2s'");
    let wanted = Tree::from([("large".into(), random_bytes(1, 9 << 20)), ("small".into(), log(Kind::Json, 1, 50_000))]);
    wanted.iter().for_each(|(name, bytes)| server.bucket.put(&format!("in/{}", name.display()), bytes.clone()));
    let strikes = [
        server.inject("GET", "list-type", Fault::Refuse(500, "InternalError"), 1),
        server.inject("GET", "in/small", Fault::Stall, 1),
        server.inject("GET", "in/large", Fault::Hang, 1),
        server.inject("GET", "in/large", Fault::EndShort, 2),
        server.inject("POST", "uploads", Fault::LoseReply, 1),
        server.inject("PUT", "partNumber=1", Fault::LoseReply, 1),
        server.inject("POST", "uploadId", Fault::LoseReply, 1),
        server.inject("PUT", ".bale?x-id=PutObject", Fault::LoseReply, 1),
    ];
    assert_eq!(cli.ok("compress s3://logs/in --to s3://logs/out --target-archive-size 1MB --json").counts(), [2, 0, 0]);
    assert!(strikes.iter().all(|strikes| strikes.load(Ordering::SeqCst) > 0), "{strikes:?}");
    assert_same_tree(&cli.extracted("s3://logs/in"), &wanted);
    assert!(server.bucket.0.lock().uploads.is_empty());
    cli.backdoor().await.assert_stored(server.bucket.keys("out/default/")).await;
}

#[test]
fn j10_an_object_that_the_server_can_never_send_fails_alone() {
    let (server, cli) = start();
    cli.write("home/logbale.toml", "store_timeout = '1s'");
    ["good", "rotten"].iter().for_each(|name| server.bucket.put(&format!("in/{name}"), *name));
    server.inject("GET", "in/rotten", Fault::Refuse(500, "InternalError"), usize::MAX);
    assert_eq!(
        cli.run("compress s3://logs/in --json").exited(1).said("in/rotten: s3://logs fails").counts(),
        [1, 0, 1]
    );
}

#[test]
fn a_listing_that_never_ends_fails_loudly() {
    let (server, cli) = start();
    (0..20).for_each(|index| server.bucket.put(&format!("in/{index}"), "x"));
    server.bucket.0.lock().repeats_tokens = true;
    cli.run("compress s3://logs/in").exited(1).said("repeated a listing token");
    server.bucket.0.lock().repeats_tokens = false;
    assert_eq!(cli.ok("jobs retry 1 --json").counts(), [20, 0, 0]);
}

#[test]
fn a_bad_bucket_prefix_or_key_is_named_and_changes_nothing() {
    let (server, mut cli) = start();
    server.bucket.put("in/x", "x");
    cli.run("compress s3://nowhere/in").exited(1).said("the bucket nowhere does not exist");
    cli.run("compress s3://logs/in --to s3://nowhere").exited(1).said("the bucket nowhere does not exist");
    cli.run("compress s3://logs/i").exited(1).said("there is nothing at s3://logs/i");
    cli.endpoint.secret_key = "wrong-secret".to_owned();
    assert!(!cli.run("compress s3://logs/in").exited(1).said("access is denied").stderr.contains("wrong-secret"));
    assert!(!cli.path("home").exists());
}

#[test]
fn a_named_store_has_its_own_endpoint_and_keys_and_they_are_never_stored() {
    let (server, mut cli) = start();
    server.bucket.put("in/x", "content");
    let Endpoint { url, access_key, secret_key } = std::mem::replace(&mut cli.endpoint, Cli::new().endpoint);
    cli.endpoint.secret_key = "another".to_owned();
    let config = format!(
        "[stores.old]\nbucket = 'logs'\nendpoint = '{url}'\naccess_key_id = '{access_key}'\nsecret_access_key = '{secret_key}'"
    );
    cli.write("home/logbale.toml", config);
    cli.ok("compress s3://old/in");
    assert_eq!(cli.ok("cat s3://old/in/x").stdout, "content");
    std::fs::remove_file(cli.path("home/logbale.toml")).unwrap();
    assert_eq!(cli.ok("cat s3://logs/in/x").stdout, "content");
    assert!(cli.tree("home").values().all(|bytes| !String::from_utf8_lossy(bytes).contains(&secret_key)));
}
