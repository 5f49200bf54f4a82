//! `logbale worker`.

use std::process::ExitCode;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Stop;
use crate::app::App;
use crate::problem::usage;
use crate::runner::{Runner, TASK_BACKOFF, worker};

pub async fn run(app: &App) -> Result<ExitCode> {
    if app.settings.temporal.is_none() {
        return Err(usage(
            "a worker takes its tasks from Temporal; set LOGBALE_RUNNER to temporal://HOST:PORT[/NAMESPACE]",
        ));
    }
    let (mut stop, shutdown) = (Stop::listen()?, CancellationToken::new());
    let work = async {
        let catalog = app.catalog().await?;
        if let Runner::Temporal(runner) = Runner::new(app, catalog).await? {
            runner.work(worker(app, catalog), TASK_BACKOFF, &shutdown).await?;
        }
        Ok(ExitCode::SUCCESS)
    };
    tokio::select! {
        ended = work => ended,
        () = stop.shut_down(&shutdown) => Ok(ExitCode::SUCCESS),
    }
}
