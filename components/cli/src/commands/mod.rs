//! One module for each command.

mod compress;
mod datasets;
mod extract;
mod host;
mod jobs;
mod objects;
mod rebuild;
mod search;
mod summary;
mod verify;

use std::process::ExitCode;

use anyhow::Result;

use crate::app::App;
use crate::args::Command;

pub async fn run(app: &App, command: Command) -> Result<ExitCode> {
    let work = async {
        match command {
            Command::Compress(args) => compress::run(app, args).await,
            Command::Extract(args) => extract::run(app, args).await,
            Command::Ls(args) => objects::ls(app, args).await,
            Command::Cat(args) => objects::cat(app, args).await,
            Command::Grep(args) => search::grep(app, args).await,
            Command::Search(args) => search::search(app, args).await,
            Command::Verify(args) => verify::run(app, args).await,
            Command::Rebuild(args) => rebuild::run(app, args).await,
            Command::Datasets(command) => datasets::run(app, command).await,
            Command::Jobs(command) => jobs::run(app, command).await,
        }
    };
    let outcome = app.unless_silent_for(app.settings.give_up_after, work).await;
    app.close().await;
    outcome
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
