//! Adds objects and archives that are not there to the default dataset of an SQLite catalog: `inflate CATALOG OBJECTS`.

use anyhow::Context;
use logbale_archive::{Entry, Hash, Header, Manifest};
use logbale_catalog::{Catalog, FoundArchive};
use logbale_runtime::Outages;
use logbale_task_io::{ArchiveName, DatasetName, Location, ObjectMeta, StoreRef};

const OBJECTS_IN_ARCHIVE: u64 = 2000;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (path, objects) = args.next().zip(args.next()).context("give a catalog and a number of objects")?;
    let catalog = Catalog::open_sqlite(path.as_ref(), Outages::default()).await?;
    let header = Header {
        dataset: DatasetName::default(),
        level: 3,
        timestamp_key: None,
        unstructured: false,
        stores: vec![StoreRef::Local],
        catalog: None,
    };
    let entry = |index: u64| {
        let meta = ObjectMeta {
            key: format!("other/{index:09}.log").as_str().into(),
            version: "1".into(),
            size: 1,
            modified_ns: 1,
        };
        Entry { store: 0, meta, content: 0..1, hash: Hash(fastrand::u128(..).to_le_bytes()), source: None }
    };
    for first in (0..objects.parse()?).step_by(OBJECTS_IN_ARCHIVE as usize) {
        let entries = (first..first + OBJECTS_IN_ARCHIVE).map(entry).collect();
        let (name, manifest) =
            (ArchiveName::random(), &Manifest { header: header.clone(), blocks: Vec::new(), entries });
        let location = &Location { store: StoreRef::Home, key: "archives/default".into() }.join(name.file_name());
        let found = FoundArchive { name, location, size: 1, marked: true, manifest, foreign_catalog: None };
        catalog.adopt_archive(&found).await?;
    }
    catalog.close().await;
    Ok(())
}
