//! What every store promises.

use bytes::Bytes;
use futures::TryStreamExt;
use logbale_store::{Deletion, Directory, Doomed, ErrorKind, Listed, Memory, Store};
use logbale_task_io::Key;

use crate::support::s3_server::S3Server;
use crate::support::{PATIENT, random_bytes};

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

pub async fn contract(store: &dyn Store) {
    let root = Key::from(format!("contract-{}", fastrand::u64(..)).as_str());
    reads_are_exact_and_pinned(store, &root.join("read")).await;
    listings_cover_a_directory_and_not_its_namesakes(store, &root.join("list")).await;
    odd_keys_stay_apart(store, &root.join("odd")).await;
    a_large_upload_appears_whole_or_not_at_all(store, &root.join("large")).await;
    a_plain_prefix_covers_its_namesakes(store, &root.join("prefix")).await;
    deletes_confirm_each_key(store, &root.join("delete")).await;
    d5_a_delete_spares_another_version(store, &root.join("versions")).await;
    d7_deleting_an_odd_key_spares_its_neighbour(store, &root.join("neighbours")).await;
}

/// The keys that `scope` covers, from `root` down.
pub async fn keys(store: &dyn Store, root: &Key, scope: &Key) -> Vec<String> {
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

async fn put_all(store: &dyn Store, root: &Key, names: &[&str]) {
    for name in names {
        store.put(&root.join(name), name.to_string().into()).await.unwrap();
    }
}

async fn a_plain_prefix_covers_its_namesakes(store: &dyn Store, root: &Key) {
    put_all(store, root, &["a/b", "a-b", "a.b", "ab/c/d", "b/a"]).await;
    assert_eq!(keys(store, root, root).await, ["a-b", "a.b", "a/b", "ab/c/d", "b/a"]);
    assert_eq!(store.list_prefix(&root.join("a"), None).try_concat().await.unwrap().len(), 4);
    assert_eq!(store.list_prefix(&root.join("a/"), None).try_concat().await.unwrap().len(), 1);
}

async fn deletes_confirm_each_key(store: &dyn Store, root: &Key) {
    let names = ["gone", "a b+c%d", "line\nfeed", "q&a<>'\"", "コード", "kept"];
    put_all(store, root, &names).await;
    let batch: Vec<_> = names[..5].iter().chain(&["never there"]).map(|name| Doomed::any(root.join(name))).collect();
    let outcomes = store.delete(&batch).await;
    assert_eq!(outcomes[..5], vec![Deletion::Deleted; 5]);
    assert!(matches!(outcomes[5..], [Deletion::Deleted | Deletion::Absent]), "{outcomes:?}");
    assert_eq!(keys(store, root, root).await, ["kept"]);
}

/// This holds whether or not the server keeps conditions, as long as no write races the delete.
async fn d5_a_delete_spares_another_version(store: &dyn Store, root: &Key) {
    for after_probing in [false, true] {
        if after_probing {
            store.guards_deletes(root).await.unwrap();
        }
        let mut batch = Vec::new();
        for name in ["same", "rewritten", "vanished"] {
            put_all(store, root, &[name]).await;
            batch.push(Doomed {
                key: root.join(name),
                version: Some(store.head(&root.join(name)).await.unwrap().version),
            });
        }
        store.put(&root.join("rewritten"), "new bytes".into()).await.unwrap();
        store.delete(&[Doomed::any(root.join("vanished"))]).await;
        let outcomes = store.delete(&batch).await;
        assert!(outcomes[..2] == [Deletion::Deleted, Deletion::Changed] && outcomes[2].is_confirmed(), "{outcomes:?}");
        assert_eq!(keys(store, root, root).await, ["rewritten"]);
    }
}

async fn d7_deleting_an_odd_key_spares_its_neighbour(store: &dyn Store, root: &Key) {
    put_all(store, root, &["a/b"]).await;
    for odd in [
        "a//b", "a/./b", "a/x/../b", "/a/b", "a/b/", "a/b ", "a/b\n", "a/b\r", "a\\b", "a/b.", "a%2Fb", "A/B", "a",
        "a/",
    ] {
        let outcomes = store.delete(&[Doomed::any(root.join(odd)), Doomed::any(root.join("plain"))]).await;
        assert!(outcomes[1].is_confirmed(), "{odd:?} failed the rest of its batch: {outcomes:?}");
        assert_eq!(keys(store, root, root).await, ["a/b"], "{odd:?}");
    }
}
