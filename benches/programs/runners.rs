//! Prints how many tasks a second a runner gets through when they do nothing. Its catalog is SQLite, and synced.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use clap::Parser;
use futures::stream::{self, StreamExt};
use logbale_catalog::Catalog;
use logbale_coordinator::{JobSubmitter, RunnerOptions, RunnerOutcome};
use logbale_runner_embedded::{EmbeddedRunner, Execute, TaskError};
use logbale_runner_temporal::{Address, TemporalRunner};
use logbale_runtime::Backoff;
use logbale_task_io::{AttemptKey, PlannedTask};
use logbale_worker::Control;
use tokio_util::sync::CancellationToken;

#[derive(Parser)]
struct Options {
    catalog: PathBuf,
    #[arg(long)]
    tasks: u32,
    /// By default the runner is the embedded one.
    #[arg(long)]
    temporal: Option<Address>,
}

struct Nothing;

#[async_trait]
impl Execute for Nothing {
    fn concurrency(&self) -> usize {
        32
    }

    async fn execute(&self, _: &PlannedTask, _: &Control) -> Result<(), TaskError> {
        Ok(())
    }
}

async fn time(runner: &impl JobSubmitter, tasks: u32) -> anyhow::Result<()> {
    let (started, policy) = (Instant::now(), RunnerOptions::default().policy);
    let pages = (0..tasks).map(move |index| Ok(vec![PlannedTask { index, input: Vec::new(), policy }]));
    let id = runner.submit(AttemptKey::random(), stream::iter(pages).boxed()).await?;
    anyhow::ensure!(runner.run_to_completion(&id).await? == RunnerOutcome::Completed, "the job did not complete");
    println!("{:.0}", f64::from(tasks) / started.elapsed().as_secs_f64());
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { catalog, tasks, temporal } = Options::parse();
    let catalog = Catalog::open_sqlite(&catalog, Default::default()).await?;
    let Some(address) = temporal else {
        return time(&EmbeddedRunner::new(catalog, Nothing, Backoff::default()), tasks).await;
    };
    let (runner, never) = (
        TemporalRunner::new(catalog, address, Default::default(), Duration::from_secs(30)).await?,
        CancellationToken::new(),
    );
    tokio::select! {
        timed = time(&runner, tasks) => timed,
        ended = runner.work(Nothing, Backoff::default(), &never) => anyhow::bail!("the worker ended: {ended:?}"),
    }
}
