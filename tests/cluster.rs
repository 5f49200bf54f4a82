//! Three coordinators and three workers on a database server, Temporal and MinIO.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use logbale_examples::{Kind, log};
use logbale_store::Store;
use logbale_task_io::Key;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::store_contract::keys;
use crate::support::cli::{Cli, Running};
use crate::support::database::create_database;
use crate::support::servers::Server;
use crate::support::service::{Daemon, Service};
use crate::support::{Backdoor, PATIENT, Tree, assert_same_tree, until};

const LEASE: Duration = Duration::from_secs(6);

struct Cluster {
    coordinators: Vec<Service>,
    workers: Vec<Daemon>,
    /// The database, Temporal and MinIO.
    servers: [Server; 3],
    store: Arc<dyn Store>,
    cli: Cli,
    sources: Tree,
}

impl Cluster {
    async fn start((database, url): (Server, String), objects: usize) -> Self {
        let (temporal, minio) = tokio::join!(Server::temporal(), Server::minio());
        let (store, mut cli) = (minio.endpoint().open(PATIENT).await, Cli::with_endpoint(minio.endpoint()));
        cli.database = Some(create_database(&url).await);
        cli.env = vec![
            ("LOGBALE_RUNNER", format!("temporal://127.0.0.1:{}", temporal.port)),
            ("LOGBALE_THREADS", "1".to_owned()),
        ];
        let config = format!(
            "to = 's3://logs/out'\nlease = '{LEASE:?}'\n[serve]\nallow = ['s3://logs/in']\nmax_jobs = 4\nclean_every = '2s'"
        );
        cli.write("home/logbale.toml", config);
        let sources: Tree =
            (0..objects).map(|index| (index.to_string().into(), log(Kind::Json, index as u64, 2000))).collect();
        let put = async |(name, bytes): (&std::path::PathBuf, &Vec<u8>)| {
            store.put(&Key::from("in").join(name.to_str().unwrap()), bytes.clone().into()).await.unwrap()
        };
        stream::iter(&sources).for_each_concurrent(8, put).await;
        let workers = (0..3).map(|_| Daemon::start(&cli, "worker")).collect();
        let coordinators = futures::future::join_all((0..3).map(|_| Service::start(&cli, ""))).await;
        Self { coordinators, workers, servers: [database, temporal, minio], store, cli, sources }
    }

    /// Submits a job for the object `index` and the one after it, which is the next job's too.
    async fn submit(&self, index: usize) {
        let keys = [index, (index + 1) % self.sources.len()].map(|index| index.to_string());
        let mut coordinators = self.coordinators.iter().cycle().skip(index % 3);
        let is_taken = async || {
            let request = coordinators.next().unwrap().request(Method::POST, "jobs").header("Idempotency-Key", index);
            request
                .json(&json!({ "sources": ["s3://logs/in"], "keys": keys }))
                .send()
                .await
                .is_ok_and(|reply| reply.status().is_success())
        };
        until("a coordinator takes the job", is_taken).await;
    }

    async fn count(&self, from: &str) -> i64 {
        self.cli.backdoor().await.count(from).await
    }

    /// Each of these is an `until` with a limit of its own, so that a long run does not time out while it makes progress.
    async fn until_ended(&self, jobs: i64) {
        let (mut backdoor, mut ended) = (self.cli.backdoor().await, 0);
        while ended < jobs {
            let before = ended;
            let has_moved = async || {
                tokio::time::sleep(Duration::from_millis(100)).await;
                ended = backdoor.count("jobs WHERE finished_ms IS NOT NULL").await;
                ended > before
            };
            until("another job ends", has_moved).await;
        }
    }

    /// Kills the process `turn`, of the nine, and starts it again.
    async fn kill(&mut self, turn: usize) {
        match (turn % 3, turn / 3) {
            (0, index) => self.coordinators[index].daemon.restart(),
            (1, index) => self.workers[index].restart(),
            (_, index) => {
                self.servers[index].kill();
                tokio::time::sleep(LEASE + Duration::from_secs(1)).await;
                self.servers[index].start().await;
                self.coordinators[0].until_ready().await;
            }
        }
    }

    async fn assert_each_archived_once(&self) {
        let mut backdoor: Backdoor = self.cli.backdoor().await;
        until("nothing is left over", async || backdoor.untidiness().await.is_none()).await;
        assert_eq!(backdoor.texts("SELECT message FROM jobs WHERE status = 'failed'").await, [""; 0]);
        let objects = self.sources.len() as i64;
        assert_eq!(self.cli.ok("ls --all-versions").stdout.lines().count() as i64, objects);
        assert_eq!(
            backdoor.count(&format!("(SELECT SUM(object_count) AS n FROM archives) t WHERE n = {objects}")).await,
            1
        );
        assert_eq!(backdoor.count("counters WHERE task_retries = 0").await, 1);
        let archives = Key::from("out/default");
        backdoor.assert_stored(keys(&*self.store, &archives, &archives).await).await;
        assert_same_tree(&self.cli.extracted("s3://logs/in"), &self.sources);
    }
}

/// Jobs keep coming while each process is killed in turn, a worker is paused past its lease, and some are cancelled.
async fn survives_every_death(database: (Server, String), jobs: usize) {
    let mut cluster = Cluster::start(database, jobs).await;
    let share = jobs / 10;
    for turn in 0..10 {
        stream::iter(turn * share..(turn + 1) * share).for_each_concurrent(4, |index| cluster.submit(index)).await;
        cluster.until_ended((turn * share + 1) as i64).await;
        let last = (turn + 1) * share;
        cluster.coordinators[1].request(Method::POST, &format!("jobs/{last}/cancel")).send().await.unwrap();
        if turn < 9 {
            cluster.kill(turn).await;
        } else {
            cluster.workers[0].signal(Signal::STOP);
            tokio::time::sleep(2 * LEASE).await;
            cluster.workers[0].signal(Signal::CONT);
        }
    }
    cluster.until_ended(jobs as i64).await;
    assert_eq!(cluster.count("jobs").await, jobs as i64);
    assert!(cluster.count("jobs WHERE status = 'killed'").await > 0, "no cancel came before its job's end");
    cluster.assert_each_archived_once().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL, Temporal and MinIO: run `task test-servers`"]
async fn j4_j5_j7_a_thousand_jobs_survive_the_death_of_each_process_on_postgres() {
    survives_every_death(Server::postgres().await, 1000).await;
}

#[tokio::test]
#[ignore = "needs MariaDB, Temporal and MinIO: run `task test-servers`"]
async fn j4_j5_j7_a_hundred_jobs_survive_the_death_of_each_process_on_mariadb() {
    survives_every_death(Server::mysql("mariadbd").await, 100).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL, Temporal, MinIO and faketime: run `task test-servers`"]
async fn j6_j8_a_paused_worker_loses_its_task_and_a_wrong_clock_changes_nothing() {
    let mut cluster = Cluster::start(Server::postgres().await, 2).await;
    let mut backdoor = cluster.cli.backdoor().await;
    cluster.workers[1..].iter_mut().for_each(|worker| worker.running.take().unwrap().kill());
    // The one worker is caught with its archive staged, since it cannot read or write.
    cluster.workers[0].signal(Signal::STOP);
    cluster.submit(0).await;
    cluster.servers[2].signal(Signal::STOP);
    cluster.workers[0].signal(Signal::CONT);
    until("it has staged an archive", async || backdoor.count("archives WHERE state = 'staged'").await == 1).await;

    // If these went by their own clock, the lease of the job's owner would be over, or the archive old.
    let an_hour_ahead = |line: &str| {
        let (plain, mut shifted) = (cluster.cli.command(line), Command::new("faketime"));
        shifted.args(["-f", "+1h"]).arg(plain.get_program()).args(plain.get_args()).current_dir(cluster.cli.path(""));
        shifted
            .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Running::of(shifted.stdout(std::process::Stdio::piped())).wait().exited(0)
    };
    assert!(!an_hour_ahead("jobs list").printed("running").stdout.contains("interrupted"));

    let loser = backdoor.texts("SELECT name FROM archives").await.remove(0);
    cluster.workers[0].signal(Signal::STOP);
    cluster.servers[2].signal(Signal::CONT);
    cluster.workers[1].restart();
    cluster.until_ended(1).await;
    cluster.workers[0].signal(Signal::CONT);
    cluster.cli.ok("datasets set --retain 30min --grace 0s");
    assert!(!an_hour_ahead("clean --dry-run").stdout.contains("retention"));
    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].running.take().unwrap().wait().exited(0);
    cluster.assert_each_archived_once().await;
    assert_eq!(backdoor.count(&format!("archives WHERE name = '{loser}'")).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, Temporal and MinIO: run `task test-servers`"]
async fn j4_two_minutes_without_the_database_the_runner_or_the_store_fail_no_job() {
    let without = async |server: usize| {
        let mut cluster = Cluster::start(Server::postgres().await, 20).await;
        stream::iter(0..20).for_each_concurrent(4, |index| cluster.submit(index)).await;
        cluster.servers[server].kill();
        tokio::time::sleep(Duration::from_secs(120)).await;
        cluster.servers[server].start().await;
        cluster.coordinators[0].until_ready().await;
        cluster.until_ended(20).await;
        cluster.assert_each_archived_once().await;
    };
    tokio::join!(without(0), without(1), without(2));
}
