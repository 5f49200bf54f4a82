//! MinIO, SeaweedFS and Azurite, where the ways in which real servers differ show.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use futures::stream::{self, StreamExt};
use logbale_store::{Store, StoreConfig};
use logbale_task_io::Key;

use crate::s3::round_trip;
use crate::store_contract::{contract, keys};
use crate::support::PATIENT;
use crate::support::cli::Cli;
use crate::support::s3_server::open_store;
use crate::support::servers::{Server, azure_sas, http_client};

/// Lists and purges several pages of keys, whose order differs between servers.
async fn lists_and_purges_every_key(store: &dyn Store, cli: &Cli, bucket: &str, stems: usize) {
    let mut names: Vec<_> =
        (0..stems).flat_map(|stem| ["a/b", "a-b", "a.b"].map(|name| format!("{stem:04}{name}"))).collect();
    let root = Key::from("many");
    let put = async |name: &String| store.put(&root.join(name), "x".into()).await.unwrap();
    stream::iter(&names).for_each_concurrent(16, put).await;
    store.put(&"many2/x".into(), "x".into()).await.unwrap();
    names.sort();
    assert_eq!(keys(store, &root, &root).await, names);
    assert_eq!(cli.ok(&format!("purge {bucket}/many")).stdout.lines().count(), names.len());
    let kept = names.split_off(3 * 200);
    assert_eq!(
        cli.ok(&format!("purge {bucket}/many --regex ^0[01] --mode delete --json")).json()["deleted"],
        names.len()
    );
    let left = keys(store, &root, &root).await;
    let differing: Vec<_> =
        left.iter().chain(&kept).filter(|name| !left.contains(name) || !kept.contains(name)).collect();
    assert!(left == kept, "{} are left of {}, and these differ: {differing:?}", left.len(), kept.len());
    store.head(&"many2/x".into()).await.unwrap();
}

/// A hold keeps the deletes back while a source is overwritten.
async fn d5_an_overwritten_source_survives(store: &dyn Store, cli: &Cli, bucket: &str, flags: &str) {
    let root = Key::from("d5");
    for name in ["same", "rewritten"] {
        store.put(&root.join(name), "old".into()).await.unwrap();
    }
    let compress = format!("compress {bucket}/d5 --to {bucket}/archives --dataset d5");
    cli.ok(&compress);
    cli.ok("datasets hold d5");
    cli.ok(&format!("{compress} --delete-sources --quiet-for 0s{flags}")).printed("2 stay under a legal hold");
    store.put(&root.join("rewritten"), "new".into()).await.unwrap();
    cli.ok("datasets release d5");
    let cleaned = cli.ok("clean --json").json();
    assert_eq!((&cleaned["sources_deleted"], &cleaned["sources_changed"]), (&1.into(), &1.into()));
    assert_eq!(keys(store, &root, &root).await, ["rewritten"]);
    assert_eq!(store.read(&root.join("rewritten"), None, 0..3).await.unwrap(), "new");
}

async fn does_everything(store: &dyn Store, cli: &Cli, bucket: &str, stems: usize, flags: &str) {
    contract(store).await;
    round_trip(store, cli, bucket).await;
    lists_and_purges_every_key(store, cli, bucket, stems).await;
    d5_an_overwritten_source_survives(store, cli, bucket, flags).await;
}

#[tokio::test]
#[ignore = "needs MinIO: run `task test-servers`"]
async fn d5_d7_minio_keeps_the_contract() {
    let server = Server::minio().await;
    let (store, cli) = (server.endpoint().open(PATIENT).await, Cli::with_endpoint(server.endpoint()));
    cli.write("home/logbale.toml", format!("[stores.logs]\nendpoint = '{}'\nordered_listing = true", server.url()));
    does_everything(&*store, &cli, "s3://logs", 1200, " --write-once").await;
}

#[tokio::test]
#[ignore = "needs MinIO: run `task test-servers`"]
async fn d6_minio_ignores_conditions_so_sources_go_only_by_version_id() {
    let server = Server::minio().await;
    let (store, cli) = (server.endpoint().open(PATIENT).await, Cli::with_endpoint(server.endpoint()));
    store.put(&"in/early".into(), "from before versioning".into()).await.unwrap();
    let compress = "compress s3://logs/in --to s3://logs/archives --delete-sources";
    cli.run(compress).exited(1).said("ignores the conditions of deletes");
    assert_eq!(keys(&*store, &Key::default(), &Key::default()).await, ["in/early"]);

    let (client, enabled) =
        (server.endpoint().client(), VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled));
    client.put_bucket_versioning().bucket("logs").versioning_configuration(enabled.build()).send().await.unwrap();
    store.put(&"in/late".into(), "versioned".into()).await.unwrap();
    cli.ok(compress).printed("deleted 2 sources");
    let left = client.list_object_versions().bucket("logs").prefix("in/").send().await.unwrap();
    assert!(left.versions().is_empty() && left.delete_markers().is_empty(), "{left:?}");
    d5_an_overwritten_source_survives(&*store, &cli, "s3://logs", "").await;
}

#[tokio::test]
#[ignore = "needs SeaweedFS: run `task test-servers`"]
async fn d5_d6_d7_seaweedfs_keeps_the_contract_and_its_conditions() {
    let server = Server::seaweedfs().await;
    let (store, cli) = (server.endpoint().open(PATIENT).await, Cli::with_endpoint(server.endpoint()));
    does_everything(&*store, &cli, "s3://logs", 700, "").await;
    assert!(store.guards_deletes(&"d6".into()).await.unwrap());
}

#[tokio::test]
#[ignore = "needs Azurite: run `task test-servers`"]
async fn d5_d7_azurite_keeps_the_contract_by_account_key() {
    let (server, mut cli) = (Server::azurite().await, Cli::new());
    cli.env = vec![("AZURE_STORAGE_CONNECTION_STRING", server.azure_connection_string())];
    let store = open_store(server.azure_config(), PATIENT).await;
    does_everything(&*store, &cli, "az://logs", 1700, "").await;
    cli.run("compress az://nowhere/in").exited(1).said("the container nowhere does not exist");

    let odd = ["a//b", "a/./b", "a/b/", "a/b ", " a/b", "a/x/../b"];
    for name in odd.iter().chain(&["a/b"]) {
        store.put(&Key::from("odd").join(name), name.to_string().into()).await.unwrap();
    }
    assert_eq!(cli.ok("purge az://logs/odd --regex ^.{4,}$ --mode delete --json").json()["deleted"], odd.len());
    assert_eq!(keys(&*store, &"odd".into(), &"odd".into()).await, ["a/b"]);
}

#[tokio::test]
#[ignore = "needs Azurite: run `task test-servers`"]
async fn azurite_takes_a_sas_which_is_never_stored_or_shown() {
    let (mut server, cli, sas) = (Server::azurite().await, Cli::new(), azure_sas());
    let config = StoreConfig { account_key: None, sas_token: Some(sas.clone().into()), ..server.azure_config() };
    let endpoint = config.endpoint.clone().unwrap();
    let store = open_store(config, PATIENT).await;
    store.put(&"in/x".into(), "content".into()).await.unwrap();
    cli.write(
        "home/logbale.toml",
        format!("[stores.logs]\nservice = 'az'\nendpoint = '{endpoint}'\nsas_token = '?{sas}'"),
    );
    cli.ok("compress az://logs/in --to az://logs/archives --delete-sources --quiet-for 0s").printed("deleted 1 source");
    assert_eq!(cli.ok("cat az://logs/in/x").stdout, "content");
    server.kill();
    let signature = sas.rsplit('=').next().unwrap();
    assert!(
        !cli.run("cat az://logs/in/x --give-up-after 1s")
            .exited(1)
            .said("no answer from az://logs")
            .stderr
            .contains(signature)
    );
    assert!(!String::from_utf8_lossy(&std::fs::read(cli.path("home/catalog.db")).unwrap()).contains(signature));
}

#[tokio::test]
#[ignore = "needs Azurite: run `task test-servers`"]
async fn d3_a_leased_blob_is_reported_and_the_others_go() {
    let (server, mut cli) = (Server::azurite().await, Cli::new());
    cli.env = vec![("AZURE_STORAGE_CONNECTION_STRING", server.azure_connection_string())];
    let (store, root) = (open_store(server.azure_config(), PATIENT).await, Key::from("in"));
    for name in ["a", "leased", "z"] {
        store.put(&root.join(name), "x".into()).await.unwrap();
    }
    let url = format!("{}/logs/in/leased?comp=lease&{}", server.azure_config().endpoint.unwrap(), azure_sas());
    let lease = http_client().put(url).header("x-ms-lease-action", "acquire").header("x-ms-lease-duration", -1);
    lease.send().await.unwrap().error_for_status().unwrap();
    cli.run("compress az://logs/in --to az://logs/out --delete-sources --quiet-for 0s").exited(1).said("in/leased");
    assert_eq!(keys(&*store, &root, &root).await, ["leased"]);
    assert_eq!(cli.backdoor().await.count("tombstones").await, 1);
}
