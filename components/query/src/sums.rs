//! Writes SHA-256 sums as `sha256sum --check` reads them, under the paths that an extraction gives their objects.

use futures::TryStreamExt;

use crate::paths::Paths;
use crate::{Query, Result, Scope, Sha256Of};

pub struct SumWriter(Paths);

impl Query {
    pub async fn sum_writer(&self, scope: &Scope) -> Result<SumWriter> {
        let (mut found, mut paths) = (self.objects(scope), Paths::new(scope.source.as_ref(), false));
        while let Some(found) = found.try_next().await? {
            paths.observe(&found.object.store, &found.object.meta.key);
        }
        Ok(SumWriter(paths))
    }
}

impl SumWriter {
    pub fn line(&self, sum: &Sha256Of) -> Vec<u8> {
        let (path, _) = self.0.path(&sum.object);
        let is_special = |byte: &u8| matches!(byte, b'\\' | b'\n' | b'\r');
        let mut line = Vec::from_iter(path.iter().any(is_special).then_some(b'\\'));
        line.extend(sum.digest.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).chain(*b"  "));
        for byte in path.iter() {
            if is_special(byte) { line.extend(byte.escape_ascii()) } else { line.push(*byte) }
        }
        line.push(b'\n');
        line
    }
}
