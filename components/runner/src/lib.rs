//! What every runner needs: its jobs' state in the catalog, places for tasks, and their retries.
//!
//! This crate knows nothing of the codec, or of any one runner.

mod execute;
mod places;
pub mod registry;
mod retry;

pub use execute::{Execute, TaskError};
pub use places::{Place, Places};
pub use retry::TaskRun;
