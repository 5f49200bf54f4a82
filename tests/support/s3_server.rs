//! An S3 server inside the test, on loopback, which fails on demand.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::stream::{self, StreamExt};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use logbale_store::{Store, StoreConfig, Stores};
use parking_lot::Mutex;
use s3s::Body;
use s3s::auth::SimpleAuth;
use s3s::config::{S3Config, StaticConfigProvider};
use s3s::dto::StreamingBlob;
use s3s::service::{S3Service, S3ServiceBuilder};
use tokio::runtime::Runtime;

use super::quick_outages;
use super::s3_bucket::{BUCKET, Bucket};

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub access_key: String,
    pub secret_key: String,
}

impl Endpoint {
    pub fn dummy(url: String) -> Self {
        Self { url, access_key: "dummy-key".to_owned(), secret_key: "dummy-secret".to_owned() }
    }

    /// The SDK's own client, for what logbale never asks of a server.
    pub fn client(&self) -> aws_sdk_s3::Client {
        use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
        let config =
            aws_sdk_s3::Config::builder().behavior_version(BehaviorVersion::latest()).region(Region::new("us-east-1"));
        let config =
            config.credentials_provider(Credentials::new(&self.access_key, &self.secret_key, None, None, "test"));
        aws_sdk_s3::Client::from_conf(config.endpoint_url(&self.url).force_path_style(true).build())
    }

    pub async fn open(&self, timeout: Duration) -> Arc<dyn Store> {
        let config = StoreConfig {
            endpoint: Some(self.url.clone()),
            access_key_id: Some(self.access_key.clone().into()),
            secret_access_key: Some(self.secret_key.clone().into()),
            ..StoreConfig::default()
        };
        open_store(config, timeout).await
    }
}

/// The bucket called [`BUCKET`] that `config` describes.
pub async fn open_store(config: StoreConfig, timeout: Duration) -> Arc<dyn Store> {
    let location = format!("{}://{BUCKET}", config.service.scheme());
    let stores = Stores::new(quick_outages())
        .with_timeout(timeout)
        .with_named(BTreeMap::from([(BUCKET.to_owned(), config)]))
        .unwrap();
    stores.open(&stores.resolve(location.as_ref()).await.unwrap().store).await.unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Never answers.
    Hang,
    /// Applies the request, and never answers.
    ApplyAndHang,
    /// Applies the request, and closes the connection.
    LoseReply,
    /// Sends half of the body, and closes the connection.
    EndShort,
    /// Sends half of the body, and no more.
    Stall,
    /// Gives this status and error code.
    Refuse(u16, &'static str),
    /// Says, after a moment, that the bucket is in this region.
    Redirect(&'static str),
}

struct Rule {
    method: &'static str,
    pattern: String,
    fault: Fault,
    /// Which of the matching requests it strikes, counting from 0, and how many it has seen.
    turns: Range<usize>,
    seen: usize,
    strikes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Traffic {
    rules: Vec<Rule>,
    /// Each request's method and target.
    log: Vec<String>,
    /// The same requests' headers.
    headers: Vec<HeaderMap>,
    /// If it is set, a request that is signed for another region is redirected.
    region: Option<&'static str>,
}

pub struct S3Server {
    /// Its own, so that a test may block.
    runtime: Option<Runtime>,
    traffic: Arc<Mutex<Traffic>>,
    pub bucket: Bucket,
    pub endpoint: Endpoint,
}

impl S3Server {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let endpoint = Endpoint::dummy(format!("http://{}", listener.local_addr().unwrap()));
        let (bucket, traffic) = (Bucket::default(), Arc::<Mutex<Traffic>>::default());
        let mut service = S3ServiceBuilder::new(bucket.clone());
        service.set_auth(SimpleAuth::from_single(&endpoint.access_key, endpoint.secret_key.as_str()));
        let mut config = S3Config::default();
        config.sig_v4_allowed_services.push("s3express".to_owned());
        service.set_config(Arc::new(StaticConfigProvider::new(config.into())));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(serve(listener, service.build(), traffic.clone()));
        Self { runtime: Some(runtime), traffic, bucket, endpoint }
    }

    /// Strikes the next `times` requests of `method` whose target contains `pattern`. The result counts the strikes.
    pub fn inject(&self, method: &'static str, pattern: &str, fault: Fault, times: usize) -> Arc<AtomicUsize> {
        self.inject_at(method, pattern, fault, 0..times)
    }

    pub fn inject_at(
        &self,
        method: &'static str,
        pattern: &str,
        fault: Fault,
        turns: Range<usize>,
    ) -> Arc<AtomicUsize> {
        let strikes = Arc::<AtomicUsize>::default();
        self.traffic.lock().rules.push(Rule {
            method,
            pattern: pattern.to_owned(),
            fault,
            turns,
            seen: 0,
            strikes: strikes.clone(),
        });
        strikes
    }

    pub fn heal(&self) {
        self.traffic.lock().rules.clear();
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        self.take_requests_with_headers().into_iter().map(|(request, _)| request).collect()
    }

    pub fn take_requests_with_headers(&self) -> Vec<(String, HeaderMap)> {
        let Traffic { log, headers, .. } = &mut *self.traffic.lock();
        log.drain(..).zip(headers.drain(..)).collect()
    }

    pub fn move_to(&self, region: &'static str) {
        self.traffic.lock().region = Some(region);
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(listener: std::net::TcpListener, service: S3Service, traffic: Arc<Mutex<Traffic>>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        let (service, traffic) = (service.clone(), traffic.clone());
        let answer = service_fn(move |request| answer(service.clone(), fault_for(&traffic, &request), request));
        tokio::spawn(async move {
            hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), answer)
                .await
        });
    }
}

fn fault_for(traffic: &Mutex<Traffic>, request: &Request<Incoming>) -> Option<(Fault, Arc<AtomicUsize>)> {
    let (mut traffic, target) = (traffic.lock(), request.uri().to_string());
    traffic.log.push(format!("{} {target}", request.method()));
    traffic.headers.push(request.headers().clone());
    let signature = request.headers().get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if let Some(region) = traffic.region.filter(|region| !signature.contains(region)) {
        return Some((Fault::Redirect(region), Arc::default()));
    }
    let rule = traffic
        .rules
        .iter_mut()
        .find(|rule| rule.seen < rule.turns.end && rule.method == request.method() && target.contains(&rule.pattern))?;
    rule.seen += 1;
    (rule.seen > rule.turns.start).then(|| (rule.fault, rule.strikes.clone()))
}

async fn answer(
    service: S3Service,
    fault: Option<(Fault, Arc<AtomicUsize>)>,
    request: Request<Incoming>,
) -> io::Result<Response<Body>> {
    let apply = async { service.call(request.map(Body::from)).await.map_err(|_| io::Error::other("no reply")) };
    let Some((fault, strikes)) = fault else {
        return apply.await;
    };
    let mut reply = match fault {
        Fault::Hang => Response::default(),
        Fault::Refuse(status, code) => {
            Response::builder().status(status).body(format!("<Error><Code>{code}</Code></Error>").into()).unwrap()
        }
        Fault::Redirect(region) => {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Response::builder().status(301).header("x-amz-bucket-region", region).body(Body::empty()).unwrap()
        }
        _ => apply.await?,
    };
    let body = reply.body_mut().store_all_limited(usize::MAX).await.unwrap();
    strikes.fetch_add(1, Ordering::SeqCst);
    let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
    let cut = async {
        tokio::task::yield_now().await;
        Err(io::Error::other("cut"))
    };
    *reply.body_mut() = match fault {
        Fault::Hang | Fault::ApplyAndHang => std::future::pending().await,
        Fault::LoseReply => return Err(io::Error::other("lost")),
        Fault::EndShort => StreamingBlob::wrap(half.chain(stream::once(cut))).into(),
        Fault::Stall => StreamingBlob::wrap(half.chain(stream::pending())).into(),
        Fault::Refuse(..) | Fault::Redirect(_) => body.into(),
    };
    Ok(reply)
}
