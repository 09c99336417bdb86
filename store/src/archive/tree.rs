//! A request as a Merkle tree of pieces.
//!
//! The leaves are the messages and the parts of the frame around them. They are grouped into lists that end where a
//! piece's own id says so. A change anywhere, be it a new message or a clock in the first one, thus makes only one new
//! list on each level.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Request;
use crate::piece::PieceKind;

/// The mean length of a list.
const FANOUT: u64 = 8;

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub id: u64,
    pub kind: PieceKind,
    /// A leaf's bytes in the body, or a list's members among the pieces.
    pub span: Range<usize>,
}

/// All pieces of a request. The root comes last.
pub(super) fn pieces(request: &Request) -> Vec<Piece> {
    let mut pieces = leaves(request);
    let mut level = 0..pieces.len();
    while level.len() > 1 {
        let mut start = level.start;
        for index in level.clone() {
            let ends_list = index > start && pieces[index].id.is_multiple_of(FANOUT);
            if ends_list || index + 1 == level.end {
                let id = xxh3_64_with_seed(&list_bytes(&pieces[start..=index]), 1);
                pieces.push(Piece {
                    id,
                    kind: PieceKind::List,
                    span: start..index + 1,
                });
                start = index + 1;
            }
        }
        level = level.end..pieces.len();
    }
    pieces
}

pub(super) fn list_bytes(members: &[Piece]) -> Vec<u8> {
    members
        .iter()
        .map(|piece| piece.id.to_le_bytes())
        .collect::<Vec<_>>()
        .into_flattened()
}

fn leaves(request: &Request) -> Vec<Piece> {
    let body = &request.body[..];
    let mut leaves = Vec::with_capacity(request.messages.len() * 5 / 4 + 8);
    let mut done = 0;
    for (span, hash) in &request.messages {
        if span.start < done || span.is_empty() || span.end > body.len() {
            continue;
        }
        if done == 0 {
            add_frame(&mut leaves, body, 0..span.start);
            done = span.start;
        }
        // A message takes the separator before it along.
        let id = xxh3_64_with_seed(&body[done..span.start], *hash as u64 ^ (hash >> 64) as u64);
        leaves.push(Piece {
            id,
            kind: PieceKind::Message,
            span: done..span.end,
        });
        done = span.end;
    }
    add_frame(&mut leaves, body, done..body.len());
    leaves
}

/// Splits between the objects of arrays, so that a system prompt that changes does not store the tools again.
fn add_frame(leaves: &mut Vec<Piece>, body: &[u8], frame: Range<usize>) {
    let ends = memchr::memmem::find_iter(&body[frame.clone()], b"},{\"")
        .map(|found| frame.start + found + 3);
    let mut start = frame.start;
    for end in ends.chain([frame.end]) {
        leaves.push(Piece {
            id: xxh3_64(&body[start..end]),
            kind: PieceKind::Frame,
            span: start..end,
        });
        start = end;
    }
}
