//! A store in memory, which fails on demand.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, StreamExt};
use logbale_runtime::Outages;
use logbale_task_io::{Key, ObjectMeta};
use parking_lot::Mutex;

use crate::{Deletion, Doomed, Error, Listed, PAGE, Pages, Result, Store, Upload};

/// A point at which a fault can strike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    List,
    Head,
    Read(Range<u64>),
    Write,
    /// A write has been applied, and its reply is on the way.
    WriteReply,
    Delete,
}

type Fault = Arc<dyn Fn(&Operation, &Key) -> Result<()> + Send + Sync>;

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, (ObjectMeta, Bytes)>,
    writes: i64,
    fault: Option<Fault>,
}

#[derive(Clone, Default)]
pub struct Memory {
    state: Arc<Mutex<State>>,
    outages: Outages,
}

impl Memory {
    pub fn new(outages: Outages) -> Self {
        Self { state: Arc::default(), outages }
    }

    /// Calls `fault` before each operation, which fails with the error that it gives. It may use the store.
    pub fn inject(&self, fault: impl Fn(&Operation, &Key) -> Result<()> + Send + Sync + 'static) {
        self.state.lock().fault = Some(Arc::new(fault));
    }

    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    pub fn insert(&self, key: Key, bytes: Bytes) {
        let mut state = self.state.lock();
        state.writes += 1;
        let (version, modified_ns) = (format!("v{}", state.writes), state.writes);
        let meta = ObjectMeta { key: key.clone(), version, size: bytes.len() as u64, modified_ns };
        state.objects.insert(key, (meta, bytes));
    }

    pub fn remove(&self, key: &Key) {
        self.state.lock().objects.remove(key);
    }

    pub fn contents(&self) -> BTreeMap<Key, Bytes> {
        self.state.lock().objects.iter().map(|(key, (_, bytes))| (key.clone(), bytes.clone())).collect()
    }

    fn strike(&self, operation: &Operation, key: &Key) -> Result<()> {
        let fault = self.state.lock().fault.clone();
        fault.map_or(Ok(()), |fault| fault(operation, key))
    }

    async fn reach(&self, operation: Operation, key: &Key) -> Result<()> {
        self.outages.until_answered(|| async { self.strike(&operation, key) }).await
    }

    fn get(&self, key: &Key) -> Result<(ObjectMeta, Bytes)> {
        self.state.lock().objects.get(key).cloned().ok_or_else(Error::not_found)
    }
}

#[async_trait]
impl Store for Memory {
    fn list_prefix(&self, prefix: &Key, after: Option<&Key>) -> Pages<'_> {
        let (prefix, after) = (prefix.clone(), after.cloned());
        let pages = async move {
            if let Err(error) = self.reach(Operation::List, &prefix).await {
                return stream::iter(vec![Err(error)]);
            }
            let state = self.state.lock();
            let covered = state
                .objects
                .values()
                .filter(|(meta, _)| meta.key.starts_with(&prefix) && Some(&meta.key) > after.as_ref());
            let listed: Vec<_> = covered.map(|(meta, _)| Listed::Object(meta.clone())).collect();
            stream::iter(listed.chunks(PAGE).map(|page| Ok(page.to_vec())).collect::<Vec<_>>())
        };
        stream::once(pages).flatten().boxed()
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta> {
        self.reach(Operation::Head, key).await?;
        Ok(self.get(key)?.0)
    }

    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        self.reach(Operation::Read(range.clone()), key).await?;
        let (meta, bytes) = self.get(key)?;
        if version.is_some_and(|version| version != meta.version) {
            return Err(Error::changed());
        }
        if range.end > meta.size {
            return Err(Error::too_short());
        }
        Ok(bytes.slice(range.start as usize..range.end as usize))
    }

    fn upload(&self, key: &Key, _: Option<i64>) -> Box<dyn Upload> {
        Box::new(MemoryUpload { store: self.clone(), key: key.clone(), bytes: Vec::new() })
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion> {
        let delete = |doomed: &Doomed| {
            self.strike(&Operation::Delete, &doomed.key)?;
            let mut state = self.state.lock();
            doomed.check(&state.objects.get(&doomed.key).ok_or_else(Error::not_found)?.0.version)?;
            state.objects.remove(&doomed.key);
            Ok(())
        };
        batch.iter().map(|doomed| delete(doomed).into()).collect()
    }

    async fn abort_uploads(&self, _: &Key) -> Result<()> {
        Ok(())
    }
}

struct MemoryUpload {
    store: Memory,
    key: Key,
    bytes: Vec<u8>,
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        let Self { store, key, bytes } = *self;
        let bytes = Bytes::from(bytes);
        let write = || async {
            store.strike(&Operation::Write, &key)?;
            store.insert(key.clone(), bytes.clone());
            store.strike(&Operation::WriteReply, &key)
        };
        store.outages.until_answered(write).await
    }
}
