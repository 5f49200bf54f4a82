//! Reads S3 events in the four shapes that reach a queue: direct, inside SNS, from EventBridge, and as a test.

use logbale_task_io::Key;
use serde_json::Value;

/// An object that may have been written. Whether it is there, and which version, is for its store to say.
#[derive(Debug, PartialEq, Eq)]
pub struct Created {
    pub bucket: String,
    pub key: Key,
}

fn form_decoded(key: &str) -> Key {
    Key(percent_encoding::percent_decode_str(&key.replace('+', " ")).collect())
}

/// The bucket and the key that `event` has, as they are spelled.
fn subject(event: &Value) -> Option<(String, &str)> {
    Some((event["bucket"]["name"].as_str()?.to_owned(), event["object"]["key"].as_str()?))
}

/// The objects that a message says were created. `None` means that it is no S3 event.
pub fn created_objects(body: &str) -> Option<Vec<Created>> {
    let mut message: Value = serde_json::from_str(body).ok()?;
    if let Some(inside_sns) = message["Message"].as_str() {
        message = serde_json::from_str(inside_sns).ok()?;
    }
    if message["Event"] == "s3:TestEvent" {
        return Some(Vec::new());
    }
    let mut created = Vec::new();
    if message["source"] == "aws.s3" {
        if ["Object Created", "Object Restore Completed"].contains(&message["detail-type"].as_str()?) {
            // It is not documented whether EventBridge encodes keys, so both readings are looked for.
            let (bucket, key) = subject(&message["detail"])?;
            created.extend([key.into(), form_decoded(key)].map(|key| Created { bucket: bucket.clone(), key }));
            created.dedup();
            created.retain(|reading| str::from_utf8(&reading.key).is_ok());
        }
        return Some(created);
    }
    for record in message["Records"].as_array()? {
        let name = record["eventName"].as_str()?.trim_start_matches("s3:");
        let (bucket, key) = subject(&record["s3"])?;
        if name.starts_with("ObjectCreated:") || name == "ObjectRestore:Completed" {
            created.push(Created { bucket, key: form_decoded(key) });
        }
    }
    Some(created)
}
