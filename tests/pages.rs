//! The catalog's pages of objects, against a plain map.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use logbale_query::{Scope, Versions};

use crate::support::rig::{Rig, in_memory};

async fn listed(rig: &Rig, source: &str, versions: Versions) -> Vec<(String, u64)> {
    let (query, scope) = (rig.query(), Scope { source: Some(in_memory(source)), versions, ..Scope::default() });
    let found = query.objects(&scope).map_ok(|found| (found.object.meta.key.to_string(), found.object.meta.size));
    found.try_collect().await.unwrap()
}

#[tokio::test]
async fn scattered_keys_of_many_kinds_are_each_archived_once_and_listed_in_order() {
    let (mut rig, mut random) = (Rig::new().await, fastrand::Rng::with_seed(1));
    (rig.output.target_archive_size, rig.output.compression_level) = (1 << 20, 1);
    let mut sizes = BTreeMap::<String, Vec<u64>>::new();
    for (round, count) in [1200, 3, 300, 40].into_iter().enumerate() {
        let name =
            |_| format!("logs/{}/{}{}-{}", random.u8(..3), random.lowercase(), random.lowercase(), random.u8(..2));
        let written: BTreeMap<_, _> = (0..count).map(name).map(|key| (key, round + 1)).collect();
        for (key, &size) in &written {
            rig.put(key, "x".repeat(size));
            sizes.entry(key.clone()).or_default().push(size as u64);
        }
        let totals = rig.compress(&["logs", "logs/1"]).await.totals;
        assert_eq!(
            [totals.objects_archived, totals.objects_skipped],
            [written.len(), sizes.len() - written.len()].map(|n| n as u64)
        );
    }
    for prefix in ["logs", "logs/1"] {
        let inside = sizes.iter().filter(|(key, _)| key.starts_with(prefix));
        let expected: Vec<_> = inside.flat_map(|(key, sizes)| sizes.iter().map(|&size| (key.clone(), size))).collect();
        assert_eq!(listed(&rig, prefix, Versions::All).await, expected);
    }
    rig.assert_all_archived_once().await;
    rig.catalog.delete_dataset(&Default::default()).await.unwrap();
    let mut backdoor = rig.backdoor().await;
    assert_eq!(backdoor.count("object_pages").await + backdoor.count("page_terms").await, 0);
}

#[tokio::test]
async fn the_versions_of_one_key_go_on_through_many_pages() {
    let rig = Rig::new().await;
    let job = rig.listed_job(&["none"]).await;
    let version = |(key, size): (&str, u64)| logbale_catalog::ListedObject {
        meta: logbale_task_io::ObjectMeta { key: key.into(), version: format!("v{size}"), size, modified_ns: 0 },
        failure: None,
    };
    let objects: Vec<_> = (0..1500).map(|size| (["a", "b", "c"][size as usize % 3], size)).map(version).collect();
    for batch in objects.chunks(130).chain([&objects[..], &objects[1..2], &objects[1498..]]) {
        assert!(rig.catalog.add_objects(job, &in_memory("").store, batch).await.unwrap());
    }
    rig.catalog.kill_if_unfinished(job).await.unwrap();
    let mut left: Vec<_> = rig.catalog.unarchived_objects(job, None).await.unwrap();
    left.sort_by_key(|(object, _)| object.id);
    assert!(left.iter().map(|(object, _)| &object.meta).eq(objects.iter().map(|object| &object.meta)));
}
