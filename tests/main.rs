//! The tests that cross components. Names such as `j7_` are the faults in `docs/guarantees.md`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod api;
mod audit;
mod backlog;
mod browser;
mod chaos;
mod cluster;
mod commands;
mod crashes;
mod databases;
mod dispatch;
mod drain;
mod durability;
mod events;
mod faults;
mod frozen;
mod handle;
mod inputs;
mod job_config;
mod lister;
mod machines;
mod outages;
mod ownership;
mod pages;
mod protocols;
mod purge;
mod reading;
mod real_stores;
mod repeats;
mod resources;
mod retention;
mod runner;
mod s3;
mod search_commands;
mod search_grep;
mod search_kql;
mod service;
mod settings;
mod source_cleanup;
mod sources;
mod store_contract;
mod support;
mod temporal;
