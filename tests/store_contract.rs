//! What every store promises.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use logbale_store::{Deletion, Directory, ErrorKind, Listed, Memory, Store};
use logbale_task_io::Key;

use crate::support::random_bytes;
use crate::support::s3_server::{Endpoint, S3Server};

const PATIENT: Duration = Duration::from_secs(60);

#[tokio::test]
async fn memory_keeps_the_contract() {
    contract(&Memory::default()).await;
}

#[tokio::test]
async fn a_directory_keeps_the_contract() {
    let scratch = tempfile::tempdir().unwrap();
    contract(&Directory::new(scratch.path().canonicalize().unwrap())).await;
}

#[tokio::test]
async fn s3_keeps_the_contract() {
    let server = S3Server::start();
    contract(&*server.endpoint.open(PATIENT).await).await;
    assert!(server.bucket.0.lock().uploads.is_empty());
}

#[tokio::test]
#[ignore = "needs MinIO: run `task test-minio`"]
async fn minio_keeps_the_contract() {
    contract(&*Endpoint::minio().open(PATIENT).await).await;
}

async fn contract(store: &dyn Store) {
    let root = Key::from(format!("contract-{}", fastrand::u64(..)).as_str());
    reads_are_exact_and_pinned(store, &root.join("read")).await;
    listings_cover_a_directory_and_not_its_namesakes(store, &root.join("list")).await;
    odd_keys_stay_apart(store, &root.join("odd")).await;
    a_large_upload_appears_whole_or_not_at_all(store, &root.join("large")).await;
    deletes_confirm_each_key(store, &root.join("delete")).await;
}

/// The keys that `scope` covers, from `root` down.
async fn keys(store: &dyn Store, root: &Key, scope: &Key) -> Vec<String> {
    let name = |listed| match listed {
        Listed::Object(meta) => String::from_utf8(meta.key.relative_to(root).to_vec()).unwrap(),
        other => panic!("{other:?}"),
    };
    let mut keys: Vec<_> = store.list(scope).try_concat().await.unwrap().into_iter().map(name).collect();
    keys.sort();
    keys
}

async fn reads_are_exact_and_pinned(store: &dyn Store, key: &Key) {
    assert_eq!(store.head(key).await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(store.read(key, None, 0..1).await.unwrap_err().kind, ErrorKind::NotFound);
    store.put(key, "0123456789".into()).await.unwrap();
    let first = store.head(key).await.unwrap();
    assert_eq!(first.size, 10);
    assert_eq!(store.read(key, Some(&first.version), 2..5).await.unwrap(), "234");
    assert!(store.read(key, None, 5..11).await.is_err());

    store.put(key, "abcdefghij".into()).await.unwrap();
    assert_eq!(store.read(key, Some(&first.version), 2..5).await.unwrap_err().kind, ErrorKind::Changed);
    assert_eq!(store.read(key, None, 0..10).await.unwrap(), "abcdefghij");

    store.put(key, Bytes::new()).await.unwrap();
    assert_eq!(store.read(key, Some(&store.head(key).await.unwrap().version), 0..0).await.unwrap(), "");
    assert_eq!(store.read(key, Some(&first.version), 0..0).await.unwrap_err().kind, ErrorKind::Changed);
}

async fn listings_cover_a_directory_and_not_its_namesakes(store: &dyn Store, root: &Key) {
    let inside: Vec<_> = (10..30).map(|index| format!("logs/{}/{index}", index / 10)).collect();
    for name in inside.iter().map(String::as_str).chain(["logs2/x", "logs.txt"]) {
        store.put(&root.join(name), "x".into()).await.unwrap();
    }
    assert_eq!(keys(store, root, &root.join("logs")).await, inside);
    assert_eq!(keys(store, root, &root.join("logs/")).await, inside);
    assert_eq!(keys(store, root, &root.join("logs.txt")).await, ["logs.txt"]);
    assert!(keys(store, root, &root.join("log")).await.is_empty());
    for listed in store.list(&root.join("logs2")).try_concat().await.unwrap() {
        let Listed::Object(meta) = listed else { panic!("{listed:?}") };
        assert_eq!(meta.version, store.head(&meta.key).await.unwrap().version);
    }
}

async fn odd_keys_stay_apart(store: &dyn Store, root: &Key) {
    let mut names = ["a b", "a+b", "a%20b", "a%2Bb", "a?b#c", "k=v:w", "line\nfeed", "ünï/コード", "q&a<>'\""];
    names.sort();
    for name in names {
        store.put(&root.join(name), name.into()).await.unwrap();
    }
    assert_eq!(keys(store, root, root).await, names);
    for name in names {
        assert_eq!(store.read(&root.join(name), None, 0..name.len() as u64).await.unwrap(), name);
    }
}

async fn a_large_upload_appears_whole_or_not_at_all(store: &dyn Store, root: &Key) {
    let (bytes, key) = (Bytes::from(random_bytes(1, 9 << 20)), root.join("object"));
    for finishes in [false, true] {
        let mut upload = store.upload(&key, None);
        for start in (0..bytes.len()).step_by(3 << 20) {
            upload.write(bytes.slice(start..start + (3 << 20))).await.unwrap();
        }
        assert_eq!(store.find(&key).await.unwrap(), None);
        if finishes {
            upload.finish().await.unwrap();
        } else {
            drop(upload);
            store.abort_uploads(&key).await.unwrap();
            assert!(keys(store, root, root).await.is_empty());
        }
    }
    store.sync().await.unwrap();
    assert!(store.read(&key, None, 0..bytes.len() as u64).await.unwrap() == bytes);
}

async fn deletes_confirm_each_key(store: &dyn Store, root: &Key) {
    for name in ["gone", "kept"] {
        store.put(&root.join(name), "x".into()).await.unwrap();
    }
    assert_eq!(store.delete(&[root.join("gone"), root.join("never there")]).await, [Deletion::Gone, Deletion::Gone]);
    assert_eq!(keys(store, root, root).await, ["kept"]);
}
