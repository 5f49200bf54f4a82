//! Kills the real binary at each step of a job, and runs the same command again.

use std::sync::atomic::Ordering;

use logbale_examples::{Kind, log};
use rustix::process::Signal;

use crate::support::cli::{Cli, Running};
use crate::support::s3_server::{Fault, S3Server};
use crate::support::{Backdoor, assert_same_tree, random_bytes, until};

const COMPRESS: &str = "compress s3://logs/in --to s3://logs/archives --target-archive-size 25kB --threads 1 --json";
const OBJECTS: u64 = 8;

struct Scene {
    server: S3Server,
    cli: Cli,
    backdoor: Backdoor,
}

impl Scene {
    async fn new() -> Self {
        let server = S3Server::start();
        (0..OBJECTS).for_each(|index| server.bucket.put(&format!("in/{index}.log"), log(Kind::Json, index, 10_000)));
        let cli = Cli::with_endpoint(server.endpoint.clone());
        std::fs::create_dir(cli.path("empty")).unwrap();
        cli.ok("compress empty");
        Self { backdoor: cli.backdoor().await, server, cli }
    }

    /// Starts the command, and waits until a request of its own is held.
    async fn start_until_held(&self, method: &'static str, pattern: &str, fault: Fault) -> Running {
        let (strikes, running) = (self.server.inject(method, pattern, fault, usize::MAX), self.cli.start(COMPRESS));
        until("the request is held", async || strikes.load(Ordering::SeqCst) > 0).await;
        running
    }

    /// Checks that the same command finishes the same job, reads no archived object again, and leaves one copy.
    async fn assert_resumes(&mut self) {
        let listed = self.cli.run("ls").stdout;
        let archived: Vec<_> = listed.lines().filter_map(|line| Some(line.split_once("s3://logs/")?.1)).collect();
        assert_eq!(archived.is_empty(), self.backdoor.count("archives WHERE placed_count > 0").await == 0);
        let kept = self.backdoor.texts("SELECT id FROM runner_jobs").await;
        self.server.heal();
        self.server.take_requests();
        let ran = self.cli.ok(COMPRESS).said("resuming job 2");
        let wanted = self.server.bucket.keys("in/").len() as u64;
        assert_eq!((&ran.json()["job_id"], ran.counts()), (&2.into(), [wanted, 0, 0]));
        for request in self.server.take_requests() {
            assert!(
                !archived.iter().any(|key| request.starts_with(&format!("GET /logs/{key}"))),
                "{request} was done before"
            );
        }
        let runner_jobs = self.backdoor.texts("SELECT id FROM runner_jobs").await;
        assert!(runner_jobs.len() == 1 && runner_jobs.starts_with(&kept), "{kept:?} became {runner_jobs:?}");
        self.assert_one_copy().await;
    }

    async fn assert_one_copy(&mut self) {
        self.backdoor.assert_tidy().await;
        self.backdoor.assert_stored(self.server.bucket.keys("archives/default/")).await;
        assert!(self.server.bucket.0.lock().uploads.is_empty());
        let objects = self.server.bucket.0.lock().objects.clone().into_iter();
        let sources = objects
            .filter_map(|(key, stored)| Some((key.strip_prefix("in/")?.into(), stored.bytes.to_vec())))
            .collect();
        assert_same_tree(&self.cli.extracted("s3://logs/in"), &sources);
    }
}

/// A trigger makes the statement `event` spin, so the process stays at the step before it, which `reached` finds.
async fn kill_before(event: &str, reached: &str) {
    let mut scene = Scene::new().await;
    let spin = "CREATE VIEW forever AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    scene
        .backdoor
        .run(&format!("{spin}; CREATE TRIGGER spin BEFORE {event} BEGIN SELECT COUNT(*) FROM forever; END"))
        .await;
    let running = scene.cli.start(COMPRESS);
    until(reached, async || scene.backdoor.count(reached).await > 0).await;
    running.kill();
    scene.backdoor.run("DROP TRIGGER spin").await;
    scene.assert_resumes().await;
}

macro_rules! kills {
    ($($name:ident: $event:literal, $reached:literal;)*) => {
        $(#[tokio::test]
        async fn $name() {
            kill_before($event, $reached).await;
        })*
    };
}

kills! {
    j1_killed_before_listing: "INSERT ON job_members", "jobs WHERE id = 2";
    j1_killed_before_the_listing_is_complete: "UPDATE OF listed ON jobs", "job_members";
    j1_killed_before_planning: "UPDATE OF attempt_key ON jobs", "jobs WHERE id = 2 AND listed = 1";
    j1_killed_before_claiming: "INSERT ON job_members WHEN NEW.claimed <> 0", "jobs WHERE attempt_key IS NOT NULL";
    j1_killed_before_sealing: "INSERT ON tasks", "job_members WHERE claimed <> 0";
    j1_killed_before_submitting: "INSERT ON runner_jobs", "jobs WHERE plan_sealed = 1";
    j1_killed_between_submit_and_persist: "UPDATE OF runner_job_id ON jobs", "runner_jobs";
    j1_killed_before_staging: "INSERT ON archives", "jobs WHERE status = 'running'";
    j1_killed_before_publishing: "UPDATE ON archives", "archives";
    j1_killed_before_marking: "UPDATE ON archives WHEN NEW.state = 'marked'", "archives WHERE state = 'published'";
    j1_killed_before_the_runner_hears_of_a_commit: "DELETE ON task_inputs", "archives WHERE state = 'marked'";
    j1_killed_before_the_runner_job_ends: "UPDATE ON runner_jobs", "runner_jobs WHERE NOT EXISTS (SELECT 1 FROM task_inputs)";
    j1_killed_before_the_attempt_ends: "DELETE ON tasks", "runner_jobs WHERE state = 'completed'";
    j1_killed_before_the_job_ends: "UPDATE OF finished_ms ON jobs", "jobs WHERE status = 'running' AND attempt_key IS NULL";
}

#[tokio::test]
async fn j1_killed_with_some_tasks_done() {
    let mut scene = Scene::new().await;
    let running = scene.start_until_held("GET", "in/7.log", Fault::Hang).await;
    until("the other tasks are done", async || scene.backdoor.count("archives WHERE state = 'marked'").await == 3)
        .await;
    running.kill();
    assert!(scene.cli.ok("jobs list").stdout.contains("running (interrupted)"));
    scene.cli.run("jobs wait 2").exited(1).said("no process is running it");
    scene.cli.ok("compress empty").said("job 2 is unfinished");
    scene.assert_resumes().await;
}

#[tokio::test]
async fn j1_a_log_that_changes_after_the_kill_is_archived_as_it_is_then() {
    let mut scene = Scene::new().await;
    scene.start_until_held("GET", "in/7.log", Fault::Hang).await.kill();
    scene.server.bucket.put("in/7.log", "it has grown");
    scene.server.heal();
    assert_eq!(scene.cli.ok(COMPRESS).said("its later version is archived").counts(), [OBJECTS, 0, 0]);
    scene.assert_one_copy().await;
}

#[tokio::test]
async fn j2_killed_after_the_upload_and_before_the_commit() {
    let mut scene = Scene::new().await;
    scene.start_until_held("PUT", ".bale", Fault::ApplyAndHang).await.kill();
    assert!(!scene.server.bucket.keys("archives/").is_empty());
    scene.assert_resumes().await;
}

#[tokio::test]
async fn j2_killed_inside_a_multipart_upload() {
    let mut scene = Scene::new().await;
    scene.server.bucket.put("in/large.bin", random_bytes(1, 9 << 20));
    scene.start_until_held("PUT", "partNumber=2", Fault::Hang).await.kill();
    assert_eq!(scene.server.bucket.0.lock().uploads.len(), 1);
    scene.assert_resumes().await;
}

#[tokio::test]
async fn j2_killed_with_a_partial_file_on_disk() {
    let mut scene = Scene::new().await;
    scene.server.bucket.put("large/x", random_bytes(1, 60 << 20));
    let (strikes, command) =
        (scene.server.inject_at("GET", "large/x", Fault::Hang, 13..usize::MAX), "compress s3://logs/large --json");
    let running = scene.cli.start(command);
    until("a block is written", async || strikes.load(Ordering::SeqCst) > 0 && !scene.cli.archive_files().is_empty())
        .await;
    running.kill();
    scene.server.heal();
    assert_eq!(scene.cli.ok(command).counts(), [1, 0, 0]);
    scene.backdoor.assert_stored(scene.cli.archive_files()).await;
}

#[tokio::test]
async fn sigterm_leaves_the_job_to_be_resumed() {
    let mut scene = Scene::new().await;
    let running = scene.start_until_held("GET", "in/3.log", Fault::Hang).await;
    running.signal(Signal::TERM);
    running.wait().exited(1).said("run the same command again");
    scene.assert_resumes().await;
}

#[tokio::test]
async fn a_silent_store_ends_the_command_after_the_stated_time_and_the_job_resumes() {
    let mut scene = Scene::new().await;
    scene.server.inject("GET", "in/3.log", Fault::Refuse(503, "SlowDown"), usize::MAX);
    scene
        .cli
        .run(&format!("{COMPRESS} --give-up-after 1s"))
        .exited(1)
        .said("gave up after 1s: no answer from s3://logs: SlowDown");
    scene.assert_resumes().await;
}

#[tokio::test]
async fn ctrl_c_or_a_cancel_kills_the_job_and_a_retry_archives_the_rest() {
    for by_signal in [true, false] {
        let mut scene = Scene::new().await;
        let running = scene.start_until_held("GET", "in/7.log", Fault::Hang).await;
        let waiting = scene.cli.start("jobs wait 2 --json");
        if by_signal {
            running.signal(Signal::INT);
        } else {
            scene.cli.ok("jobs cancel 2");
        }
        let ran = running.wait().exited(1);
        assert_eq!([&ran.json()["status"], &waiting.wait().exited(1).json()["status"]], ["killed"; 2]);
        scene.backdoor.assert_tidy().await;
        scene.server.heal();
        assert_eq!(scene.cli.ok("jobs retry 2 --json").counts(), [OBJECTS - ran.counts()[0], 0, 0]);
        scene.assert_one_copy().await;
    }
}
