//! A dataset's settings for reading its logs. They can change at any time, and no stored content depends on them.

use serde::{Deserialize, Serialize};

use crate::Message;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// The field that has a record's time. It beats the one that a job was given.
    pub timestamp_key: Option<String>,
    /// How times are spelt, as for `strptime`.
    pub time_format: Option<String>,
    /// For a date such as `03/05/24`.
    pub date_order: Option<DateOrder>,
    /// Regular expressions whose named groups are fields of the lines that they match.
    pub patterns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl Message for Reading {
    const VERSION: u32 = 1;
}
