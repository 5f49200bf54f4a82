//! The catalog's database, as the tests see it. It is SQLite, unless [`SERVER_VARIABLE`] names a server.

use std::path::Path;

use logbale_task_io::SavedSettings;
use sqlx::migrate::Migrate;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

pub const SERVER_VARIABLE: &str = "TEST_DATABASE_SERVER";

/// Makes an empty database beside the one at `url`, and gives its URL.
pub async fn create_database(url: &str) -> String {
    let name = format!("catalog_{}", fastrand::u64(..));
    Backdoor::open(Some(url), Path::new("")).await.run(&format!("CREATE DATABASE {name}")).await;
    format!("{}/{name}", url.rsplit_once('/').unwrap().0)
}

/// The URL of an empty database, if the tests are to use a server.
pub fn new_database() -> Option<String> {
    let url = std::env::var(SERVER_VARIABLE).ok()?;
    let create = move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(create_database(&url))
    };
    Some(std::thread::spawn(create).join().unwrap())
}

/// A connection of the test's own to a catalog, to look into it and to plant faults.
pub struct Backdoor(AnyConnection);

impl Backdoor {
    pub async fn open(server: Option<&str>, sqlite: &Path) -> Self {
        sqlx::any::install_default_drivers();
        Self(AnyConnection::connect(server.unwrap_or(&format!("sqlite:{}", sqlite.display()))).await.unwrap())
    }

    pub async fn run(&mut self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&mut self.0).await.unwrap();
    }

    /// Runs a statement that has one `?`.
    pub async fn run_with(&mut self, sql: &str, bytes: Vec<u8>) {
        let sql = sql.replace('?', if self.0.backend_name() == "PostgreSQL" { "$1" } else { "?" });
        sqlx::query(AssertSqlSafe(sql)).bind(bytes).execute(&mut self.0).await.unwrap();
    }

    pub async fn bytes(&mut self, select: &'static str) -> Vec<u8> {
        sqlx::query_scalar(select).fetch_one(&mut self.0).await.unwrap()
    }

    /// Makes this empty database on a server what the first release would have made of the SQLite catalog `old`.
    pub async fn copy_first_catalog(&mut self, url: &str, old: &mut Self) {
        self.run(&logbale_catalog::first_schema(url)).await;
        self.run("DELETE FROM counters").await;
        let (is_postgres, blobs) =
            (self.0.backend_name() == "PostgreSQL", regex::Regex::new("X'([0-9A-F]*)'").unwrap());
        for table in old.texts("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE '%sql%'").await {
            let columns = old.texts(&format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')")).await;
            for rows in old
                .texts(&format!("SELECT '(' || {} || ')' FROM {table}", columns.join(" || ',' || ")))
                .await
                .chunks(1000)
            {
                let rows = blobs.replace_all(&rows.join(","), if is_postgres { r"'\x$1'" } else { "$0" }).into_owned();
                self.run(&format!("INSERT INTO {table} VALUES {rows}")).await;
            }
        }
        self.0.ensure_migrations_table("_sqlx_migrations").await.unwrap();
        let record = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (1, 'catalog', TRUE, ?, 0)";
        self.run_with(record, old.bytes("SELECT checksum FROM _sqlx_migrations").await).await;
    }

    /// How many rows `from` has. It may end in a condition.
    pub async fn count(&mut self, from: &str) -> i64 {
        self.try_count(from).await.unwrap()
    }

    pub async fn try_count(&mut self, from: &str) -> sqlx::Result<i64> {
        sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {from}"))).fetch_one(&mut self.0).await
    }

    /// A column of text or of bytes.
    pub async fn texts(&mut self, select: &str) -> Vec<String> {
        let rows = sqlx::query(AssertSqlSafe(select.to_owned())).fetch_all(&mut self.0).await.unwrap();
        rows.iter().map(|row| row.try_get(0).unwrap_or_else(|_| String::from_utf8(row.get(0)).unwrap())).collect()
    }

    /// Makes the catalog refuse an update of a job for which `condition` holds, as in `NEW.listed = 1`.
    pub async fn refuse_job_update(&mut self, condition: &str, message: &str) {
        let (name, event) = (message.replace(' ', "_"), "BEFORE UPDATE ON jobs FOR EACH ROW");
        let trigger = match self.0.backend_name() {
            "SQLite" => {
                format!("CREATE TRIGGER {name} {event} WHEN {condition} BEGIN SELECT RAISE(ABORT, '{message}'); END")
            }
            "MySQL" => format!(
                "CREATE TRIGGER {name} {event} IF {condition} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{message}'; END IF"
            ),
            _ => format!(
                "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{message}'; END $$;
                CREATE TRIGGER {name} {event} WHEN ({condition}) EXECUTE FUNCTION {name}()"
            ),
        };
        self.run(&trigger).await;
    }

    /// Rows that should be gone once every attempt has been cleared away, and no archive is unsettled.
    pub async fn untidiness(&mut self) -> Option<&'static str> {
        for from in [
            "tasks",
            "task_inputs",
            "tombstones",
            "spent_sources",
            "runner_jobs WHERE state = 'open'",
            "job_members WHERE claimed <> 0",
            "page_terms WHERE term < 0 AND -term NOT IN (SELECT id FROM archives)",
            "page_terms WHERE page_id NOT IN (SELECT id FROM object_pages)",
            "archives WHERE state NOT IN ('marked', 'deleted')",
            "archives a WHERE state = 'marked' AND placed_count > 0 AND NOT EXISTS (SELECT 1 FROM page_terms WHERE term = -a.id)",
        ] {
            if self.count(from).await > 0 {
                return Some(from);
            }
        }
        None
    }

    pub async fn assert_tidy(&mut self) {
        assert_eq!(self.untidiness().await, None, "rows are left");
    }

    /// Checks that `file_names` are the catalog's archives and their markers, and nothing else but settings.
    pub async fn assert_stored(&mut self, file_names: impl IntoIterator<Item = String>) {
        let mut found: Vec<_> =
            file_names.into_iter().filter(|name| !SavedSettings::is_file_name(name.as_bytes())).collect();
        found.sort();
        let names = self.texts("SELECT name FROM archives WHERE state <> 'deleted' ORDER BY name").await;
        assert_eq!(
            found,
            names.iter().flat_map(|name| [format!("{name}.bale"), format!("{name}.bale.ok")]).collect::<Vec<_>>()
        );
    }
}
