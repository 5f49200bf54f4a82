//! Reads arbitrary bytes as a job config, as they are and inside zstd.

#![no_main]

use std::sync::LazyLock;

use logbale_ingest::{JobFile, Request};
use logbale_store::Stores;
use logbale_task_io::{Location, OutputConfig, StoreRef};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static STORES: LazyLock<Stores> = LazyLock::new(|| Stores::new(Default::default()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for bytes in [bytes, &zstd::bulk::compress(bytes, -5).unwrap()] {
        let defaults = OutputConfig::new(Location { store: StoreRef::Home, key: "archives".into() });
        let request = RUNTIME
            .block_on(JobFile::read(bytes, &STORES, defaults))
            .and_then(|file| Request::new(file.selection, file.dataset.unwrap_or("default".to_owned()), file.output));
        if let Err(error) = request {
            assert!(!error.to_string().is_empty());
        }
    }
});
