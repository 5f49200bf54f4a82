//! Jobs in CLP's shape.

use reqwest::Method;
use serde_json::{Value, json};

use crate::s3::start;
use crate::support::cli::{Cli, Ran};
use crate::support::service::{Service, answer, assert_says};

fn config(input: Value) -> Value {
    let mut config = json!({
        "input": {
            "type": "s3", "bucket": "logs", "key_prefix": "in/app-", "keys": null, "region_code": "us-east-1", "endpoint_url": null,
            "aws_authentication": { "type": "default" }, "dataset": "clp", "timestamp_key": "ts", "unstructured": false,
        },
        "output": {
            "target_archive_size": 268435456, "target_dictionaries_size": 33554432, "target_encoded_file_size": 268435456,
            "target_segment_size": 268435456, "compression_level": 5,
        },
    });
    config["input"].as_object_mut().unwrap().extend(input.as_object().unwrap().clone());
    config
}

fn packed(config: &Value) -> Vec<u8> {
    zstd::encode_all(&rmp_serde::to_vec_named(config).unwrap()[..], 3).unwrap()
}

fn run(cli: &Cli, bytes: impl AsRef<[u8]>) -> Ran {
    cli.write("job", bytes);
    cli.run("compress --job-config job --json")
}

#[test]
fn json_and_packed_msgpack_make_the_same_job_and_a_prefix_is_a_plain_one() {
    let (server, cli) = start();
    ["in/app-1", "in/app-2/x", "in/web-1"].iter().for_each(|key| server.bucket.put(key, *key));
    let with_endpoint = config(json!({ "endpoint_url": server.endpoint.url }));
    assert_eq!(run(&cli, format!("\u{feff}{with_endpoint:#}\r\n")).exited(0).counts(), [2, 0, 0]);
    assert_eq!(run(&cli, packed(&config(json!({})))).exited(0).counts(), [0, 2, 0]);
    cli.ok("jobs show 2").printed("level          5").printed("timestamp key  ts").printed("dataset        clp");
    let by_keys = config(json!({ "keys": ["in/app-1", "in/app-missing"], "dataset": null }));
    assert_eq!(run(&cli, by_keys.to_string()).exited(1).said("in/app-missing: it does not exist").counts(), [1, 0, 1]);
    server.bucket.put("in/app-missing", "now it is there");
    assert_eq!(cli.ok("jobs retry 3 --json").counts(), [1, 0, 0]);
}

#[test]
fn object_metadata_ids_must_be_known_distinct_and_inside_the_prefix() {
    let (server, cli) = start();
    ["in/app-1", "in/app-2", "in/web-1"].iter().for_each(|key| server.bucket.put(key, *key));
    cli.ok("compress s3://logs/in");
    cli.ok("sources add s3://logs/in");
    let by_ids = |source: u32, ids: Value| {
        run(
            &cli,
            packed(&config(
                json!({ "type": "s3_object_metadata", "ingestion_job_id": source, "s3_object_metadata_ids": ids }),
            )),
        )
    };
    by_ids(1, json!([1, 77])).exited(2).said("no objects with these ids: 77");
    by_ids(1, json!([1, 2, 1])).exited(2).said("repeated: 1");
    by_ids(1, json!([1, 3])).exited(2).said("outside s3://logs/in/app-: 3 (s3://logs/in/web-1)");
    by_ids(1, json!([])).exited(2).said("names 0");
    by_ids(5, json!([1])).exited(1).said("there is no source 5");
    assert_eq!(by_ids(1, json!([1, 2])).exited(0).counts(), [2, 0, 0]);
}

#[test]
fn a_bad_config_is_named_and_inline_credentials_are_refused_unquoted() {
    let (_server, cli) = start();
    let credentials =
        json!({ "type": "credentials", "credentials": { "access_key_id": "id", "secret_access_key": "hunter2" } });
    for (input, cause) in [
        (json!({ "aws_authentication": credentials }), "put them in the AWS_* environment"),
        (json!({ "aws_authentication": "hunter2" }), "credentials never are"),
        (json!({ "endpoint_url": "http://me:hunter2@127.0.0.1" }), "must not hold credentials"),
        (json!({ "type": "fs" }), "input.type: unknown variant `fs`"),
        (json!({ "bukket": "x" }), "unknown field `bukket`"),
        (json!({ "dataset": "a-b" }), "cannot name a dataset"),
        (json!({ "ingestion_job_id": 1 }), "go with the type s3_object_metadata"),
    ] {
        assert!(!run(&cli, config(input).to_string()).exited(2).said(cause).stderr.contains("hunter2"));
    }
    run(&cli, config(json!({ "keys": ["in/web-1"] })).to_string())
        .exited(2)
        .said("outside s3://logs/in/app-: in/web-1");
    run(&cli, zstd::encode_all(&vec![0; 17 << 20][..], 1).unwrap()).exited(2).said("does not decompress to");
    run(&cli, zstd::encode_all(&[0x91; 100_000][..], 1).unwrap()).exited(2).said("not valid");
    assert!(cli.tree("home").values().all(|bytes| !String::from_utf8_lossy(bytes).contains("hunter2")));
}

#[tokio::test]
async fn the_api_takes_both_forms_within_what_is_allowed() {
    let (server, cli) = start();
    ["in/app-1", "in2/x"].iter().for_each(|key| server.bucket.put(key, *key));
    let service = Service::start(&cli, "--allow s3://logs/in").await;
    assert_eq!(service.ended(&service.post("job-configs", config(json!({})), 201).await).await["objects_archived"], 1);
    let request = service
        .request(Method::POST, "job-configs")
        .header("content-type", "application/zstd")
        .body(packed(&config(json!({}))));
    assert_eq!(service.ended(&answer(request, 201).await).await["objects_skipped"], 1);
    for input in [
        json!({ "key_prefix": "in" }),
        json!({ "endpoint_url": "http://127.0.0.1:1" }),
        json!({ "key_prefix": "", "keys": ["in2/x"] }),
    ] {
        assert_says(&service.post("job-configs", config(input), 403).await, "`allow`");
    }
}
