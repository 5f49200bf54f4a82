//! `logbale serve`: the coordinator, ingestion, the cleaner and the API in one process.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use logbale_coordinator::Coordinator;
use logbale_ingest::{Skipped, probe_destination};
use logbale_server::{Allowed, Server, Tokens};
use logbale_task_io::StoreRef;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Stop, request};
use crate::app::App;
use crate::args::Serve;
use crate::problem::usage;
use crate::runner::Runner;
use crate::settings::positive;

const LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7419);
const MAX_JOBS: NonZeroUsize = NonZeroUsize::new(128).expect("it is not zero");
const CLEAN_EVERY: Duration = Duration::from_secs(60);
const RESTART_WAIT: Duration = Duration::from_secs(5);

/// Starts `duty` again whenever it fails, as when the catalog's disk is full, until it ends well.
async fn keep_up<T, E: Display, F: Future<Output = Result<T, E>>>(name: &str, duty: impl Fn() -> F) {
    while let Err(error) = duty().await {
        tracing::error!("{name} will start again: {error}");
        tokio::time::sleep(RESTART_WAIT).await;
    }
}

async fn allowed(app: &App, args: &Serve) -> Result<Allowed> {
    let (file, mut locations) = (&app.settings.file.serve, Vec::new());
    for text in &file.allow {
        locations.push(app.locate_from_home(text).await.context("`allow` under [serve]")?);
    }
    for text in &args.allow {
        locations.push(app.locate(text).await?);
    }
    locations.iter().try_for_each(|location| app.require_shared(location))?;
    Ok(Allowed { locations, queues: file.queues.clone() })
}

pub async fn run(app: &App, args: Serve) -> Result<ExitCode> {
    let (file, mut stop) = (&app.settings.file.serve, Stop::listen()?);
    let (output, allowed) = (request::output(app, &args.output).await?, allowed(app, &args).await?);
    output.options().map_err(usage)?;
    app.require_shared(&output.destination)?;
    let clean_every = file.clean_every.map_or(Ok(CLEAN_EVERY), |span| positive("clean_every", span))?;
    let address = args.listen.or(file.listen).unwrap_or(LISTEN);
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let start = async {
        probe_destination(&app.stores, &output.destination).await?;
        let catalog = app.create_catalog().await?;
        if catalog.shuts_others_out() {
            return Err(logbale_catalog::Error::DiskFull.into());
        }
        anyhow::Ok((catalog, Runner::new(app, catalog).await?))
    };
    let (catalog, runner) = tokio::select! {
        started = start => started?,
        _ = stop.signalled() => return Ok(ExitCode::SUCCESS),
    };
    let (runner, shutdown, cleaner) = (Arc::new(runner), CancellationToken::new(), Arc::new(app.cleaner().await?));
    let ingest =
        app.ingest(catalog, |Skipped { location, what }| tracing::debug!("skipped {location}: it is {what}"))?;
    let lister = ingest.clone();
    let list = move |id| {
        let ingest = lister.clone();
        async move { ingest.list(id).await.unwrap_or_else(|error| tracing::warn!("{error}")) }.boxed()
    };
    let coordinator = Coordinator::new(catalog.clone(), runner.clone(), Arc::default())
        .with_lister(Arc::new(list))
        .on_machine(app.stores.machine_names());
    let service = Server {
        query: app.query().await?,
        ingest: ingest.clone(),
        cleaner: cleaner.clone(),
        dataset: app.settings.dataset.clone(),
        output,
        tokens: Tokens::load(&app.settings.home).map_err(usage)?,
        allowed,
        give_up_after: app.settings.give_up_after,
        spool: app.settings.temporal.is_none().then(|| app.settings.home.clone()),
        readers: Arc::new(Semaphore::new(file.max_searches())),
        shutdown: shutdown.clone(),
    };
    let (url, tokens) = (format!("http://{}", listener.local_addr()?), app.settings.home.join(Tokens::FILES[0]));
    tracing::info!(url, token_file = %tokens.display(), "listening");
    if !address.ip().is_loopback() {
        tracing::warn!("tokens and logs cross the network in the clear, unless a proxy adds TLS");
    }
    if catalog.is_on_server() && service.output.destination.store == StoreRef::Local && !app.settings.shared_files {
        tracing::warn!(
            "archives go to this machine's disk, where a coordinator on another cannot read them; give --to a bucket"
        );
    }
    let max_jobs = file.max_jobs.map_or(MAX_JOBS, Into::into);
    let work = async {
        let run_jobs = async {
            keep_up("the coordinator", || coordinator.serve(max_jobs, &shutdown)).await;
            runner.drain().await;
        };
        let watch = shutdown.run_until_cancelled(keep_up("ingestion", || ingest.watch_sources()));
        let clean = shutdown.run_until_cancelled(keep_up("the cleaner", || cleaner.serve(clean_every)));
        tokio::join!(service.serve(listener), run_jobs, watch, clean).0
    };
    tokio::select! {
        served = work => served?,
        () = stop.shut_down(&shutdown) => {}
    }
    Ok(ExitCode::SUCCESS)
}
