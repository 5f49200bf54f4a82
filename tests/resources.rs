//! Memory and disk space that run out.

use logbale_archive::Manifest;
use logbale_examples::{Kind, log};
use logbale_records::Container;
use rustix::process::Signal;

use crate::inputs::compress;
use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::s3_server::Fault;
use crate::support::service::Service;
use crate::support::until;

#[test]
fn j20_many_threads_and_empty_lines_stay_within_a_limit_on_memory() {
    let cli = Cli::new();
    cli.write("logs/empty-lines.gz", compress(Container::Gzip, &vec![b'\n'; 4 << 20]).repeat(30));
    (0..6).for_each(|index| cli.write(format!("logs/{index}"), log(Kind::Json, index, 1 << 20).repeat(30)));
    let limited =
        |command: &str| cli.script("", &format!("ulimit -v 1200000; logbale --threads 32 {command}")).exited(0);
    assert_eq!(limited("compress logs --json").counts(), [7, 0, 0]);
    limited("grep -c ERROR");
    let archives = cli.tree("home/archives").into_values().filter(|bytes| !bytes.is_empty());
    let blocks: Vec<_> =
        archives.flat_map(|bytes| Manifest::from_tail(&bytes, bytes.len() as u64).unwrap().blocks).collect();
    assert!(blocks.len() >= 120 / 2, "a block has at most two million lines");
}

#[test]
fn j20_a_record_that_the_memory_cannot_hold_is_an_error() {
    let cli = Cli::new();
    cli.write("logs/x", "x".repeat(40 << 20));
    cli.ok("compress logs --memory 200MB");
    cli.run("grep -c x --memory 200MB").exited(2).said("more than a search may hold");
    assert_eq!(cli.ok("grep -c x --memory 1GB").stdout, "1\n");
    cli.run("ls --memory 2").exited(2).said("at least 200MB");
}

#[tokio::test]
async fn j20_a_task_that_keeps_killing_its_process_fails_alone() {
    let (server, cli) = start();
    ["in/deadly", "in/good"].iter().for_each(|key| server.bucket.put(key, "x".repeat(2000)));
    cli.ok("compress s3://logs/in --target-archive-size 2kB --detach");
    server.inject("GET", "in/deadly", Fault::Hang, usize::MAX);
    let (mut service, mut backdoor) = (Service::start(&cli, "").await, cli.backdoor().await);
    service.until_archived("default", 1).await;
    // A stop in good order is no death.
    service.daemon.signal(Signal::TERM);
    service.daemon.running.take().unwrap().wait().exited(0);
    for deaths in 0..5 {
        service.daemon.restart();
        let running = format!("tasks WHERE runner IS NOT NULL AND deaths = {deaths}");
        until("the task runs", async || backdoor.count(&running).await == 1).await;
    }
    service.daemon.restart();
    service.until_ready().await;
    let job = service.ended(&serde_json::json!({ "job_id": 1 })).await;
    assert_eq!((&job["objects_archived"], &job["objects_failed"]), (&1.into(), &1.into()));
    assert!(job["message"].as_str().unwrap().contains("its process has died 5 times"), "{job}");
}

#[test]
#[ignore = "needs a mount namespace: run `task test-servers`"]
fn j12_on_a_full_disk_archives_can_be_read_and_deleted_and_writes_say_why_they_fail() {
    let cli = Cli::new();
    cli.write("logs/x", "a line\n");
    cli.write("noise/x", crate::support::random_bytes(1, 4 << 20));
    let script = "mkdir home; mount -t tmpfs -o size=16m none home
        fill() { cat /dev/zero >> home/filler 2> /dev/null || true; }
        logbale compress logs; logbale compress noise --dataset old
        fill; logbale ls; logbale grep line; logbale extract --to out; logbale verify
        fill; if logbale compress logs --dataset more; then exit 9; fi
        fill; logbale clean; fill; logbale datasets set old --grace 0s; fill; logbale datasets delete old --yes; fill; logbale clean
        logbale compress logs --dataset more";
    let ran = cli.script("unshare --map-root-user --mount", script).exited(0);
    ran.said("disk is full").said("`logbale clean`").printed(":1:a line").printed("deleted 1 archive");
}
