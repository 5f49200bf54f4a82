//! The catalog on PostgreSQL, MariaDB and MySQL.

use std::process::Command;

use crate::support::Backdoor;
use crate::support::cli::Cli;
use crate::support::database::{SERVER_VARIABLE, create_database};
use crate::support::quick_outages;
use crate::support::servers::Server;

/// The tests that every database must pass, by the starts of their names.
const SUITE: [&str; 23] = [
    "answers::",
    "api::",
    "audit::",
    "backlog::",
    "databases::a_",
    "dispatch::",
    "drain::",
    "export::an_",
    "faults::",
    "frozen::a_catalog",
    "handle::",
    "job_config::",
    "machines::",
    "outages::",
    "pages::",
    "ownership::",
    "retention::",
    "runner::",
    "search_commands::",
    "source_cleanup::",
    "sources::",
    "upkeep::retention",
    "upkeep::every_file",
];
/// Those among them that look at SQLite's own file or lock.
const SQLITE_ONLY: [&str; 1] = ["sqlite"];

fn run_suite(url: &str) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.env(SERVER_VARIABLE, url).args(SUITE).args(SQLITE_ONLY.iter().flat_map(|name| ["--skip", name]));
    let output = tests.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.matches("... ok").count() > 80, "{report}");
}

/// `verified` and `authority` are the URL's parameters for checking the server's certificate.
async fn checks_certificates(server: &Server, url: &str, verified: &str, authority: &str) {
    let (mut cli, url) = (Cli::new(), create_database(url).await);
    cli.database = Some(format!("{url}?{verified}&{authority}={}", server.path("ca.pem").display()));
    cli.ok("datasets list");
    cli.database = Some(format!("{url}?{verified}"));
    cli.run("datasets list").exited(1).said("certificate");
    cli.database = Some(url.replace("://", "://nobody:hunter2@").replace("@logbale@", "@").replace("@root@", "@"));
    assert!(!cli.run("datasets list").exited(1).said("nobody").stderr.contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `task test-servers`"]
async fn postgres_passes_the_suite_and_checks_certificates() {
    let (server, url) = Server::postgres().await;
    checks_certificates(&server, &url, "sslmode=verify-full", "sslrootcert").await;
    is_safe_when_its_sessions_lose_their_settings(&url).await;
    works_through_pgbouncer_or_says_what_that_needs(&server, &url).await;
    run_suite(&url);
}

#[tokio::test]
#[ignore = "needs MariaDB: run `task test-servers`"]
async fn mariadb_passes_the_suite_and_checks_certificates() {
    let (server, url) = Server::mysql("mariadbd").await;
    checks_certificates(&server, &url, "ssl-mode=VERIFY_IDENTITY", "ssl-ca").await;
    finishes_a_migration_that_was_cut_short(&url).await;
    run_suite(&url);
}

#[tokio::test]
#[ignore = "needs MySQL: run `task test-servers`"]
async fn mysql_passes_the_suite() {
    let (_server, url) = Server::mysql("mysqld").await;
    takes_a_password_without_tls(&url).await;
    finishes_a_migration_that_was_cut_short(&url).await;
    run_suite(&url);
}

#[tokio::test]
async fn a_catalog_is_made_once_by_many_at_a_time_and_a_newer_one_is_refused() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    let runs: Vec<_> = (0..6).map(|_| cli.start("compress logs --json")).collect();
    assert_eq!(runs.into_iter().map(|run| run.wait().exited(0).counts()[0]).sum::<u64>(), 1);
    let newer = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 999, description, success, checksum, execution_time FROM _sqlx_migrations WHERE version = 1";
    cli.backdoor().await.run(newer).await;
    cli.run("ls").exited(1).said("written by a newer logbale");
}

#[test]
fn a_key_is_kept_and_ordered_as_bytes() {
    use std::os::unix::ffi::OsStrExt;
    let (cli, deep) = (Cli::new(), format!("{}/", "d".repeat(250)).repeat(6));
    let names = [&b"A"[..], b"a", b"a ", b"a\xff", "é".as_bytes(), "😀".as_bytes()]
        .map(|name| [deep.as_bytes(), name].concat());
    names.iter().for_each(|name| cli.write(std::path::Path::new("logs").join(std::ffi::OsStr::from_bytes(name)), name));
    assert_eq!(cli.ok("compress logs --dataset Upper --json").counts(), [6, 0, 0]);
    assert_eq!(cli.ok("compress logs --dataset upper --json").counts(), [6, 0, 0]);
    let ends: Vec<_> =
        cli.ok("ls --dataset upper").stdout.lines().map(|line| line.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(ends, ["A", "a", "a ", "a\\xff", "é", "😀"]);
}

/// A process that dies while it migrates MySQL leaves some tables and no record of them.
async fn finishes_a_migration_that_was_cut_short(url: &str) {
    let mut cli = Cli::new();
    cli.database = Some(create_database(url).await);
    let mut backdoor = cli.backdoor().await;
    backdoor.run(&logbale_catalog::first_schema(url)).await;
    backdoor.run("DROP TABLE runner_jobs, deletions").await;
    cli.write("logs/x", "x");
    cli.ok("compress logs");
}

/// The server's first check of a password needs TLS or RSA.
async fn takes_a_password_without_tls(url: &str) {
    let (mut cli, url) = (Cli::new(), create_database(url).await);
    let user = "CREATE USER plain IDENTIFIED WITH caching_sha2_password BY 'dummy'; GRANT ALL ON *.* TO plain";
    Backdoor::open(Some(&url), "".as_ref()).await.run(user).await;
    cli.database = Some(url.replace("root@", "plain:dummy@") + "?ssl-mode=DISABLED");
    cli.ok("datasets list");
}

/// Behind a pooler, each transaction may get a session that logbale has never set up. Here the first resets its own.
async fn is_safe_when_its_sessions_lose_their_settings(url: &str) {
    let url = create_database(url).await;
    let mut backdoor = Backdoor::open(Some(&url), "".as_ref()).await;
    backdoor.run(&format!("ALTER DATABASE {} SET synchronous_commit = off", url.rsplit('/').next().unwrap())).await;
    let catalog = logbale_catalog::Catalog::open_server(&url, crate::support::PATIENT, quick_outages()).await.unwrap();
    let watch = "CREATE TABLE seen (settings TEXT);
        CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('synchronous_commit') || ' ' || current_setting('idle_in_transaction_session_timeout'));
            RESET ALL; RETURN NEW;
        END $$;
        CREATE TRIGGER watch BEFORE INSERT ON duties FOR EACH ROW EXECUTE FUNCTION watch()";
    backdoor.run(watch).await;
    for duty in ["first", "second"] {
        catalog.take_duty_if_free(duty).await.unwrap();
    }
    assert_eq!(backdoor.texts("SELECT settings FROM seen").await, ["on 20s", "on 20s"]);
}

async fn works_through_pgbouncer_or_says_what_that_needs(postgres: &Server, url: &str) {
    let (mut cli, url) = (Cli::new(), create_database(url).await);
    cli.write("logs/x", "x");
    let mut compress_through = async |settings: &str| {
        let pooler = Server::pgbouncer(postgres, settings).await;
        cli.database = Some(url.replace(&format!(":{}/", postgres.port), &format!(":{}/", pooler.port)));
        (cli.run("compress logs --give-up-after 20s"), cli.run("compress logs --give-up-after 20s")).1
    };
    compress_through("").await.exited(1).said("PgBouncer needs ignore_startup_parameters");
    let ignoring = "ignore_startup_parameters = extra_float_digits";
    compress_through(ignoring).await.exited(0).printed("1 already archived");
    // Debian's is too old to carry prepared statements from one session to another.
    let ran = compress_through(&format!("{ignoring}\npool_mode = transaction\ndefault_pool_size = 1")).await;
    assert!(ran.code == Some(0) || ran.stderr.contains("max_prepared_statements"), "{ran:?}");
}
