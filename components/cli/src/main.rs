//! The `logbale` binary: configuration and wiring. Logic that a server would need too lives below it.

mod app;
mod args;
mod commands;
mod environment;
mod machine;
mod output;
mod problem;
mod runner;
mod settings;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::app::App;
use crate::args::{Args, Command};
use crate::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Left alone, the two allocators set aside gigabytes of addresses that they never use, which `ulimit -v` and
/// `ulimit -d` count. They read their settings before `main`, so under such a limit the process starts again with those.
fn restart_if_addresses_are_limited() {
    const SETTINGS: [(&str, &str); 2] = [("MIMALLOC_ARENA_RESERVE", "64MiB"), ("MALLOC_ARENA_MAX", "1")];
    let is_limited = [Resource::As, Resource::Data].iter().any(|&resource| getrlimit(resource).current.is_some());
    if is_limited
        && env::var_os(SETTINGS[0].0).is_none()
        && let (Ok(program), Some(name)) = (env::current_exe(), env::args_os().next())
    {
        // If this fails, the process goes on as it is.
        let _ = std::process::Command::new(program).arg0(name).args(env::args_os().skip(1)).envs(SETTINGS).exec();
    }
}

fn main() -> ExitCode {
    restart_if_addresses_are_limited();
    let env_file = environment::load_env_file();
    let args = Args::read().unwrap_or_else(|error| environment::exit_for(error));
    output::start_logging(args.global.log_level, matches!(args.command, Command::Serve(_) | Command::Worker));
    // For a search, as for grep, 1 says only that nothing was found.
    let failure = if matches!(args.command, Command::Grep(_) | Command::Search(_)) { 2 } else { 1 };
    env_file.and_then(|()| run(args)).unwrap_or_else(|error| problem::report(&error, failure))
}

fn run(args: Args) -> Result<ExitCode> {
    environment::warn_of_unknown_variables();
    let settings = Settings::load(args.global, matches!(args.command, Command::Serve(_)))?;
    // Each request in flight takes a descriptor. If the limit cannot be raised, it is most often enough.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let threads = settings.cores.count();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.div_ceil(2))
        // Encoders take one for each core, and a search whose caller is slow takes two. The rest read and write files.
        .max_blocking_threads(threads + 2 * settings.file.serve.max_searches() + 8)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async { commands::run(&App::new(settings)?, args.command).await });
    runtime.shutdown_background();
    outcome
}
