//! The metrics. All but the counts of deletes come from the catalog, so each process of a cluster gives the same.

use std::fmt;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use logbale_catalog::JobStatus;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::Shared;
use crate::problem::Result;

#[derive(Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    /// Empty if it has one value.
    label: &'static str,
    values: Vec<(String, f64)>,
}

#[derive(Debug, Default)]
struct Snapshot(Vec<Metric>);

impl Snapshot {
    fn one(&mut self, kind: MetricType, name: &'static str, help: &'static str, value: f64) {
        self.by(kind, name, help, "", [("", value)]);
    }

    fn by(
        &mut self,
        kind: MetricType,
        name: &'static str,
        help: &'static str,
        label: &'static str,
        values: impl IntoIterator<Item = (impl ToString, f64)>,
    ) {
        let values = values.into_iter().map(|(which, value)| (which.to_string(), value)).collect();
        self.0.push(Metric { name, help, kind, label, values });
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in &self.0 {
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for (which, value) in &metric.values {
                let labels = Vec::from_iter((!metric.label.is_empty()).then_some((metric.label, which.as_str())));
                let mut sample = family.encode_family(&labels)?;
                match metric.kind {
                    MetricType::Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(*value as u64), None)?,
                    _ => sample.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "service",
    responses((status = OK, description = "OpenMetrics text", content_type = "application/openmetrics-text", body = String)))]
pub async fn metrics(State(service): Shared) -> Result<impl IntoResponse> {
    use MetricType::{Counter, Gauge};
    let (catalog, mut all) = (&service.query.catalog, Snapshot::default());
    let (census, backlog, deletes) =
        (catalog.census().await?, catalog.backlog(None).await?, service.cleaner.counts().tally());
    let count_of =
        |status| census.jobs.iter().find(|(known, _)| *known == status).map_or(0.0, |(_, count)| *count as f64);
    all.by(Gauge, "jobs", "Jobs by state.", "state", JobStatus::ALL.iter().map(|&status| (status, count_of(status))));
    all.one(Gauge, "queue_age_seconds", "How long the oldest pending job has waited.", census.queue_age.as_secs_f64());
    all.one(Counter, "bytes_in", "Bytes of logs archived.", census.bytes_archived as f64);
    all.one(Counter, "bytes_out", "Bytes of archives written.", census.bytes_stored as f64);
    all.one(Counter, "task_retries", "Tasks that failed and ran again.", census.task_retries as f64);
    let confirmed = [("deleted", deletes.deleted as f64), ("changed", deletes.changed as f64)];
    let unconfirmed = [("throttled", deletes.throttled as f64), ("failed", deletes.failed as f64)];
    all.by(Counter, "deletes_confirmed", "Keys whose deletes this process has had confirmed.", "outcome", confirmed);
    all.by(
        Counter,
        "deletes_unconfirmed",
        "Keys that this process sent, and that were not confirmed.",
        "cause",
        unconfirmed,
    );
    let tombstones = [("due", backlog.due as f64), ("waiting", backlog.waiting as f64), ("held", backlog.held as f64)];
    all.by(Gauge, "tombstones", "Deletes that are yet to be confirmed.", "state", tombstones);

    let mut sources = Vec::new();
    for source in catalog.sources().await? {
        let backlog = catalog.source_backlog(source.id).await?;
        let errors = source.errors.len() + usize::from(backlog.failing > 0);
        sources.push((source.id, backlog, errors));
    }
    let lags = sources.iter().map(|(id, waiting, _)| (id, waiting.lag.as_secs_f64()));
    all.by(
        Gauge,
        "ingestion_lag_seconds",
        "How long a source's oldest unarchived object has been known.",
        "source",
        lags,
    );
    let backlogs = sources.iter().map(|(id, waiting, _)| (id, waiting.objects as f64));
    all.by(Gauge, "ingestion_backlog_objects", "A source's objects that are not archived yet.", "source", backlogs);
    let failing = sources.iter().map(|(id, waiting, _)| (id, waiting.failing as f64));
    all.by(Gauge, "ingestion_failing_objects", "Those of them that a job has left unarchived.", "source", failing);
    let errors = sources.iter().map(|(id, _, errors)| (id, *errors as f64));
    all.by(Gauge, "ingestion_errors", "How many errors a source shows.", "source", errors);

    let (mut registry, mut body) = (Registry::with_prefix("logbale"), String::new());
    registry.register_collector(Box::new(all));
    text::encode(&mut body, &registry).expect("a string takes any text");
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}
