//! Brings a catalog's tables up to date. Processes that start together take turns, and one that dies leaves work that the next can finish.

use sqlx::migrate::{MigrateError, Migration, Migrator};
use sqlx::mysql::MySqlDatabaseError;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, SqlSafeStr};

use super::dialect::Dialect;
use super::rows::read_rows;
use super::{Row, Sql};
use crate::{Error, Result};

static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations");

/// The number that `query` gives, if it gives one.
async fn number(connection: &mut AnyConnection, query: Sql, dialect: Dialect) -> Result<Option<i64>> {
    let rows = query.into_query(dialect).fetch_all(connection).await?;
    Ok(read_rows(rows, Row::get::<Option<i64>>)?.pop().flatten())
}

async fn applied_version(connection: &mut AnyConnection, dialect: Dialect) -> Result<Option<i64>> {
    match number(connection, sql!("SELECT MAX(version) FROM _sqlx_migrations WHERE success"), dialect).await {
        // There is no such table yet.
        Err(Error::Refused(_)) => Ok(None),
        found => found,
    }
}

pub async fn migrate(connection: &mut AnyConnection, dialect: Dialect) -> Result<()> {
    if applied_version(connection, dialect).await? == MIGRATIONS.iter().map(|migration| migration.version).max() {
        return Ok(());
    }
    let spell = |migration: &Migration| Migration {
        sql: AssertSqlSafe(dialect.spell(migration.sql.as_str())).into_sql_str(),
        ..migration.clone()
    };
    let mut migrator = Migrator::with_migrations(MIGRATIONS.iter().map(spell).collect());
    match dialect {
        Dialect::Sqlite => {
            connection.execute("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL").await?;
            let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
            let is_new =
                number(&mut transaction, sql!("SELECT COUNT(*) FROM sqlite_schema"), dialect).await? == Some(0);
            if is_new {
                transaction.execute(include_str!("new_sqlite.sql")).await?;
            }
            migrator.run_direct(None, &mut *transaction, is_new).await?;
            Ok(transaction.commit().await?)
        }
        // The migrator's own lock is a session's, which a connection pooler may leave held.
        Dialect::Postgres => {
            let begin = "BEGIN; SET LOCAL client_min_messages = error; SELECT pg_advisory_xact_lock(7419)";
            let mut transaction = connection.begin_with(begin).await?;
            migrator.set_locking(false).run_direct(None, &mut *transaction, false).await?;
            Ok(transaction.commit().await?)
        }
        Dialect::MySql => migrate_by_statements(connection, migrator.set_locking(false)).await,
    }
}

/// MySQL cannot roll back a change to a table, so a migration that was cut short is run again over what it left.
/// The migrator's own lock has a negative timeout, which MariaDB takes for none.
async fn migrate_by_statements(connection: &mut AnyConnection, migrator: &Migrator) -> Result<()> {
    let lock = sql!("SELECT CAST(GET_LOCK('logbale migration', 60) AS SIGNED)");
    if number(connection, lock, Dialect::MySql).await? != Some(1) {
        return Err(Error::Unavailable("another process is migrating it".to_owned()));
    }
    let applied = applied_version(connection, Dialect::MySql).await?;
    let pending = migrator.iter().filter(|migration| Some(migration.version) > applied);
    let statements: Vec<_> = pending.flat_map(|migration| migration.sql.as_str().split_terminator(";\n")).collect();
    for statement in statements {
        if let Err(error) = connection.execute(AssertSqlSafe(statement.to_owned())).await {
            let refusal = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
            // The table, the column, the index or the row is there already, or the column or the table is gone already.
            if !refusal.is_some_and(|refusal| matches!(refusal.number(), 1050 | 1060 | 1061 | 1062 | 1091 | 1146)) {
                return Err(error.into());
            }
        }
    }
    migrator.run_direct(None, &mut *connection, true).await?;
    Ok(connection.execute("DO RELEASE_LOCK('logbale migration')").await.map(drop)?)
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(_) => Self::TooNew,
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
            other => Self::Refused(other.to_string()),
        }
    }
}

/// The statements with which the first release made its tables, in the database at `url` or else in SQLite.
#[cfg(feature = "checks")]
pub fn first_schema(url: &str) -> String {
    Dialect::of_url(url).unwrap_or(Dialect::Sqlite).spell(MIGRATIONS.migrations[0].sql.as_str())
}
