//! Bytes that can be read only once, such as standard input, kept on disk for as long as their job runs.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, StreamExt};
use logbale_runtime::blocking;
use logbale_task_io::{Key, ObjectMeta};

use crate::{Deletion, Doomed, Error, Pages, Result, Store, Stores, Upload};

/// No store's own versions start so.
const VERSION_PREFIX: &str = "piped:";

/// It gives its bytes for any key.
struct Spool(Option<Arc<File>>);

/// While it lasts, this process's tasks can read the object.
pub struct Lent<'a> {
    stores: &'a Stores,
    pub object: ObjectMeta,
}

impl Spool {
    fn gone() -> Error {
        Error::other("it was piped to a process that has ended or is on another machine; send it again")
    }
}

impl Stores {
    /// Makes `file` a new version of `key`. It should have no name, so that no crash leaves it behind.
    pub fn lend(&self, key: Key, file: File) -> io::Result<Lent<'_>> {
        let (version, size) = (format!("{VERSION_PREFIX}{}", uuid::Uuid::new_v4().simple()), file.metadata()?.len());
        self.piped.lock().insert(version.clone(), Arc::new(Spool(Some(Arc::new(file)))));
        let modified_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        Ok(Lent { stores: self, object: ObjectMeta { key, version, size, modified_ns } })
    }

    /// What has the bytes of `object`, if they were piped in.
    pub fn piped(&self, object: &ObjectMeta) -> Option<Arc<dyn Store>> {
        let find = || self.piped.lock().get(&object.version).cloned().unwrap_or_else(|| Arc::new(Spool(None)));
        object.version.starts_with(VERSION_PREFIX).then(find)
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.stores.piped.lock().remove(&self.object.version);
    }
}

#[async_trait]
impl Store for Spool {
    fn list_prefix(&self, _: &Key, _: Option<&Key>) -> Pages<'_> {
        stream::empty().boxed()
    }

    async fn head(&self, _: &Key) -> Result<ObjectMeta> {
        Err(Error::not_found())
    }

    async fn read(&self, _: &Key, _: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        let (file, mut bytes) = (self.0.clone().ok_or_else(Self::gone)?, vec![0; (range.end - range.start) as usize]);
        Ok(blocking(move || file.read_exact_at(&mut bytes, range.start).map(|()| bytes)).await?.into())
    }

    fn upload(&self, _: &Key, _: Option<i64>) -> Box<dyn Upload> {
        unreachable!("only a task's fetcher has a spool, and that only reads")
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion> {
        batch.iter().map(|_| Deletion::Failed("it was piped in".to_owned())).collect()
    }

    async fn abort_uploads(&self, _: &Key) -> Result<()> {
        Ok(())
    }

    fn is_local(&self) -> bool {
        true
    }
}
