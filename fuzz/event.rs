//! Reads arbitrary text as a queue's message, and an arbitrary key inside a real one.

#![no_main]

use logbale_ingest::created_objects;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    created_objects(text);
    let subject = json!({ "bucket": { "name": "logs" }, "object": { "key": text } });
    let direct = json!({ "Records": [{ "eventName": "ObjectCreated:Put", "s3": subject }] }).to_string();
    let created = created_objects(&direct).unwrap();
    assert_eq!(created.len(), 1);
    assert_eq!(created_objects(&json!({ "Message": direct }).to_string()).unwrap(), created);
    let bridged = json!({ "source": "aws.s3", "detail-type": "Object Created", "detail": subject });
    assert_eq!(*created_objects(&bridged.to_string()).unwrap()[0].key, *text.as_bytes());
});
