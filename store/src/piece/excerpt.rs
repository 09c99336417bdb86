//! Requests that are put together from a log, each from the one before, in time that grows only with what is new.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::PieceKind;
use crate::{CallId, ConversationId};

const LIST_LENGTH: usize = 8;
const ENDING: &[u8] = b"]}";

/// The messages of a history so far: complete lists of them, of falling size, like the digits of their number.
#[derive(Clone, Debug, Default)]
pub struct LoggedHistory {
    /// The pieces that are in no list yet, from the single messages up.
    levels: Vec<Vec<u64>>,
}

/// New pieces of one conversation's requests. What they refer to must be in it, or in one that was written before.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub(crate) conversation: ConversationId,
    opening: Vec<u8>,
    pub(crate) pieces: Vec<(u64, PieceKind, Vec<u8>)>,
    /// For calls that are written with it.
    pub(crate) requests: Vec<(CallId, u64)>,
    bytes: usize,
}

impl Excerpt {
    /// Each request will be an object with the messages under `history_key`.
    pub fn new(conversation: ConversationId, history_key: &str) -> Excerpt {
        let opening = format!("{{\"{history_key}\":[").into_bytes();
        Excerpt {
            conversation,
            opening,
            pieces: Vec::new(),
            requests: Vec::new(),
            bytes: 0,
        }
    }

    pub fn add_message(&mut self, history: &mut LoggedHistory, mut message: Vec<u8>) {
        // A message takes the separator before it along.
        if !history.levels.is_empty() {
            message.insert(0, b',');
        }
        let mut piece = self.add(xxh3_64(&message), PieceKind::Message, message);
        for level in &mut history.levels {
            level.push(piece);
            if level.len() < LIST_LENGTH {
                return;
            }
            piece = self.add_list(level.drain(..));
        }
        history.levels.push(vec![piece]);
    }

    pub fn add_request(&mut self, call: CallId, history: &LoggedHistory) {
        let frame = [self.opening.clone(), ENDING.to_vec()];
        let [opening, ending] = frame.each_ref().map(|part| xxh3_64(part));
        if self.requests.is_empty() {
            for part in frame {
                self.add(xxh3_64(&part), PieceKind::Frame, part);
            }
        }
        let messages = history.levels.iter().rev().flatten().copied();
        let root = self.add_list([opening].into_iter().chain(messages).chain([ending]));
        self.requests.push((call, root));
    }

    /// `message` is the reply to `call`, as a client would send it back.
    pub fn add_reply(&mut self, call: CallId, message: Vec<u8>) {
        self.add(call.0, PieceKind::Reply, message);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Leaves an empty one, for what follows.
    pub fn take(&mut self) -> Excerpt {
        let empty = Excerpt {
            opening: self.opening.clone(),
            pieces: Vec::new(),
            requests: Vec::new(),
            bytes: 0,
            ..*self
        };
        std::mem::replace(self, empty)
    }

    fn add_list(&mut self, members: impl Iterator<Item = u64>) -> u64 {
        let list: Vec<u8> = members.flat_map(u64::to_le_bytes).collect();
        self.add(xxh3_64_with_seed(&list, 1), PieceKind::List, list)
    }

    fn add(&mut self, id: u64, kind: PieceKind, data: Vec<u8>) -> u64 {
        self.bytes += data.len();
        self.pieces.push((id, kind, data));
        id
    }
}
