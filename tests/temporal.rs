//! The Temporal runner, against Temporal's development server.

use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use logbale_coordinator::{JobSubmitter, RunnerError, RunnerOutcome};
use logbale_runner_temporal::{TemporalConfig, TemporalRunner};
use logbale_task_io::AttemptKey;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_util::sync::CancellationToken;

use crate::runner::{Act, Script, contract, submit};
use crate::support::cli::Cli;
use crate::support::rig::Rig;
use crate::support::servers::Server;
use crate::support::{PATIENT, QUICK, until};

async fn connect(rig: &Rig, place: &str, config: TemporalConfig) -> Result<TemporalRunner, RunnerError> {
    TemporalRunner::new(
        rig.catalog.clone(),
        format!("temporal://127.0.0.1:{place}").parse().unwrap(),
        config,
        Duration::from_secs(6),
    )
    .await
}

/// Runs `test` while a worker runs tasks with `script`.
async fn with_worker(runner: &TemporalRunner, script: &Script, test: impl Future<Output = ()>) {
    let shutdown = CancellationToken::new();
    let test = async {
        test.await;
        shutdown.cancel();
    };
    tokio::join!(runner.work(script.clone(), QUICK, &shutdown), test).0.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal: run `task test-servers`"]
async fn temporal_keeps_the_contract() {
    let (server, rig, script) = (Server::temporal().await, Rig::new().await, Script::new(|_, _| Act::Succeed));
    let runner = connect(&rig, &server.port.to_string(), TemporalConfig::default()).await.unwrap();
    with_worker(&runner, &script, contract(&rig, &runner, &script)).await;
    let refusal = connect(&rig, &format!("{}/nowhere", server.port), TemporalConfig::default()).await.err().unwrap();
    assert!(refusal.to_string().contains("Namespace nowhere is not found"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal: run `task test-servers`"]
async fn a_job_of_20000_tasks_completes_and_can_be_cancelled_at_any_point() {
    const TASKS: u32 = 20_000;
    let (server, rig) = (Server::temporal().await, Rig::new().await);
    let script = Script { concurrency: 32, ..Script::new(|_, _| Act::Succeed) };
    let runner = connect(&rig, &server.port.to_string(), TemporalConfig::default()).await.unwrap();
    let test = async {
        // A workflow continues as new after 1,024 tasks.
        for runs in [1, 1000, 1024, 1100] {
            script.restart(|_, _| Act::Succeed);
            let id = submit(&rig, &runner, AttemptKey::random(), TASKS, PATIENT).await;
            let cancel = async {
                until("it has come that far", async || script.runs.lock().len() >= runs).await;
                until("it is cancelled", async || runner.cancel(&id).await.is_ok()).await;
            };
            assert_eq!(tokio::join!(runner.run_to_completion(&id), cancel).0.unwrap(), RunnerOutcome::Cancelled);
            let described = server
                .try_run(&format!("temporal workflow describe -w {id} --address 127.0.0.1:{}", server.port))
                .unwrap();
            assert!(described.contains("CANCELED") && script.runs.lock().len() < runs + 500, "{described}");
        }
        script.restart(|_, _| Act::Succeed);
        let id = submit(&rig, &runner, AttemptKey::random(), TASKS, PATIENT).await;
        assert_eq!(runner.run_to_completion(&id).await.unwrap(), RunnerOutcome::Completed);
        script.runs.lock().sort_unstable();
        assert!(script.runs.lock().iter().copied().eq(0..TASKS));
    };
    with_worker(&runner, &script, test).await;
}

/// Takes TLS from clients that have a certificate, and passes what is inside on to `server`.
async fn start_tls_proxy(server: &Server) -> u16 {
    ["server", "client"].iter().for_each(|name| server.make_certificate(name));
    let (certificate, mut roots) =
        (|name| CertificateDer::from_pem_file(server.path(name)).unwrap(), RootCertStore::empty());
    roots.add(certificate("ca.pem")).unwrap();
    let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier);
    let key = PrivateKeyDer::from_pem_file(server.path("server.key")).unwrap();
    let mut config = config.with_single_cert(vec![certificate("server.pem")], key).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (acceptor, listener) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (port, behind) = (listener.local_addr().unwrap().port(), server.port);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(
                    &mut handshake.await?,
                    &mut TcpStream::connect(("127.0.0.1", behind)).await?,
                )
                .await
            });
        }
    });
    port
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal: run `task test-servers`"]
async fn a_job_runs_over_mutual_tls_and_an_unknown_authority_is_refused() {
    let (server, rig, script) = (Server::temporal().await, Rig::new().await, Script::new(|_, _| Act::Succeed));
    let (port, file) = (start_tls_proxy(&server).await.to_string(), |name| Some(server.path(name)));
    let config =
        TemporalConfig { cert_file: file("client.pem"), key_file: file("client.key"), ..TemporalConfig::default() };
    assert!(connect(&rig, &port, config.clone()).await.err().unwrap().to_string().contains("certificate"));
    let runner = connect(&rig, &port, TemporalConfig { ca_file: file("ca.pem"), ..config }).await.unwrap();
    let run = async {
        let id = submit(&rig, &runner, AttemptKey::random(), 2, PATIENT).await;
        assert_eq!(runner.run_to_completion(&id).await.unwrap(), RunnerOutcome::Completed);
    };
    with_worker(&runner, &script, run).await;
}

#[tokio::test]
async fn an_api_key_is_sent_and_its_refusal_is_told_without_it() {
    let (rig, listener, seen) =
        (Rig::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(None)));
    let (port, header) = (listener.local_addr().unwrap().port().to_string(), seen.clone());
    let refuse = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        *header.lock() = request.headers().get("authorization").cloned();
        let reply = hyper::Response::builder().header("content-type", "application/grpc").header("grpc-status", "16");
        std::future::ready(reply.header("grpc-message", "unknown key").body(String::new()))
    });
    tokio::spawn(async move {
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        hyper_util::server::conn::auto::Builder::new(TokioExecutor::new()).serve_connection(socket, refuse).await
    });
    let config = TemporalConfig { api_key: Some("hunter2".into()), tls: Some(false), ..TemporalConfig::default() };
    assert_eq!(connect(&rig, &port, config).await.err(), Some(RunnerError::Refused("Temporal: unknown key".into())));
    assert_eq!(seen.lock().as_ref().unwrap(), "Bearer hunter2");
}

#[test]
fn a_setting_that_cannot_work_across_machines_is_named() {
    let mut cli = Cli::new();
    cli.write("logs/x", "x");
    cli.run("worker").exited(2).said("LOGBALE_RUNNER");
    cli.env = vec![("LOGBALE_RUNNER", "temporal://127.0.0.1:1".to_owned())];
    cli.run("compress logs").exited(2).said("cannot share an SQLite catalog");
    cli.database = Some("postgres://127.0.0.1:1/none".to_owned());
    cli.run("compress logs --to s3://logs/out").exited(2).said("logs is on this machine").said("LOGBALE_SHARED_FILES");
    cli.run("compress s3://logs/in").exited(2).said("archives is on this machine");
    cli.run("serve").exited(2).said("archives is on this machine");
}
