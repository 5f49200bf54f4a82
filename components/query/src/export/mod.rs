//! Turns the records that a search finds into a file: Parquet, JSON lines or CSV.

mod columns;
mod parquet;

use std::borrow::Cow;

use jiff::Timestamp;
use logbale_records::json;
use logbale_task_io::{DatasetName, ExportConfig, ExportFormat, Findings, Step};

use self::columns::Columns;
use self::parquet::Parquet;
use crate::search::{FieldPath, Fields, Kql, Listing, Matcher, Pick, Results, Row, Search, Searched, Window, format};
use crate::{Error, Query, Result};

/// The name of every exported file starts so.
pub const FILE_PREFIX: &str = "logbale-";

/// The search that `config` stands for.
pub fn search_of(config: &ExportConfig, window: Window) -> Result<Search> {
    let invalid = |error: crate::search::SyntaxError| Error::Syntax(error.to_string());
    let fields = config.fields.as_deref().map(FieldPath::list).transpose().map_err(invalid)?;
    let has_times = fields.is_none() && config.format != ExportFormat::Jsonl;
    let listing = Listing { has_times, fields: Some(fields.map_or(Fields::All, Fields::Named)), ..Listing::default() };
    let matcher = Matcher::Records(Kql::new(&config.query, config.ignore_case).map_err(invalid)?.into());
    Ok(Search { matcher, window, listing: Some(listing), counting: None })
}

impl Query {
    /// The records that one step of an export has.
    pub async fn export_step(
        &self,
        dataset: &DatasetName,
        config: &ExportConfig,
        findings: &Findings,
        step: Step,
    ) -> Result<Results> {
        let [since, until] = findings.window.map(|bound| Timestamp::from_microsecond(bound?).ok());
        let (window, mut picks) = (Window { since, until, ..self.window(dataset, None, None).await? }, Vec::new());
        for (id, ordinals) in step.archives {
            picks.push(Pick { archive: self.catalog.archive(id).await?.ok_or(Error::Deleted)?, ordinals });
        }
        Ok(self.search_in(picks, self.catalog.rules(dataset).await?, search_of(config, window)?))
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
    CsvOfColumns(Columns, usize),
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
        let layout = match (config.format, columns.all()) {
            (ExportFormat::Jsonl, _) => Layout::Jsonl,
            (ExportFormat::Csv, _) if !config.has_columns() => Layout::Csv,
            (ExportFormat::Csv, all) => {
                let count = all.len();
                Layout::CsvOfColumns(columns, count)
            }
            (ExportFormat::Parquet, all) => {
                let file = Parquet::new(&all).map_err(failed)?;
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
                Layout::CsvOfColumns(columns, count) => {
                    if is_first {
                        format::write_csv(&mut out, columns.all().iter().map(|(key, _)| key));
                    }
                    let mut cells = vec![Cow::default(); *count];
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
