//! Properties that hold for any input. Each panics if it does not.

use crate::{Manifest, table};

/// Whatever `bytes` are, reading them as the manifest of an archive of `len` bytes ends without a panic.
pub fn reads_safely(bytes: &[u8], len: usize) {
    let _ = table::read(bytes, bytes);
    let _ = Manifest::from_tail(&Manifest::with_footer(bytes.to_vec()), len as u64);
}
