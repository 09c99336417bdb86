//! The pieces in which requests are stored: their kinds and their bytes.

pub(crate) mod excerpt;
pub(crate) mod skeleton;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PieceKind {
    List = 0,
    Frame = 1,
    Message = 2,
    /// What the assistant answered, as a message. It is in no tree, and has the id of its call.
    Reply = 3,
}

pub(crate) fn list_members(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|id| u64::from_le_bytes(*id))
}
