//! The flags of `datasets`.

use std::time::Duration;

use clap::Subcommand;
use logbale_task_io::{DatasetName, RetainBy};

use super::Format;
use super::values::{Retain, duration, one_of, retain};

#[derive(Subcommand)]
pub enum Datasets {
    /// List datasets, with their sizes and the times of their events
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a dataset, its archives, and the fields of its records
    Show {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        /// Read every archive whose fields are not yet known, however long that takes
        #[arg(long)]
        all_fields: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Change a dataset's settings
    Set {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        #[command(flatten)]
        settings: DatasetSettings,
    },
    /// Put a dataset under a legal hold, so that nothing of it expires or is deleted
    Hold {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        /// Why, for whoever comes across the hold
        #[arg(long, default_value = "no reason was given", hide_default_value = true)]
        reason: String,
    },
    /// End a dataset's legal hold
    Release { name: DatasetName },
    /// Delete a dataset and its archives
    Delete {
        name: DatasetName,
        /// Go ahead, and do not just say what it holds
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("settings").required(true).multiple(true)))]
pub struct DatasetSettings {
    /// The zone of event times that have no offset, such as Europe/Paris, +02:00 or UTC
    #[arg(long, allow_hyphen_values = true, group = "settings")]
    pub zone: Option<String>,
    /// The field that has a record's time, such as job.ended, or "" for the usual ones
    #[arg(long, value_name = "KEY", group = "settings")]
    pub timestamp_key: Option<String>,
    /// How times are spelt, such as "%d.%m.%Y %H:%M:%S", or "" for the usual ways
    #[arg(long, value_name = "FORMAT", group = "settings")]
    pub time_format: Option<String>,
    /// How to read a date such as 03/05/24
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy", "ymd", "auto"], group = "settings")]
    pub date_order: Option<String>,
    /// A regular expression whose named groups become fields; those given replace any that are set, and "" sets none
    #[arg(long = "pattern", value_name = "REGEX", allow_hyphen_values = true, group = "settings")]
    pub patterns: Option<Vec<String>>,
    /// How long an archive is kept, such as 90d, or `off`
    #[arg(long, value_name = "SPAN", value_parser = retain, group = "settings")]
    pub retain: Option<Retain>,
    /// What that counts from: an archive's publication, as at first, or its last event
    #[arg(long, value_name = "START", value_parser = one_of::<RetainBy>(), group = "settings")]
    pub retain_by: Option<RetainBy>,
    /// How long an expired archive stays in its store, for searches that are reading it [at first: 1h]
    #[arg(long, value_name = "SPAN", value_parser = duration, group = "settings")]
    pub grace: Option<Duration>,
    /// Go ahead with a shorter retention
    #[arg(long)]
    pub yes: bool,
}
