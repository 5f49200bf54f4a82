//! Turns the records that a search finds into a file: Parquet, JSON lines or CSV.

mod columns;
mod parquet;

use std::borrow::Cow;

use futures::TryStreamExt;
use jiff::Timestamp;
use logbale_records::json;
use logbale_store::{ErrorKind, Listed};
use logbale_task_io::{DatasetName, ExportConfig, ExportFormat, Findings, Location, Step};

use self::columns::{Columns, sql_name};
use self::parquet::Parquet;
use crate::search::{FieldPath, Fields, Kql, Listing, Matcher, Pick, Results, Row, Search, Searched, Window, format};
use crate::{Error, Query, Result};

/// The name of every exported file starts so.
pub const FILE_PREFIX: &str = "logbale-";

/// The search that `config` stood for at the moment `now`.
pub fn search_of(config: &ExportConfig, window: Window, now: Timestamp) -> Result<Search> {
    let invalid = |error: crate::search::SyntaxError| Error::Syntax(error.to_string());
    let fields = config.fields.as_deref().map(FieldPath::list).transpose().map_err(invalid)?;
    let has_times = fields.is_none() && config.format != ExportFormat::Jsonl;
    let listing = Listing { has_times, fields: Some(fields.map_or(Fields::All, Fields::Named)), ..Listing::default() };
    let matcher = Matcher::Records(Kql::as_of(now, &config.query, config.ignore_case).map_err(invalid)?.into());
    Ok(Search { matcher, window, listing: Some(listing), counting: None })
}

impl Query {
    /// Whoever reads a directory with two exports in it sees their records twice. `own` is the name of this one.
    pub async fn require_no_other_export(&self, to: &Location, own: &str) -> Result<()> {
        let own = to.key.join(format!("{FILE_PREFIX}{own}"));
        let is_other = |listed: &Listed| {
            let Listed::Object(file) = listed else { return false };
            let is_exported = |extension: &&str| file.key.ends_with(extension.as_bytes());
            !file.key.starts_with(&own) && [".parquet", ".jsonl", ".csv"].iter().any(is_exported)
        };
        let look = async {
            let store = self.stores.open(&to.store).await?;
            let pages = store.list_prefix(&to.key.join(FILE_PREFIX), None);
            pages.try_any(|page| std::future::ready(page.iter().any(is_other))).await
        };
        match look.await {
            Ok(true) => {
                Err(failed(format!("{to} has the files of an earlier export; remove them, or give another location")))
            }
            // A policy may allow writing where it denies listing.
            Err(error) if error.kind != ErrorKind::Denied => Err(Error::List { location: to.clone(), error }),
            _ => Ok(()),
        }
    }

    /// The records that one step of an export has, and how many of its archives have been deleted since it was planned.
    pub async fn export_step(
        &self,
        dataset: &DatasetName,
        config: &ExportConfig,
        findings: &Findings,
        step: Step,
    ) -> Result<(Results, u64)> {
        let [since, until] = findings.window.map(|bound| Timestamp::from_microsecond(bound?).ok());
        let now = Timestamp::from_microsecond(findings.now).map_err(failed)?;
        let (window, mut picks) = (Window { since, until, ..self.window(dataset, [None; 2], now).await? }, Vec::new());
        let planned = step.archives.len();
        for (id, ordinals) in step.archives {
            picks.extend(self.catalog.archive(id).await?.map(|archive| Pick { archive, ordinals }));
        }
        let deleted = (planned - picks.len()) as u64;
        Ok((self.search_in(picks, self.catalog.rules(dataset).await?, search_of(config, window, now)?), deleted))
    }
}

/// Fails if the search missed anything that it could have read. Otherwise gives what is to be said of its objects.
pub fn flaws_of(searched: Searched) -> Result<(u64, Option<String>)> {
    if let Some(failure) = searched.failures.into_iter().next() {
        return Err(failure);
    }
    if searched.too_deep > 0 {
        return Err(Error::Export("a record is nested too deep to be searched to the bottom".to_owned()));
    }
    let first = searched.flaws.named.first().map(|(origin, flaw)| format!("{origin} {flaw}"));
    Ok(((searched.flaws.not_text + searched.flaws.not_in_full) as u64, first))
}

/// Finds the columns that some records need.
pub struct Surveyor(Columns);

impl Surveyor {
    pub fn new(config: &ExportConfig) -> Self {
        Self(Columns::new(Findings::default(), config.fields.is_some()))
    }

    pub fn add(&mut self, rows: &[Row]) {
        rows.iter().for_each(|row| self.0.learn(&row.fields));
    }

    pub fn finish(self) -> Findings {
        self.0.found
    }
}

enum Layout {
    Jsonl,
    /// With the fields that were asked for.
    Csv,
    CsvOfColumns(Columns, Vec<String>),
    Parquet(Columns, Box<Parquet>),
}

pub struct FileWriter {
    layout: Layout,
    has_own_columns: bool,
    pub records: u64,
}

fn failed(error: impl ToString) -> Error {
    Error::Export(error.to_string())
}

impl FileWriter {
    pub fn new(config: &ExportConfig, findings: Findings) -> Result<Self> {
        let columns = Columns::new(findings, config.fields.is_some());
        let layout = match config.format {
            ExportFormat::Jsonl => Layout::Jsonl,
            ExportFormat::Csv if !config.has_columns() => Layout::Csv,
            ExportFormat::Csv => {
                let names = columns.all(str::to_owned).into_iter().map(|(name, _)| name).collect();
                Layout::CsvOfColumns(columns, names)
            }
            ExportFormat::Parquet => {
                let file = Parquet::new(&columns.all(sql_name)).map_err(failed)?;
                Layout::Parquet(columns, file.into())
            }
        };
        Ok(Self { layout, has_own_columns: config.fields.is_none(), records: 0 })
    }

    /// Gives the file's next bytes.
    pub fn add(&mut self, rows: &[Row]) -> Result<Vec<u8>> {
        let (mut out, changed) =
            (Vec::new(), || failed("the dataset's settings have changed since its columns were found"));
        for row in rows {
            let (is_first, object) = (self.records == 0, || row.origin.to_string().into_bytes());
            match &mut self.layout {
                Layout::Jsonl => [&row.fields[..], b"\n"].iter().for_each(|part| out.extend_from_slice(part)),
                Layout::Csv => {
                    if is_first {
                        format::write_csv(&mut out, json::members(&row.fields).map(|(key, _)| key));
                    }
                    format::write_csv(&mut out, json::members(&row.fields).map(|(_, value)| format::cell(value)));
                }
                Layout::CsvOfColumns(columns, names) => {
                    if is_first {
                        format::write_csv(&mut out, &*names);
                    }
                    let mut cells = vec![Cow::default(); names.len()];
                    cells[0] = row.time().map(|time| time.to_string().into_bytes()).unwrap_or_default().into();
                    cells[1] = object().into();
                    columns.cells(&row.fields, |column, text| cells[column] = text).ok_or_else(changed)?;
                    format::write_csv(&mut out, cells);
                }
                Layout::Parquet(columns, file) => {
                    if self.has_own_columns {
                        row.time()
                            .into_iter()
                            .for_each(|time| file.add(0, time.as_microsecond().to_string().as_bytes()));
                        file.add(1, &object());
                    }
                    columns.cells(&row.fields, |column, text| file.add(column, &text)).ok_or_else(changed)?;
                    file.end_row(&mut out).map_err(failed)?;
                }
            }
            self.records += 1;
        }
        Ok(out)
    }

    /// Gives its last bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        if let Layout::Parquet(_, file) = self.layout { file.finish().map_err(failed) } else { Ok(Vec::new()) }
    }
}
