//! Real servers, each started by the test that needs it, on loopback. One that is not on `PATH` fails the test.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use logbale_store::StoreConfig;
use logbale_task_io::Service;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::s3_bucket::BUCKET;
use super::s3_server::Endpoint;
use super::until;

pub const NOBODY: u32 = 65534;
const AZURE_ACCOUNT: &str = "dummyaccount";
const AZURE_KEY: &str = "ZHVtbXkta2V5";

/// A free port below those that the system hands out, so that it is still free when a server restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 16) as u16 * 500;
    let is_free =
        |port: &u16| [*port, port + 10_000].iter().all(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
    std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed)).find(is_free).unwrap()
}

/// A process with a directory of its own. It is killed when this is dropped.
pub struct Server {
    child: Option<Child>,
    command: Command,
    pub port: u16,
    /// What kills it.
    signal: Signal,
    directory: TempDir,
}

impl Server {
    /// In `line`, PORT and DIR stand for the server's own. It has not been started.
    pub fn new(line: &str, env: &[(&str, &str)]) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let line = line.replace("PORT", &port.to_string()).replace("DIR", directory.path().to_str().unwrap());
        let mut words = line.split_whitespace();
        let (mut command, log) =
            (Command::new(words.next().unwrap()), File::create(directory.path().join("log")).unwrap());
        command.args(words).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", directory.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true").envs(env.iter().copied()).current_dir(&directory);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        Self { child: None, command, port, signal: Signal::KILL, directory }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Starts it, or starts it again, and waits until it listens.
    pub async fn start(&mut self) {
        let program = self.command.get_program().display().to_string();
        let spawned = self
            .command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {program} ({error}); run `task test-servers`"));
        let (log, port) = (self.path("log"), self.port);
        let child = self.child.insert(spawned);
        let listens = async || {
            assert!(child.try_wait().unwrap().is_none(), "{program} ended: {}", std::fs::read_to_string(&log).unwrap());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        until("the server listens", listens).await;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), self.signal);
            let _ = child.wait();
        }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::dummy(self.url())
    }

    /// Starts an S3 server, and makes its bucket.
    async fn with_bucket(mut self) -> Self {
        self.start().await;
        let client = self.endpoint().client();
        until("the bucket is made", async || client.create_bucket().bucket(BUCKET).send().await.is_ok()).await;
        self
    }

    fn new_minio() -> Self {
        let keys = [("MINIO_ROOT_USER", "dummy-key"), ("MINIO_ROOT_PASSWORD", "dummy-secret")];
        let off = ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off"));
        Self::new("minio server DIR/data --address 127.0.0.1:PORT --certs-dir DIR", &[&keys[..], &off].concat())
    }

    pub async fn minio() -> Self {
        Self::new_minio().with_bucket().await
    }

    /// Its certificate is from `ca.pem` in its directory.
    pub async fn minio_with_tls() -> Self {
        let mut server = Self::new_minio();
        server.make_certificate("server");
        std::fs::rename(server.path("server.pem"), server.path("public.crt")).unwrap();
        std::fs::rename(server.path("server.key"), server.path("private.key")).unwrap();
        std::fs::create_dir_all(server.path("data").join(BUCKET)).unwrap();
        server.start().await;
        server
    }

    pub async fn seaweedfs() -> Self {
        let [master, volume, filer] = [(); 3].map(|()| free_port());
        let line = format!(
            "weed server -dir=DIR -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -volume.max=100
            -master.port={master} -volume.port={volume} -filer.port={filer} -master.volumeSizeLimitMB=64
            -s3 -s3.port=PORT -s3.port.iceberg=0 -s3.config=DIR/identities.json"
        );
        let server = Self::new(&line, &[]);
        let identity = serde_json::json!({ "identities": [{
            "name": "test",
            "credentials": [{ "accessKey": "dummy-key", "secretKey": "dummy-secret" }],
            "actions": ["Admin", "Read", "Write", "List"],
        }] });
        std::fs::write(server.path("identities.json"), identity.to_string()).unwrap();
        server.with_bucket().await
    }

    pub async fn moto() -> Self {
        let mut server = Self::new("moto_server -H 127.0.0.1 -p PORT", &[]);
        server.start().await;
        server
    }

    pub async fn temporal() -> Self {
        let line =
            "temporal server start-dev --ip 127.0.0.1 --port PORT --headless -f DIR/temporal.db --log-level error
            --dynamic-config-value frontend.enableServerVersionCheck=false";
        let mut server = Self::new(line, &[("TEMPORAL_VERSION_CHECK_DISABLED", "1")]);
        server.start().await;
        let describe =
            format!("temporal operator namespace describe --namespace default --address 127.0.0.1:{}", server.port);
        until("its namespace is there", async || server.try_run(&describe).is_ok()).await;
        server
    }

    /// Runs a program in its directory, as its user, and gives what it printed.
    pub fn try_run(&self, line: &str) -> Result<String, String> {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let user = std::os::unix::fs::MetadataExt::uid(&self.directory.path().metadata().unwrap());
        let output =
            command.current_dir(&self.directory).uid(user).output().map_err(|error| format!("{line}: {error}"))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    /// Makes `ca.pem`, and `NAME.pem` with `NAME.key` for 127.0.0.1 from it, in its directory.
    pub fn make_certificate(&self, name: &str) {
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        if !self.path("ca.pem").exists() {
            self.try_run(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem")).unwrap();
        }
        let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        self.try_run(&format!(
            "{new} -subj /CN={name} -CA ca.pem -CAkey ca.key {extensions} -keyout {name}.key -out {name}.pem"
        ))
        .unwrap();
    }

    /// For a server that refuses to run as root.
    fn drop_root(&mut self) {
        if geteuid().is_root() {
            std::os::unix::fs::chown(&self.directory, Some(NOBODY), None).unwrap();
            self.command.uid(NOBODY);
        }
    }

    pub async fn pgbouncer(postgres: &Self, settings: &str) -> Self {
        let mut server = Self::new("pgbouncer DIR/pgbouncer.ini", &[]);
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=logbale\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
            unix_socket_dir =\nauth_type = any\n{settings}\n",
            postgres.port, server.port
        );
        std::fs::write(server.path("pgbouncer.ini"), config).unwrap();
        server.drop_root();
        server.start().await;
        server
    }

    /// Gives the URL of a database in it too.
    pub async fn postgres() -> (Self, String) {
        let line = "postgres -D DIR/data -h 127.0.0.1 -p PORT -k DIR -N 300 -c ssl=on -c ssl_cert_file=DIR/server.pem -c ssl_key_file=DIR/server.key";
        let mut server = Self::new(line, &[]);
        // It ends its backends at once, with no checkpoint. SIGKILL would leave them running.
        server.signal = Signal::QUIT;
        server.drop_root();
        server.make_certificate("server");
        server.try_run("initdb -D data -U logbale -A trust -E UTF8 --no-sync").unwrap();
        let url = format!("postgres://logbale@127.0.0.1:{}/postgres", server.port);
        server.start_database(url).await
    }

    /// `program` is `mariadbd` or `mysqld`.
    pub async fn mysql(program: &str) -> (Self, String) {
        let user = if geteuid().is_root() { "--user=root" } else { "" };
        let mut line = format!(
            "{program} --no-defaults {user} --datadir=DIR/data --bind-address=127.0.0.1 --port=PORT --socket=DIR/socket --max-connections=500
            --ssl-cert=DIR/server.pem --ssl-key=DIR/server.key --skip-log-bin"
        );
        let install = if program == "mysqld" {
            line += " --mysqlx=OFF";
            "mysqld --no-defaults --initialize-insecure"
        } else {
            "mariadb-install-db --no-defaults --auth-root-authentication-method=normal --skip-test-db"
        };
        let server = Self::new(&line, &[]);
        server.make_certificate("server");
        server.try_run(&format!("{install} {user} --datadir={}", server.path("data").display())).unwrap();
        let url = format!("mysql://root@127.0.0.1:{}/mysql", server.port);
        server.start_database(url).await
    }

    async fn start_database(mut self, url: String) -> (Self, String) {
        self.start().await;
        sqlx::any::install_default_drivers();
        until("the database answers", async || <sqlx::AnyConnection as sqlx::Connection>::connect(&url).await.is_ok())
            .await;
        (self, url)
    }

    /// With an empty container called [`BUCKET`].
    pub async fn azurite() -> Self {
        let line = "azurite-blob --blobHost 127.0.0.1 --blobPort PORT --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent";
        let mut server = Self::new(line, &[("AZURITE_ACCOUNTS", &format!("{AZURE_ACCOUNT}:{AZURE_KEY}"))]);
        server.start().await;
        let url = format!("{}/{AZURE_ACCOUNT}/{BUCKET}?restype=container&{}", server.url(), azure_sas());
        http_client().put(url).send().await.unwrap().error_for_status().unwrap();
        server
    }

    pub fn azure_config(&self) -> StoreConfig {
        let endpoint = Some(format!("{}/{AZURE_ACCOUNT}", self.url()));
        StoreConfig { service: Service::Azure, endpoint, account_key: Some(AZURE_KEY.into()), ..StoreConfig::default() }
    }

    pub fn azure_connection_string(&self) -> String {
        format!("AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={}/{AZURE_ACCOUNT};", self.url())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// An account SAS that allows everything.
pub fn azure_sas() -> String {
    let (permissions, expiry, version) = ("rwdlac", "2100-01-01T00:00:00Z", "2019-12-12");
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&BASE64_STANDARD.decode(AZURE_KEY).unwrap()).unwrap();
    mac.update(format!("{AZURE_ACCOUNT}\n{permissions}\nb\nsco\n\n{expiry}\n\n\n{version}\n").as_bytes());
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
    format!(
        "sv={version}&ss=b&srt=sco&sp={permissions}&se={expiry}&sig={}",
        utf8_percent_encode(&signature, NON_ALPHANUMERIC)
    )
}
