//! S3 events over SQS, against moto.

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_sqs::types::QueueAttributeName::{
    ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible, VisibilityTimeout,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::s3::start;
use crate::support::s3_server::Fault;
use crate::support::servers::Server;
use crate::support::service::Service;
use crate::support::until;

struct Queue {
    moto: Server,
    client: aws_sdk_sqs::Client,
    url: String,
}

impl Queue {
    async fn start() -> Self {
        let moto = Server::moto().await;
        let config =
            aws_sdk_sqs::Config::builder().behavior_version(BehaviorVersion::latest()).region(Region::new("us-east-1"));
        let config = config.credentials_provider(Credentials::new("dummy-key", "dummy-secret", None, None, "test"));
        let client = aws_sdk_sqs::Client::from_conf(config.endpoint_url(moto.url()).build());
        let made = client.create_queue().queue_name("events").attributes(VisibilityTimeout, "2").send().await.unwrap();
        Self { moto, client, url: made.queue_url.unwrap() }
    }

    async fn send(&self, body: impl ToString) {
        self.client.send_message().queue_url(&self.url).message_body(body.to_string()).send().await.unwrap();
    }

    /// How many messages have not been acknowledged.
    async fn len(&self) -> u64 {
        let names = vec![ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible];
        let reply = self
            .client
            .get_queue_attributes()
            .queue_url(&self.url)
            .set_attribute_names(Some(names))
            .send()
            .await
            .unwrap();
        reply.attributes.unwrap().values().map(|count| count.parse::<u64>().unwrap()).sum()
    }

    fn source(&self, location: &str, dataset: &str) -> String {
        format!("sources add {location} --dataset {dataset} --queue {} --batch-age 0s", self.url)
    }
}

fn direct(name: &str, key: &str) -> Value {
    let key = utf8_percent_encode(key, NON_ALPHANUMERIC).to_string().replace("%20", "+");
    json!({ "Records": [{ "eventName": name, "s3": { "bucket": { "name": "logs" }, "object": { "key": key } } }] })
}

fn created(key: &str) -> Value {
    direct("ObjectCreated:Put", key)
}

async fn until_scanned(service: &Service, source: u32) {
    until("the backfill is done", async || {
        service.get(&format!("sources/{source}")).await["seconds_since_scan"].is_u64()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs moto: run `task test-servers`"]
async fn n2_n3_every_shape_is_taken_once_and_junk_stays_in_sight() {
    let (queue, (server, cli)) = (Queue::start().await, start());
    server.bucket.put("in/before", "backfilled");
    queue.send(created("in/before")).await;
    cli.ok(&queue.source("s3://logs/in", "default"));
    let service = Service::start(&cli, "").await;
    until_scanned(&service, 1).await;

    let keys =
        ["direct", "sns", "bridge", "encoded-bridge", "minio"].map(|shape| format!("in/{shape}/dt=1/a b+c:d%.log"));
    keys.iter().for_each(|key| server.bucket.put(key, key.clone()));
    server.bucket.put("in/unannounced", "a lost event");
    let bridge = |key: &Value| json!({ "source": "aws.s3", "detail-type": "Object Created", "detail": { "bucket": { "name": "logs" }, "object": { "key": key } } });
    for message in [
        created(&keys[0]),
        created(&keys[0]),
        json!({ "Type": "Notification", "Message": created(&keys[1]).to_string() }),
        bridge(&keys[2].as_str().into()),
        bridge(&created(&keys[3])["Records"][0]["s3"]["object"]["key"]),
        direct("s3:ObjectCreated:CompleteMultipartUpload", &keys[4]),
        direct("ObjectRemoved:Delete", "in/unannounced"),
        created("in/gone-already"),
        created("elsewhere/x"),
        json!({ "Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "logs" }),
        json!({ "hello": "junk" }),
    ] {
        queue.send(message).await;
    }
    service.until_archived("default", 6).await;
    until("the junk alone is left", async || queue.len().await == 1).await;
    until("the junk is shown", async || cli.ok("sources list").stdout.contains("it is not an S3 event")).await;
    assert_eq!(cli.extracted("s3://logs/in").len(), 6);

    cli.backdoor().await.run("UPDATE sources SET scanned_ms = 0, rescanned_ms = 0").await;
    service.until_archived("default", 7).await;
    assert_eq!((queue.len().await, cli.ok("ls --all-versions").stdout.lines().count()), (1, 7));
}

#[tokio::test]
#[ignore = "needs moto: run `task test-servers`"]
async fn n4_a_kill_before_an_event_is_stored_or_acknowledged_loses_nothing() {
    let (queue, (server, cli)) = (Queue::start().await, start());
    cli.ok(&queue.source("s3://logs/in", "default"));
    let mut service = Service::start(&cli, "").await;
    until_scanned(&service, 1).await;
    let mut backdoor = cli.backdoor().await;
    for (count, key) in [(1, "in/looked-at"), (2, "in/stored"), (3, "in/acknowledged")] {
        server.bucket.put(key, key);
        // The first is held before the object is looked at, the second before it is in the catalog, and the third after.
        server.inject("HEAD", "in/looked-at", Fault::Hang, usize::MAX);
        backdoor.run("BEGIN IMMEDIATE").await;
        queue.send(created(key)).await;
        until("the event is received", async || server.take_requests().contains(&format!("HEAD /logs/{key}"))).await;
        if count == 3 {
            queue.moto.signal(rustix::process::Signal::STOP);
            backdoor.run("COMMIT").await;
            until("it is stored", async || backdoor.count("counters WHERE last_object = 3").await == 1).await;
            service.daemon.running.take().unwrap().kill();
            queue.moto.signal(rustix::process::Signal::CONT);
            // The acknowledgement may have been on its way, so the event is sent again in any case.
            queue.send(created(key)).await;
        } else {
            service.daemon.running.take().unwrap().kill();
            assert_eq!(queue.len().await, 1);
            backdoor.run("COMMIT").await;
        }
        server.heal();
        service.daemon.restart();
        service.until_ready().await;
        service.until_archived("default", count).await;
        until("it is acknowledged", async || queue.len().await == 0).await;
    }
}

#[tokio::test]
#[ignore = "needs moto: run `task test-servers`"]
async fn n5_one_queue_feeds_two_prefixes_and_two_datasets() {
    let (queue, (server, cli)) = (Queue::start().await, start());
    let sources = [("s3://logs/app", "app"), ("s3://logs/web", "web"), ("s3://logs", "all")];
    sources.iter().for_each(|(location, dataset)| drop(cli.ok(&queue.source(location, dataset))));
    let service = Service::start(&cli, "").await;
    for source in 1..=3 {
        until_scanned(&service, source).await;
    }
    for key in ["app/1", "app/2", "web/1", "app2/1"] {
        server.bucket.put(key, key);
        queue.send(created(key)).await;
    }
    until("all are acknowledged", async || queue.len().await == 0).await;
    for (dataset, objects) in [("all", 4), ("app", 2), ("web", 1)] {
        service.until_archived(dataset, objects).await;
    }
    assert!(cli.ok("ls --dataset web").stdout.ends_with("s3://logs/web/1\n"));
}
