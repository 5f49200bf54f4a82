//! Reads a task's objects ahead of the packer, many requests at a time, and hands them over in order.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use logbale_runtime::joined;
use logbale_store::Store;
use logbale_task_io::{TaskInput, TaskObject};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::Control;

/// One request reads at most this. Local reads stay within the processor's cache.
const REMOTE_CHUNK: u64 = 4 << 20;
const LOCAL_CHUNK: u64 = 512 << 10;
/// How far the requests run ahead. Small objects are bound by latency, and large ones by bandwidth.
const REQUESTS_AHEAD: usize = 64;
const CHUNKS_AHEAD: u64 = 8;
/// One request reads up to this many small files, since handing a request to a thread costs more than reading one.
/// They have this many bytes at most, so that a network file system still gets many requests at a time.
const LOCAL_OBJECTS_AT_ONCE: usize = 32;
const BYTES_AT_ONCE: u64 = CHUNKS_AHEAD * LOCAL_CHUNK / REQUESTS_AHEAD as u64;

struct Request {
    /// The objects that it reads a part of, all from one store.
    objects: Vec<usize>,
    len: u64,
    reply: AbortOnDropHandle<Vec<logbale_store::Result<Bytes>>>,
}

pub enum Stop {
    Interrupted,
    Unreadable(logbale_store::Error),
}

/// Used from a thread that may block. As a reader, it gives the bytes of the current object.
pub struct Fetcher {
    runtime: Handle,
    control: Control,
    task: Arc<TaskInput>,
    stores: Vec<Arc<dyn Store>>,
    chunk_len: u64,
    /// The objects that have yet to be requested in full, and how much of the first has been.
    unrequested: VecDeque<usize>,
    offset: u64,
    requests: VecDeque<Request>,
    /// The rest of the last reply.
    arrived: VecDeque<(usize, logbale_store::Result<Bytes>)>,
    bytes_ahead: u64,
    current: usize,
    chunk: Bytes,
    /// Why the last read failed.
    pub stop: Option<Stop>,
    /// The bytes that have been handed over.
    pub bytes_read: u64,
}

impl Fetcher {
    /// Starts on `objects`, which are rising indexes into the task's.
    pub fn new(task: Arc<TaskInput>, stores: Vec<Arc<dyn Store>>, objects: VecDeque<usize>, control: Control) -> Self {
        Self {
            chunk_len: if stores.iter().all(|store| store.is_local()) { LOCAL_CHUNK } else { REMOTE_CHUNK },
            runtime: Handle::current(),
            control,
            task,
            stores,
            unrequested: objects,
            offset: 0,
            requests: VecDeque::new(),
            arrived: VecDeque::new(),
            bytes_ahead: 0,
            current: 0,
            chunk: Bytes::new(),
            stop: None,
            bytes_read: 0,
        }
    }

    /// Moves on to `object`, and drops what is unread of those before it.
    pub fn start_object(&mut self, object: usize) {
        (self.current, self.chunk, self.stop) = (object, Bytes::new(), None);
        while let Some(stale) = self.requests.pop_front_if(|request| request.objects.last() < Some(&object)) {
            self.bytes_ahead -= stale.len;
        }
        while self.unrequested.pop_front_if(|earlier| *earlier < object).is_some() {
            self.offset = 0;
        }
    }

    /// What is unread of the current chunk, after waiting for the next if that is nothing. Empty at the object's end.
    pub fn peek(&mut self) -> io::Result<&Bytes> {
        while self.chunk.is_empty() {
            match self.arrived.pop_front_if(|(object, _)| *object <= self.current) {
                Some((object, _)) if object < self.current => {}
                Some((_, reply)) => {
                    self.chunk = reply.map_err(|error| self.stop_for(Stop::Unreadable(error)))?;
                    self.bytes_read += self.chunk.len() as u64;
                }
                None if self.arrived.is_empty() && self.wait_for_reply()? => {}
                None => break,
            }
        }
        Ok(&self.chunk)
    }

    /// Says whether there was any more to come of the current object.
    fn wait_for_reply(&mut self) -> io::Result<bool> {
        self.request_more();
        let Some(request) = self.requests.pop_front_if(|request| request.objects[0] <= self.current) else {
            return Ok(false);
        };
        self.bytes_ahead -= request.len;
        let store = &self.task.stores[self.task.objects[request.objects[0]].store];
        let reply = self.control.wait_for(store, joined(request.reply));
        let reply = self.runtime.block_on(self.control.interrupt.run_until_cancelled(reply));
        self.arrived =
            request.objects.into_iter().zip(reply.ok_or_else(|| self.stop_for(Stop::Interrupted))?).collect();
        self.control.beat();
        Ok(true)
    }

    fn stop_for(&mut self, stop: Stop) -> io::Error {
        self.stop = Some(stop);
        io::Error::other("the source stopped")
    }

    /// Asks for many at once, so that the threads that serve them wake less often.
    fn request_more(&mut self) {
        if self.requests.len() > REQUESTS_AHEAD * 3 / 4 || self.bytes_ahead > CHUNKS_AHEAD * self.chunk_len * 3 / 4 {
            return;
        }
        while self.requests.len() < REQUESTS_AHEAD
            && self.bytes_ahead < CHUNKS_AHEAD * self.chunk_len
            && let Some(&object) = self.unrequested.front()
        {
            let request = self.request(self.task.objects[object].store);
            self.bytes_ahead += request.len;
            self.requests.push_back(request);
        }
    }

    /// Asks for the next chunk, which is in the store at `index`.
    fn request(&mut self, index: usize) -> Request {
        let store = self.stores[index].clone();
        let (mut objects, mut parts, mut len) = (Vec::new(), Vec::new(), 0);
        let most = if store.is_local() { LOCAL_OBJECTS_AT_ONCE } else { 1 };
        while objects.len() < most
            && let Some(&object) = self.unrequested.front()
            && let TaskObject { store, meta, .. } = &self.task.objects[object]
            && let range = (self.offset..meta.size.min(self.offset + self.chunk_len))
            && *store == index
            && (objects.is_empty() || len + range.end - range.start <= BYTES_AT_ONCE)
        {
            (len, self.offset) = (len + range.end - range.start, range.end);
            if range.end == meta.size {
                self.unrequested.pop_front();
                self.offset = 0;
            }
            objects.push(object);
            parts.push((meta.clone(), range));
        }
        let reply = self.runtime.spawn(async move { store.read_each(parts).await });
        Request { objects, len, reply: AbortOnDropHandle::new(reply) }
    }
}

impl BufRead for Fetcher {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek().map(|chunk| &chunk[..])
    }

    fn consume(&mut self, len: usize) {
        self.chunk.advance(len);
    }
}

impl Read for Fetcher {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}
