//! Why an archive cannot be read.

/// The caller knows which archive it is, and adds that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it does not end as an archive does, so it is cut short or is no archive")]
    Footer,
    /// Its checksums hold, so it is as it was written.
    #[error("{0}")]
    Newer(Unknown),
    #[error("its manifest is damaged")]
    Manifest,
    #[error("one of its blocks is damaged")]
    Block,
    #[error("its index is damaged")]
    Index,
    #[error("an object in it does not match its hash")]
    Content,
    #[error("it holds other objects than were published in it")]
    Replaced,
    #[error("other bytes follow its end, so `rebuild` could not read it")]
    Padded,
}

/// What a later release has put in an archive.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    #[error("it has format version {0}")]
    Version(u16),
    #[error("it has a block of codec {0}")]
    Codec(u8),
    #[error("it has a block that is coded in an unknown way")]
    Block,
    #[error("its manifest has an unknown value")]
    Manifest,
}
