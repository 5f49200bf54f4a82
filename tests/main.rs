//! The tests that cross components. Names such as `j7_` are the faults in `docs/guarantees.md`.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod audit;
mod commands;
mod crashes;
mod dispatch;
mod durability;
mod faults;
mod handle;
mod inputs;
mod messages;
mod runner;
mod s3;
mod search_commands;
mod search_grep;
mod search_kql;
mod settings;
mod store_contract;
mod support;
