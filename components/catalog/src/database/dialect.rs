//! What differs between databases. Queries and migrations name these things by markers in angle brackets.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

/// Each marker, as SQLite, PostgreSQL and MySQL spell it. Text compares bytewise on all three, but MySQL ignores trailing spaces.
const MARKERS: &[(&str, [&str; 3])] = &[
    (
        "<now>",
        [
            "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
            "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
            "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
        ],
    ),
    ("<insert unless present>", ["INSERT OR IGNORE", "INSERT", "INSERT IGNORE"]),
    ("<integer>", ["INTEGER", "BIGINT", "SIGNED"]),
    ("<id>", ["INTEGER PRIMARY KEY", "BIGINT PRIMARY KEY", "BIGINT PRIMARY KEY"]),
    ("<int>", ["INTEGER", "BIGINT", "BIGINT"]),
    ("<name>", ["TEXT", "TEXT COLLATE \"C\"", "VARCHAR(200)"]),
    ("<long name>", ["TEXT", "TEXT COLLATE \"C\"", "VARCHAR(750)"]),
    ("<text>", ["TEXT", "TEXT", "TEXT"]),
    ("<key>", ["BLOB", "BYTEA", "VARBINARY(2048)"]),
    ("<bytes>", ["BLOB", "BYTEA", "LONGBLOB"]),
    ("<table>", ["STRICT", "", MYSQL_TABLE]),
    ("<clustered table>", ["STRICT, WITHOUT ROWID", "", MYSQL_TABLE]),
    ("<only siblings>", ["WHERE has_siblings = 1", "WHERE has_siblings = 1", ""]),
];
const MYSQL_TABLE: &str = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";

impl Dialect {
    pub fn of_url(url: &str) -> Option<Self> {
        match url.split_once("://")?.0 {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::MySql),
            _ => None,
        }
    }

    /// What each new connection runs. A server ends a session that stalls inside a transaction, since that holds up
    /// every other writer. A pooler may pass PostgreSQL's sessions around, so these are only for speed, and each transaction
    /// has its own.
    pub fn session_settings(self) -> &'static str {
        match self {
            Self::Sqlite => {
                "PRAGMA fullfsync = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864"
            }
            Self::Postgres => "SET enable_seqscan = off; SET jit = off",
            Self::MySql => {
                "SET SESSION wait_timeout = 20, max_sort_length = 4096, time_zone = '+00:00';
                SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
            }
        }
    }

    /// Starts a transaction, once every other writer's has ended.
    pub fn begin(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            // Tables fill faster than PostgreSQL's statistics of them.
            Self::Postgres => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s';
                SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL client_min_messages = error;
                SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
                SELECT id FROM counters FOR UPDATE"
            }
            Self::MySql => "BEGIN; SELECT id FROM counters FOR UPDATE",
        }
    }

    pub fn spell(self, text: &str) -> String {
        let (mut spelled, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(at) = rest.find('<') {
            let found = MARKERS.iter().find(|(marker, _)| rest[at..].starts_with(marker));
            let (marker, spelling) = found.map_or(("<", "<"), |(marker, spellings)| (marker, spellings[self as usize]));
            spelled.extend([&rest[..at], spelling]);
            rest = &rest[at + marker.len()..];
        }
        spelled + rest
    }

    /// As [`spell`](Self::spell), for one statement with a `?` for each argument.
    pub fn statement(self, text: &str) -> String {
        let spelled = self.spell(text);
        if self != Self::Postgres {
            return spelled;
        }
        let mut parts = spelled.split('?');
        let first = parts.next().unwrap_or_default().to_owned();
        let numbered = parts.zip(1..).fold(first, |text, (part, number)| text + "$" + &number.to_string() + part);
        numbered + if text.contains("<insert unless present>") { " ON CONFLICT DO NOTHING" } else { "" }
    }
}

#[test]
fn the_first_migration_is_spelled_as_it_was_released() {
    let template = include_str!("../../../../migrations/0001_catalog.sql");
    let sums = [Dialect::Sqlite, Dialect::Postgres, Dialect::MySql]
        .map(|dialect| crc32fast::hash(dialect.spell(template).as_bytes()));
    assert_eq!(sums, [3_138_629_508, 3_545_330_607, 504_072_948]);
}
