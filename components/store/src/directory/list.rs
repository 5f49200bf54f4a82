//! Walks a directory tree.

use std::fs::{self, DirEntry, FileType, ReadDir};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_runtime::blocking;
use logbale_task_io::Key;

use super::{Directory, is_absence, meta_of};
use crate::{Error, Listed, PAGE, Pages, Result};

/// A directory's entries are sorted this many at a time. Order helps compression; memory must not
/// grow with the directory.
const SORTED_RUN: usize = 100_000;

struct Level {
    key: Key,
    /// What the names of the entries that are wanted start with.
    names: Vec<u8>,
    unread: Option<ReadDir>,
    /// Last first.
    run: Vec<DirEntry>,
}

struct Walk {
    levels: Vec<Level>,
    page: Vec<Listed>,
}

/// With `names`, it lists only inside `scope`, and there only the entries whose names start so.
pub fn pages(store: &Directory, scope: &Key, names: Option<Vec<u8>>) -> Pages<'static> {
    let key = Key(scope.strip_suffix(b"/").unwrap_or(scope).to_vec());
    let path = store.path(&key);
    let start = move || {
        let (path, mut walk) = (path?, Walk { levels: Vec::new(), page: Vec::new() });
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => walk.enter(key, fs::read_dir(path)?, names.unwrap_or_default()),
            Ok(_) if names.is_some() => {}
            Ok(found) if found.is_file() => walk.page.push(Listed::Object(meta_of(key, &found))),
            Ok(found) => {
                // `/dev/stdin` is a link to something that has no path.
                let target = fs::metadata(path).ok().filter(|target| !target.is_file() && !target.is_dir());
                walk.page.push(Listed::Skipped { key, what: describe(target.unwrap_or(found).file_type()) })
            }
            Err(error) if is_absence(&error) => {}
            Err(error) => return Err(Error::from(error)),
        }
        Ok(walk)
    };
    let next_page = |walk: Option<Result<Walk>>| async {
        let mut walk = match walk? {
            Ok(walk) if walk.levels.is_empty() && walk.page.is_empty() => return None,
            Ok(walk) => walk,
            Err(error) => return Some((Err(error), None)),
        };
        Some(blocking(move || (Ok(walk.next_page()), Some(Ok(walk)))).await)
    };
    let pages =
        stream::once(async { blocking(start).await }).flat_map(move |walk| stream::unfold(Some(walk), next_page));
    pages.try_filter(|page| std::future::ready(!page.is_empty())).boxed()
}

impl Walk {
    fn enter(&mut self, key: Key, entries: ReadDir, names: Vec<u8>) {
        self.levels.push(Level { key, names, unread: Some(entries), run: Vec::new() });
    }

    fn next_page(&mut self) -> Vec<Listed> {
        while self.page.len() < PAGE
            && let Some(level) = self.levels.last_mut()
        {
            let (key, outcome) = match level.next_entry() {
                Ok(Some(entry)) if !entry.file_name().as_bytes().starts_with(&level.names) => continue,
                Ok(Some(entry)) => {
                    let key = level.key.join(entry.file_name().as_bytes());
                    (key.clone(), self.visit(key, &entry))
                }
                ended => (self.levels.pop().map(|level| level.key).unwrap_or_default(), ended.map(drop)),
            };
            // What vanished before it was looked at was never listed.
            if let Some(error) = outcome.err().filter(|error| !is_absence(error)) {
                self.page.push(Listed::Unreadable { key, reason: Error::from(error).message });
            }
        }
        std::mem::take(&mut self.page)
    }

    fn visit(&mut self, key: Key, entry: &DirEntry) -> io::Result<()> {
        match entry.file_type()? {
            kind if kind.is_dir() => self.enter(key, fs::read_dir(entry.path())?, Vec::new()),
            kind if kind.is_file() => self.page.push(Listed::Object(meta_of(key, &entry.metadata()?))),
            kind => self.page.push(Listed::Skipped { key, what: describe(kind) }),
        }
        Ok(())
    }
}

impl Level {
    fn next_entry(&mut self) -> io::Result<Option<DirEntry>> {
        if self.run.is_empty()
            && let Some(mut unread) = self.unread.take()
        {
            self.run = unread.by_ref().take(SORTED_RUN).collect::<io::Result<_>>()?;
            self.run.sort_by_cached_key(|entry| std::cmp::Reverse(entry.file_name()));
            self.unread = (self.run.len() == SORTED_RUN).then_some(unread);
        }
        Ok(self.run.pop())
    }
}

fn describe(kind: FileType) -> &'static str {
    match kind {
        _ if kind.is_symlink() => "a symlink",
        _ if kind.is_socket() => "a socket",
        _ if kind.is_fifo() => "a FIFO or pipe",
        _ => "a device",
    }
}
