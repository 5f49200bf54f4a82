//! Requests are as each service's own documentation asks.

use futures::future::try_join_all;
use logbale_store::{Deletion, Doomed, StoreConfig};
use logbale_task_io::{Key, Service};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::s3_bucket::DIRECTORY_BUCKET;
use crate::support::s3_server::{Fault, S3Server, open_store};
use crate::support::servers::Server;
use crate::support::{PATIENT, random_bytes};

/// With `s3://logs` as a named store that has its own keys, and `settings`.
fn named_store(settings: &str) -> (S3Server, Cli) {
    let (server, cli) = (S3Server::start(), Cli::new());
    let keys = "access_key_id = 'dummy-key'\nsecret_access_key = 'dummy-secret'";
    cli.write("home/logbale.toml", format!("[stores.logs]\nendpoint = '{}'\n{keys}\n{settings}", server.endpoint.url));
    (server, cli)
}

#[tokio::test]
async fn every_request_that_went_to_the_wrong_region_is_sent_again() {
    let (server, key) = (S3Server::start(), Key::from("x"));
    server.bucket.put("x", "x");
    server.move_to("eu-west-3");
    let store = server.endpoint.open(PATIENT).await;
    assert_eq!(try_join_all((0..8).map(|_| store.read(&key, None, 0..1))).await.unwrap().len(), 8);
}

#[test]
fn a_store_can_agree_to_pay_give_its_owner_control_and_send_equal_parts() {
    let (server, cli) = named_store("requester_pays = true\nbucket_owner_full_control = true\nequal_parts = true");
    server.bucket.put("in/x", random_bytes(1, 65 << 20));
    cli.ok("compress s3://logs/in --to s3://logs/out --delete-sources");
    for (request, headers) in server.take_requests_with_headers() {
        let makes_object =
            request.contains("PutObject") || (request.starts_with("POST") && request.contains("?uploads"));
        assert!(headers["authorization"].to_str().unwrap().contains("x-amz-request-payer"), "{request}");
        assert_eq!(
            headers.get("x-amz-acl").is_some_and(|acl| acl == "bucket-owner-full-control"),
            makes_object,
            "{request}"
        );
    }
    assert_eq!(server.bucket.0.lock().part_sizes[..2], [32 << 20; 2]);
}

#[test]
fn an_access_points_arn_is_refused_by_name() {
    Cli::new()
        .run("compress s3://arn:aws:s3:us-east-1:123456789012:accesspoint/logs/in")
        .exited(2)
        .said("give its alias");
}

#[tokio::test]
async fn a_directory_bucket_is_listed_only_by_whole_directories() {
    let (server, mut cli) = start();
    cli.env.push(("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true".to_owned()));
    ["in/app", "in/app2", "in/other"].iter().for_each(|key| server.bucket.put(key, *key));
    assert_eq!(cli.ok(&format!("purge s3://{DIRECTORY_BUCKET}/in/app --raw-prefix")).stdout.lines().count(), 2);
    server.inject("PUT", ".bale", Fault::Refuse(400, "InvalidRequest"), 1);
    cli.ok(&format!("compress s3://{DIRECTORY_BUCKET}/in --to s3://{DIRECTORY_BUCKET}/out"));
    cli.backdoor().await.assert_tidy().await;
}

#[test]
fn a_named_store_heeds_the_setting_for_checksums() {
    for (setting, has_checksum) in [("when_supported", true), ("when_required", false)] {
        let (server, mut cli) = named_store("");
        cli.env.push(("AWS_REQUEST_CHECKSUM_CALCULATION", setting.to_owned()));
        cli.write("logs/x", "x");
        cli.ok("compress logs --to s3://logs/out");
        let put = server.take_requests_with_headers().into_iter().find(|(request, _)| request.contains("PutObject"));
        assert_eq!(put.unwrap().1.contains_key("x-amz-sdk-checksum-algorithm"), has_checksum);
    }
}

#[test]
fn a_profile_of_aws_login_gives_its_cached_credentials() {
    use sha2::Digest;
    let ((server, cli), session) = (start(), "arn:aws:iam::123456789012:user/dummy");
    server.bucket.put("in/x", "x");
    cli.write("user/.aws/config", format!("[default]\nregion = us-east-1\nlogin_session = {session}\n"));
    let name: String = sha2::Sha256::digest(session).iter().map(|byte| format!("{byte:02x}")).collect();
    let keys = serde_json::json!({
        "accessKeyId": "dummy-key", "secretAccessKey": "dummy-secret", "sessionToken": "dummy-token",
        "accountId": "123456789012", "expiresAt": "2100-01-01T00:00:00Z",
    });
    let token = serde_json::json!({
        "accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "dummy", "idToken": "dummy", "clientId": "dummy", "dpopKey": "dummy",
    });
    cli.write(format!("user/.aws/login/cache/{name}.json"), token.to_string());
    cli.script("", "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; logbale compress s3://logs/in").exited(0);
}

#[tokio::test]
#[ignore = "needs MinIO: run `task test-servers`"]
async fn a_ca_bundle_comes_from_the_environment_or_the_profile_for_any_store() {
    let server = Server::minio_with_tls().await;
    let (mut cli, bundle) = (Cli::with_endpoint(server.endpoint()), server.path("ca.pem").display().to_string());
    cli.endpoint.url = server.url().replace("http", "https");
    cli.write("logs/x", "x");
    cli.run("compress logs --to s3://logs/out --give-up-after 1s").exited(1).said("certificate");
    cli.write("user/.aws/config", format!("[default]\nca_bundle = {bundle}\n"));
    cli.ok("compress logs --to s3://logs/out");
    cli.env = vec![("AWS_CA_BUNDLE", "logs/x".to_owned())];
    cli.run("cat logs/x").exited(1).said("cannot use the CA bundle logs/x");
    cli.env = vec![("AWS_CA_BUNDLE", bundle)];
    cli.write("user/.aws/config", "");
    let keys = "access_key_id = 'dummy-key'\nsecret_access_key = 'dummy-secret'";
    cli.write("home/logbale.toml", format!("[stores.logs]\nendpoint = '{}'\n{keys}", cli.endpoint.url));
    assert_eq!(cli.ok("cat logs/x").stdout, "x");
}

#[test]
fn gcs_gets_the_length_of_an_empty_post_and_is_asked_for_objects_as_they_are_stored() {
    let (server, cli) = named_store("service = 'gs'");
    server.bucket.put("in/x", random_bytes(1, 9 << 20));
    server.bucket.0.lock().hides_sizes = true;
    assert_eq!(cli.ok("compress gs://logs/in/x --to gs://logs/out --json").counts(), [1, 0, 0]);
    let requests = server.take_requests_with_headers();
    let headers_of = |part: &str| &requests.iter().find(|(request, _)| request.contains(part)).unwrap().1;
    assert_eq!(headers_of("?uploads")["content-length"], "0");
    assert_eq!(headers_of("HEAD /logs/in/x")["accept-encoding"], "gzip");
}

#[test]
fn an_object_whose_head_is_refused_is_not_taken_for_absent() {
    let (server, cli) = start();
    ["in/x", "in/x/y"].iter().for_each(|key| server.bucket.put(key, *key));
    server.inject("HEAD", "in/x", Fault::Refuse(400, "BadRequest"), usize::MAX);
    assert_eq!(cli.ok("compress s3://logs/in/x --json").counts(), [2, 0, 0]);
}

/// A container on a server that gives `reply` to every request, and the requests that it gets.
async fn recorded_azure(reply: &'static str) -> (StoreConfig, mpsc::UnboundedReceiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let endpoint = Some(format!("http://{}/account", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(if request.starts_with(b"POST") { b"--\r\n" } else { b"\r\n\r\n" }) {
                assert_ne!(socket.read_buf(&mut request).await.unwrap(), 0);
            }
            sender.send(String::from_utf8(request).unwrap()).unwrap();
            socket.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    let account_key = Some("ZHVtbXkta2V5".into());
    (StoreConfig { service: Service::Azure, endpoint, account_key, ..StoreConfig::default() }, requests)
}

#[tokio::test]
async fn a_request_inside_an_azure_batch_has_no_version_and_the_usual_spelling() {
    let reply = "HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-type: multipart/mixed; boundary=b\r\n\r\n\
        --b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n--b--";
    let (config, mut requests) = recorded_azure(reply).await;
    let doomed = Doomed { key: "x".into(), version: Some("v".to_owned()) };
    assert_eq!(open_store(config, PATIENT).await.delete(&[doomed]).await, [Deletion::Deleted]);
    let request = requests.recv().await.unwrap();
    let (outer, inner) = request.split_once("DELETE /account/logs/x HTTP/1.1\r\n").unwrap();
    let names: Vec<_> = inner.lines().map_while(|line| Some(line.split_once(": ")?.0)).collect();
    assert!(outer.contains("x-ms-version"));
    assert_eq!(names, ["x-ms-date", "If-Match", "Authorization", "Content-Length"]);
}

#[tokio::test]
async fn a_scan_of_azure_leaves_growing_blobs_alone_and_starts_from_its_cursor() {
    let blob = |name: &str, minutes: i64| {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
        let time = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&time).unwrap();
        format!(
            "<Blob><Name>in/{name}</Name><Properties><Last-Modified>{time}</Last-Modified><Etag>e</Etag><Content-Length>1</Content-Length></Properties></Blob>"
        )
    };
    let blobs = [blob("h=01/PT1H.json", 70), blob("h=02/PT1H.json", 10), blob("later/new", 0), blob("later/quiet", 10)];
    let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n<R><Blobs>{}</Blobs></R>", blobs.concat());
    let ((config, mut requests), rig) = (recorded_azure(reply.leak()).await, crate::support::rig::Rig::new().await);
    let store =
        logbale_task_io::StoreRef::Bucket { service: Service::Azure, bucket: "logs".to_owned(), endpoint: None };
    rig.stores.register(store.clone(), open_store(config, PATIENT).await);
    let sources = vec![logbale_task_io::Location::new(&store, &"in/".into())];
    let selection = logbale_task_io::Selection { sources, ..Default::default() };
    let request = logbale_ingest::Request::new(selection, rig.dataset.clone(), rig.output.clone()).unwrap();
    let id = rig
        .catalog
        .add_source(&request.into_source(&rig.stores, None, Default::default()).await.unwrap())
        .await
        .unwrap();
    for full in [true, false] {
        rig.ingest().scan(&rig.catalog.source(id).await.unwrap(), full).await.unwrap();
    }
    let taken = rig.catalog.source_objects(id, false, 0, 10).await.unwrap();
    assert_eq!(
        taken.iter().map(|(object, _)| object.meta.key.to_string()).collect::<Vec<_>>(),
        ["in/h=01/PT1H.json", "in/later/quiet"]
    );
    assert!(std::iter::from_fn(|| requests.try_recv().ok()).last().unwrap().contains("startFrom=in%2Fh%3D02%2F "));
}
