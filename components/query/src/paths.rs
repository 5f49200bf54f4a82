//! Where an extracted object goes, inside its target.

use std::collections::HashSet;

use logbale_task_io::{Key, Location, ObjectId, StoreRef};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// Holds the objects whose keys cannot be paths.
const ESCAPE_DIRECTORY: &str = "logbale-escaped";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// The longest file name on common file systems.
const MAX_NAME: usize = 255;
/// An escaped key is cut into names of this length.
const ESCAPED_NAME: usize = 200;

/// Sees every key in order, and then gives each its path.
pub struct Paths {
    source: Key,
    /// Whether the target takes only UTF-8 keys.
    text_only: bool,
    stores: Vec<StoreRef>,
    /// The keys so far that the latest begins with.
    prefixes: Vec<Key>,
    /// The keys that are also the directory of another.
    shadowed: HashSet<Location>,
    /// Those that end as the name of an older version does.
    numbered: HashSet<Location>,
}

impl Paths {
    pub fn new(source: Option<&Location>, text_only: bool) -> Self {
        let source = source.map(|source| source.key.clone()).unwrap_or_default();
        Self {
            source,
            text_only,
            stores: Vec::new(),
            prefixes: Vec::new(),
            shadowed: HashSet::new(),
            numbered: HashSet::new(),
        }
    }

    pub fn observe(&mut self, store: &StoreRef, key: &Key) {
        if self.stores.last() != Some(store) {
            self.stores.retain(|earlier| earlier != store);
            self.stores.push(store.clone());
            self.prefixes.clear();
        }
        while self.prefixes.pop_if(|prefix| !key.starts_with(prefix)).is_some() {}
        let directories = self.prefixes.iter().filter(|prefix| key.get(prefix.len()) == Some(&b'/'));
        self.shadowed.extend(directories.map(|directory| Location::new(store, directory)));
        self.prefixes.push(key.clone());
        self.numbered.extend(key.ends_with(b"~").then(|| Location::new(store, key)));
    }

    /// The path of an observed object, and whether it had to be escaped.
    pub fn path(&self, location: &Location) -> (Key, bool) {
        self.path_of(location, None)
    }

    /// The same, but that an `older` version has its id after its name.
    pub fn path_of(&self, location: &Location, older: Option<ObjectId>) -> (Key, bool) {
        let mut suffix = older.map(|version| format!(".~{version}~")).unwrap_or_default();
        while older.is_some()
            && self.numbered.contains(&Location::new(&location.store, &location.key.with_suffix(&suffix)))
        {
            suffix.push('~');
        }
        let relative = &[location.key.relative_to(&self.source), suffix.as_bytes()].concat();
        let mut names = relative.split(|&byte| byte == b'/');
        let escaped = names.clone().next() == Some(ESCAPE_DIRECTORY.as_bytes())
            || names.any(|name| matches!(name, b"" | b"." | b"..") || name.len() > MAX_NAME || name.contains(&0))
            || (self.text_only && str::from_utf8(relative).is_err())
            || self.shadowed.contains(location);
        let path = if escaped {
            Key::from(ESCAPE_DIRECTORY).join(escape(&location.key.with_suffix(suffix)))
        } else {
            Key(relative.to_vec())
        };
        (self.store_directory(&location.store).join(&*path), escaped)
    }

    /// Objects from several stores go into a directory for each.
    fn store_directory(&self, store: &StoreRef) -> Key {
        let name = |store: &StoreRef| match store {
            StoreRef::Bucket { service, bucket, .. } => format!("{}-{bucket}", service.scheme()),
            other => String::from(other.clone()),
        };
        match self.stores.iter().filter(|other| name(other) == name(store)).count() {
            _ if self.stores.len() == 1 => Key::default(),
            1 if !matches!(store, StoreRef::Custom(_)) => name(store).as_str().into(),
            _ => Key(escape(String::from(store.clone()).as_bytes())),
        }
    }
}

/// A `+` ends each name but the last, and is itself escaped, so no key's file is another's directory.
fn escape(key: &[u8]) -> Vec<u8> {
    percent_encode(key, ESCAPED).to_string().as_bytes().chunks(ESCAPED_NAME).collect::<Vec<_>>().join(&b"+/"[..])
}
