//! Retention, legal holds, deleting datasets, and a catalog that is older than its archives.

use futures::TryStreamExt;
use logbale_query::Scope;
use logbale_store::{Error, ErrorKind, Operation};
use logbale_task_io::DatasetName;

use crate::support::PATIENT;
use crate::support::cli::Cli;
use crate::support::rig::Rig;

const AGE: &str = "UPDATE archives SET published_ms = published_ms - 8640000000";
const GRACE_PASSES: &str = "UPDATE tombstones SET due_ms = 0";

/// With one archive from 100 days ago, and one from today.
async fn with_old_and_new() -> Cli {
    let cli = Cli::new();
    cli.write_old("logs/old", "old line\n");
    cli.ok("compress logs");
    cli.backdoor().await.run(AGE).await;
    cli.write_old("logs/new", "new line\n");
    cli.ok("compress logs");
    cli
}

#[tokio::test]
async fn an_archive_expires_then_goes_after_its_grace_and_is_recorded() {
    let cli = with_old_and_new().await;
    cli.ok("clean").printed("deleted 0 archives");
    cli.run("datasets set --retain 90d").exited(1).said("--yes").printed("1 archive would expire now");
    cli.ok("clean --dry-run").printed("nothing is due");
    cli.ok("datasets set --retain 90d --yes");
    cli.ok("clean --dry-run").printed("would expire");
    assert_eq!(cli.ok("grep line --count").stdout, "2\n");

    assert_eq!(cli.ok("clean --json").json()["archives_expired"], 1);
    assert_eq!((cli.ok("grep line --no-filename").stdout.as_str(), cli.archive_files().len()), ("new line\n", 4));
    cli.run("cat logs/old").exited(1);
    cli.backdoor().await.run(GRACE_PASSES).await;
    cli.ok("clean --dry-run").printed("would delete");
    cli.ok("clean").printed("deleted 1 archive,");
    cli.ok("deletions").printed("it was past its retention");
    cli.ok("verify");
    let mut backdoor = cli.backdoor().await;
    backdoor.assert_tidy().await;
    backdoor.assert_stored(cli.archive_files()).await;

    cli.ok("compress logs --delete-sources").printed("1 already archived, 1 left out as expired");
    assert_eq!(cli.names("logs"), ["old"]);
}

#[tokio::test]
async fn d10_age_counts_from_publication() {
    let cli = Cli::new();
    cli.write_old("logs/backfill", "2001-01-01T00:00:00Z ancient\n");
    cli.ok("compress logs");
    cli.ok("datasets set --retain 1d --grace 0s");
    assert_eq!(cli.ok("clean --json").json()["archives_expired"], 0);
    cli.run("datasets set --retain 12h").exited(1).said("--yes");
    cli.run("datasets set --retain 6m --yes").exited(2).said("minutes or months");
    cli.ok("grep ancient");
}

#[tokio::test]
async fn a_hold_or_a_longer_retention_brings_back_what_has_expired() {
    for undo in ["datasets hold --reason litigation", "datasets set --retain 200d", "datasets set --retain off"] {
        let cli = with_old_and_new().await;
        cli.ok("datasets set --retain 90d --yes");
        cli.ok("clean").printed("1 expired");
        cli.backdoor().await.run(GRACE_PASSES).await;
        cli.ok(undo);
        cli.ok("clean").printed("deleted 0 archives");
        assert_eq!(cli.ok("cat logs/old").stdout, "old line\n");
        cli.backdoor().await.assert_tidy().await;
    }
}

#[tokio::test]
async fn a_hold_is_checked_again_when_the_delete_is_sent() {
    let (rig, dataset) = (Rig::with_logs(2).await, DatasetName::default());
    rig.compress(&["logs"]).await;
    rig.set_dataset(&dataset, None, None, Some(std::time::Duration::ZERO)).await.unwrap();
    rig.catalog.delete_dataset(&dataset).await.unwrap();
    let queue = rig.catalog.queues().await.unwrap().remove(0);
    let due = rig.catalog.due_tombstones(&queue, 0, 10).await.unwrap();
    rig.catalog.set_hold(&dataset, Some("just in time")).await.unwrap();
    assert!(rig.catalog.authorise(&[&due[0]]).await.unwrap().is_empty());
    // The archive, its marker, and the settings that have the hold.
    assert_eq!((rig.clean().await.drained, rig.stored("archives/").len()), (0, 3));
    rig.catalog.set_hold(&dataset, None).await.unwrap();
    assert_eq!((rig.clean().await.archives_deleted, rig.stored("archives/").len()), (1, 0));
}

#[tokio::test]
async fn a_marker_goes_before_its_archive_and_is_not_sent_twice() {
    let (rig, dataset) = (Rig::with_logs(2).await, DatasetName::default());
    rig.compress(&["logs"]).await;
    rig.set_dataset(&dataset, None, None, Some(std::time::Duration::ZERO)).await.unwrap();
    rig.catalog.delete_dataset(&dataset).await.unwrap();
    for (denied, left) in [(".ok", 2), (".bale", 1), (".ok", 0)] {
        let refuses = move |key: &[u8]| key.ends_with(denied.as_bytes());
        rig.memory.inject(move |operation, key| match operation {
            Operation::Delete if refuses(key) => Err(Error::new(ErrorKind::Denied, "denied")),
            _ => Ok(()),
        });
        assert_eq!((rig.clean().await.failed, rig.stored("archives/").len()), (u64::from(left > 0), left));
    }
}

#[tokio::test]
async fn a_dataset_is_deleted_only_when_confirmed_and_not_held_and_its_name_can_be_used_again() {
    let cli = with_old_and_new().await;
    cli.run("datasets delete default").exited(1).said("2 archives").said("--yes");
    cli.ok("datasets hold");
    cli.run("datasets delete default --yes").exited(1).said("legal hold");
    cli.run("purge home/archives --include-archives --mode delete").exited(1).said("legal hold");
    cli.ok("datasets release default");
    cli.ok("datasets delete default --yes");
    assert_eq!(cli.ok("datasets list --json").stdout, "");
    assert_eq!(cli.ok("compress logs --json").counts(), [2, 0, 0]);
    cli.backdoor().await.run(GRACE_PASSES).await;
    cli.ok("clean").printed("deleted 2 archives");
    cli.ok("deletions").printed("its dataset was deleted");
    cli.ok("verify --against logs");
}

#[tokio::test]
async fn d11_archives_that_an_old_backup_does_not_know_are_reported_and_kept() {
    let cli = with_old_and_new().await;
    let mut backdoor = cli.backdoor().await;
    // As in a backup from before the second archive, and from while the first was staged.
    backdoor.run("DELETE FROM object_pages; DELETE FROM page_terms; DELETE FROM archives WHERE id = 2; UPDATE archives SET state = 'staged', placed_count = 0").await;
    cli.ok("datasets set --retain 1s --grace 0s --yes");
    assert_eq!(cli.ok("clean --json").said("is not in the catalog").json()["archives_unknown"], 2);
    assert_eq!(cli.archive_files().len(), 4);
    cli.ok("rebuild home/archives");
    cli.ok("verify --against logs");
}

#[tokio::test]
async fn d12_a_reader_completes_though_its_archives_expire() {
    let (rig, scope) = (Rig::with_logs(4).await, Scope::default());
    rig.compress(&["logs"]).await;
    let query = rig.query();
    let found: Vec<_> = query.objects(&scope).try_collect().await.unwrap();
    rig.backdoor().await.run(AGE).await;
    rig.set_dataset(&scope.dataset, None, Some(Some(PATIENT)), None).await.unwrap();
    assert_eq!(rig.clean().await.archives_expired, 2);
    assert!(rig.archived().await.is_empty());
    for found in &found {
        let parts: Vec<_> = query.content(found).try_collect().await.unwrap();
        assert!(parts.concat() == rig.stored("logs/")[&found.object.meta.key.to_string()]);
    }
}

#[tokio::test]
async fn d12_a_search_that_is_under_way_finds_every_line() {
    use std::io::{BufRead, BufReader};
    let cli = Cli::new();
    (0..40).for_each(|index| cli.write(format!("logs/{index}"), "a line that fills the pipe\n".repeat(2000)));
    cli.ok("compress logs --target-archive-size 1KiB");
    let mut search = cli.command("grep line --threads 1").spawn().unwrap();
    let mut lines = BufReader::new(search.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    cli.backdoor().await.run(AGE).await;
    cli.ok("datasets set --retain 90d --yes");
    cli.ok("clean").printed("40 expired");
    assert_eq!(lines.count(), 40 * 2000 - 1);
    assert!(search.wait().unwrap().success());
}

#[tokio::test]
async fn an_archive_on_a_disk_that_is_away_is_not_taken_for_deleted_and_can_still_be_kept() {
    let cli = with_old_and_new().await;
    cli.ok("datasets set --retain 90d --grace 0s --yes");
    std::fs::rename(cli.path("home/archives"), cli.path("away")).unwrap();
    cli.run("clean").exited(1).said("its directory is not there");
    std::fs::rename(cli.path("away"), cli.path("home/archives")).unwrap();
    cli.backdoor().await.run("UPDATE tombstones SET sent = 1").await;
    cli.ok("datasets set --retain off");
    cli.ok("clean").printed("deleted 0 archives");
    assert_eq!(cli.ok("cat logs/old").stdout, "old line\n");
}
