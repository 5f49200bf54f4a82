//! Why an archive cannot be read.

/// The caller knows which archive it is, and adds that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it does not end as an archive does, so it is cut short or is no archive")]
    Footer,
    #[error("it has format version {0}, which is newer than this logbale or is damage")]
    Version(u16),
    #[error("it has a block of codec {0}, which is newer than this logbale; upgrade logbale")]
    Codec(u8),
    #[error("its manifest is damaged")]
    Manifest,
    #[error("one of its blocks is damaged")]
    Block,
    #[error("an object in it does not match its hash")]
    Content,
    #[error("it holds other objects than were published in it")]
    Replaced,
    #[error("other bytes follow its end, so `rebuild` could not read it")]
    Padded,
}
