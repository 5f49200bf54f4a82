//! What a catalog may do to archives that it did not make, and the settings that are kept beside archives.

use crate::support::cli::Cli;

/// With a dataset in `shared/` that has a hold, a zone and a retention.
fn held_dataset() -> Cli {
    let cli = Cli::new();
    cli.write_old("logs/x", "the only copy\n");
    cli.ok("compress logs --to shared");
    cli.ok("datasets set --zone Europe/Paris --retain 90d");
    cli.ok("datasets hold --reason case-17");
    cli
}

fn archives(cli: &Cli) -> usize {
    cli.names("shared").iter().filter(|name| name.ends_with(".bale")).count()
}

fn delete_dataset(cli: &Cli) {
    cli.ok("datasets release default");
    cli.ok("datasets set --grace 0s");
    cli.ok("datasets delete default --yes");
    cli.ok("clean");
}

#[test]
fn d15_a_rebuild_restores_holds_and_zones_and_reports_retentions() {
    let lost = held_dataset();
    let new = lost.in_home("new");
    new.ok("rebuild shared").said("case-17").said("datasets set default --retain 90d");
    let dataset = new.ok("datasets list --json").json();
    assert_eq!((&dataset["hold"], &dataset["zone"]), (&"case-17".into(), &"Europe/Paris".into()));
    assert!(dataset["retain_seconds"].is_null());
    new.run("datasets delete default --yes").exited(1).said("legal hold");
}

#[tokio::test]
async fn d15_a_second_home_reads_the_firsts_archives_and_deletes_none() {
    let first = held_dataset();
    let (second, before) = (first.in_home("second"), first.tree("shared"));
    second.run("purge shared --include-archives --mode delete").exited(1).said("under a legal hold");
    second.ok("rebuild shared").said("--take-over");
    assert_eq!(second.ok("cat logs/x").stdout, "the only copy\n");
    assert_eq!(first.tree("shared"), before);
    second.ok("datasets release default");
    second.run("compress logs --to shared --delete-sources").exited(1).said("belongs to the catalog");
    second.ok("datasets set --retain 1s --grace 0s --yes");
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    second.ok("clean").printed("1 stay past their retention");
    delete_dataset(&second);
    assert_eq!((first.tree("shared"), first.names("logs").len()), (before, 1));
}

#[test]
fn d15_archives_are_taken_over_only_from_the_catalog_that_is_said_to_be_gone() {
    let lost = held_dataset();
    let [alive, heir, later] = ["alive", "heir", "later"].map(|home| lost.in_home(home));
    alive.write("other/y", "y");
    alive.ok("compress other --to shared");
    let name = |cli: &Cli| cli.ok("datasets show --json").json()["catalog"].as_str().unwrap().to_owned();
    heir.run("rebuild shared --take-over").exited(1).said(&name(&lost)).said(&name(&alive));
    heir.ok(&format!("rebuild shared --take-over={}", name(&lost))).printed("1 taken over");
    heir.ok("datasets release default");

    // Whoever comes later learns who has the archives now, and not of the hold that was released.
    let rebuilt = later.ok("rebuild shared --json").json();
    assert_eq!(rebuilt["archives_foreign"], serde_json::json!({ name(&heir): 1, name(&alive): 1 }));
    assert!(later.ok("datasets list --json").json()["hold"].is_null());
    delete_dataset(&heir);
    assert_eq!((archives(&lost), alive.ok("cat other/y").stdout.as_str()), (1, "y"));
}

#[tokio::test]
async fn d15_an_sqlite_catalog_from_before_a_hold_deletes_nothing() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    cli.ok("compress logs --to shared");
    cli.ok("datasets set --retain 1d --grace 0s");
    cli.backdoor()
        .await
        .run(&format!("UPDATE archives SET published_ms = 0; VACUUM INTO '{}'", cli.path("backup").display()))
        .await;
    cli.ok("datasets hold");
    cli.script("", "rm home/catalog.db*; mv backup home/catalog.db").exited(0);
    cli.ok("datasets set --zone Europe/Paris").said("run `logbale rebuild` first");
    cli.run("clean").exited(1).said("run `logbale rebuild` first");
    assert!(!cli.ok("rebuild shared").said("legal hold again").stderr.contains("--take-over"));
    cli.ok("clean");
    assert_eq!(cli.ok("cat logs/x").stdout, "x");
}

#[test]
fn d15_a_take_over_restores_the_hold_at_each_location() {
    let lost = held_dataset();
    lost.ok("compress logs --to first --dataset app");
    lost.ok("datasets set app --zone Asia/Tokyo");
    let heir = lost.in_home("heir");
    heir.ok("rebuild first --take-over");
    heir.ok("rebuild shared --take-over").said("case-17");
    heir.ok("datasets release default");
    assert!(!heir.ok("rebuild shared").stderr.contains("case-17"));
}

#[test]
fn d15_no_catalog_deletes_beside_anothers_hold_or_after_it_was_taken_over_from() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    cli.ok("compress logs --to shared");
    let heir = cli.in_home("heir");
    heir.ok("rebuild shared");
    heir.ok("datasets hold");
    cli.ok("datasets set --grace 0s");
    cli.ok("datasets delete default --yes");
    cli.run("clean").exited(1).said("has a legal hold");
    heir.ok("datasets release default");
    heir.ok("rebuild shared --take-over");
    cli.run("clean").exited(1).said("has taken over");
    cli.ok("datasets hold").said("has taken over");
    assert_eq!(heir.ok("cat logs/x").stdout, "x");
}

#[test]
fn a_dataset_that_is_deleted_and_made_again_can_be_deleted_again() {
    let cli = held_dataset();
    delete_dataset(&cli);
    cli.ok("compress logs --to elsewhere");
    delete_dataset(&cli);
    assert!(cli.names("elsewhere").is_empty());
}

#[test]
fn d15_nothing_is_deleted_beside_settings_that_cannot_be_read() {
    let cli = held_dataset();
    let copy = format!("shared/default/logbale-settings.{}.json", "0".repeat(32));
    std::os::unix::fs::symlink("elsewhere", cli.path(&copy)).unwrap();
    for command in ["datasets release default", "datasets set --grace 0s", "datasets delete default --yes"] {
        cli.ok(command);
    }
    cli.run("clean").exited(1).said("symlink");
    assert!(std::fs::remove_file(cli.path(&copy)).is_ok() && archives(&cli) == 1);
}

#[test]
fn an_expired_archive_is_deleted_where_it_has_moved_to() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    for command in ["compress logs --to old", "datasets set --grace 0s", "datasets delete default --yes"] {
        cli.ok(command);
    }
    std::fs::rename(cli.path("old"), cli.path("shared")).unwrap();
    cli.ok("rebuild shared");
    cli.ok("clean");
    assert_eq!(archives(&cli), 0);
}

#[test]
fn j16_a_directory_of_nothing_but_archives_is_an_error() {
    held_dataset().run("compress shared --dataset other").exited(1).said("all that it holds was skipped");
}

#[test]
fn settings_that_cannot_be_written_are_in_force_and_are_written_later() {
    let cli = held_dataset();
    std::fs::rename(cli.path("shared"), cli.path("away")).unwrap();
    cli.ok("datasets hold --reason case-18").said("only in the catalog");
    std::fs::rename(cli.path("away"), cli.path("shared")).unwrap();
    cli.ok("clean");
    cli.in_home("new").ok("rebuild shared").said("case-18");
    cli.ok("compress . --include shared|logs/").printed("0 objects archived");
}
