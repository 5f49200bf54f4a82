//! One module for each command.

mod clean;
mod completions;
mod compress;
mod datasets;
mod estimate;
mod export;
mod extract;
mod grep;
mod host;
mod jobs;
mod objects;
mod purge;
mod rebuild;
mod request;
mod retention;
mod search;
mod serve;
mod sources;
mod summary;
mod verify;
mod worker;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::args::Command;

/// What has not stopped this long after a signal is left as a crash would leave it, which is safe.
const STOP_LIMIT: Duration = Duration::from_secs(6);

pub async fn run(app: &App, command: Command) -> Result<ExitCode> {
    // A service never gives up, and a purge says how far it got before it does.
    let limit = if matches!(command, Command::Serve(_) | Command::Worker | Command::Purge(_)) {
        Duration::MAX
    } else {
        app.settings.give_up_after
    };
    if command.may_free_space() {
        app.make_room();
    }
    let work = async {
        match command {
            Command::Compress(args) => compress::run(app, args).await,
            Command::Estimate(args) => estimate::run(app, args).await,
            Command::Extract(args) => extract::run(app, args).await,
            Command::Ls(args) => objects::ls(app, args).await,
            Command::Cat(args) => objects::cat(app, args).await,
            Command::Grep(args) => grep::run(app, args).await,
            Command::Search(args) => search::run(app, args).await,
            Command::Export(args) => export::run(app, args).await,
            Command::Verify(args) => verify::run(app, args).await,
            Command::Rebuild(args) => rebuild::run(app, args).await,
            Command::Clean(args) => clean::clean(app, args).await,
            Command::Deletions(args) => clean::deletions(app, args).await,
            Command::Purge(args) => purge::run(app, args).await,
            Command::Sources(command) => sources::run(app, command).await,
            Command::Serve(args) => serve::run(app, args).await,
            Command::Worker => worker::run(app).await,
            Command::Completions { shell } => completions::run(shell),
            Command::Datasets(command) => datasets::run(app, command).await,
            Command::Jobs(command) => jobs::run(app, command).await,
        }
    };
    let outcome = app.unless_silent_for(limit, work).await;
    app.close().await;
    outcome
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The signals that ask a process to stop. From the first listening on, they no longer kill it.
struct Stop {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(PartialEq, Eq)]
enum Signalled {
    Interrupt,
    Terminate,
}

impl Stop {
    fn listen() -> Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    /// Starts the `shutdown` at a signal, and ends once that has had its time, or at a second signal.
    async fn shut_down(&mut self, shutdown: &CancellationToken) {
        self.signalled().await;
        tracing::info!("stopping");
        shutdown.cancel();
        let _ = tokio::time::timeout(STOP_LIMIT, self.signalled()).await;
    }

    async fn signalled(&mut self) -> Signalled {
        tokio::select! {
            _ = self.interrupt.recv() => Signalled::Interrupt,
            _ = self.terminate.recv() => Signalled::Terminate,
        }
    }
}
