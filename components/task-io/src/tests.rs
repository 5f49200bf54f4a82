//! The versioned msgpack form of task inputs and outputs.

use serde::{Deserialize, Serialize};

use crate::{ArchiveName, DecodeError, Message, TaskOutput};

/// An output as a later logbale might write it, with its fields in another order and one more.
#[derive(Serialize, Deserialize)]
struct Later<const VERSION: u32> {
    extra: bool,
    compressed_bytes: u64,
    uncompressed_bytes: u64,
    objects_failed: u64,
    objects_archived: u64,
    archive: Option<ArchiveName>,
}

impl<const VERSION: u32> Message for Later<VERSION> {
    const VERSION: u32 = VERSION;
}

fn later<const VERSION: u32>() -> Vec<u8> {
    Later::<VERSION> {
        extra: true,
        compressed_bytes: 4,
        uncompressed_bytes: 3,
        objects_failed: 2,
        objects_archived: 1,
        archive: None,
    }
    .to_msgpack()
}

#[test]
fn fields_go_by_name_and_a_newer_version_is_refused() {
    let wanted = TaskOutput {
        archive: None,
        objects_archived: 1,
        objects_failed: 2,
        uncompressed_bytes: 3,
        compressed_bytes: 4,
    };
    assert_eq!(TaskOutput::from_msgpack(&later::<1>()).unwrap(), wanted);
    assert!(matches!(TaskOutput::from_msgpack(&later::<2>()), Err(DecodeError::TooNew { found: 2, known: 1 })));
    assert!(matches!(TaskOutput::from_msgpack(&later::<1>()[..20]), Err(DecodeError::Malformed(_))));
}
