//! Every request, byte for byte, in space that grows only with new content.
//!
//! If a piece is stored, so is everything below it. Archiving therefore descends from the root and stops at known
//! pieces.

mod additions;
mod tree;

use std::collections::HashMap;

pub(crate) use additions::Additions;

use crate::piece::skeleton::Skeleton;
use crate::piece::{PieceKind, list_members};
use crate::sql::Db;
use crate::{Call, CallId, ConversationId, Result, Tenant};

/// Each piece's data, and whether it is a list.
type Pieces = HashMap<u64, (bool, Vec<u8>)>;

impl Tenant {
    /// The body that the client sent for this call, unless it was not archived or has been removed.
    pub fn request(&self, call: CallId) -> Result<Option<Vec<u8>>> {
        self.read(|db| {
            let select =
                "SELECT conversation, request FROM calls WHERE tenant = $1 AND id = $2 AND request IS NOT NULL";
            match db.row(select, params![self.name(), call], |row| Ok((row.take()?, row.take()?)))? {
                Some((conversation, root)) => self.assemble(db, conversation, root),
                None => Ok(None),
            }
        })
    }

    /// What the assistant said in answer to this call, as a message of its API. `None` if that is not stored.
    pub fn reply(&self, call: &Call) -> Result<Option<Vec<u8>>> {
        let Some(conversation) = call.conversation else {
            return Ok(None);
        };
        self.read(|db| self.assemble(db, conversation, call.id.0))
    }

    /// The bytes under a piece.
    pub(crate) fn assemble(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        root: u64,
    ) -> Result<Option<Vec<u8>>> {
        let pieces = self.pieces_under(db, conversation, vec![root])?;
        self.concatenate(db, &pieces, root)
    }

    pub(crate) fn concatenate(
        &self,
        db: &mut Db,
        pieces: &Pieces,
        root: u64,
    ) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        let mut stack = vec![root];
        while let Some(id) = stack.pop() {
            match pieces.get(&id) {
                Some((true, members)) => stack.extend(list_members(members).rev()),
                Some((false, packed)) => {
                    match Skeleton::unpack(packed)?.fill(|name| self.content(db, name))? {
                        Some(bytes) => body.extend(bytes),
                        None => return Ok(None),
                    }
                }
                None => return Ok(None),
            }
        }
        Ok(Some(body))
    }

    /// The pieces of tenant `$1` and conversation `$2` whose ids are in `$3`.
    fn listed_pieces(&self) -> String {
        let scope = "tenant = $1 AND conversation = $2";
        self.dialect().rows_by_key("pieces", scope, "id", "$3")
    }

    pub(crate) fn pieces_under(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        roots: Vec<u64>,
    ) -> Result<Pieces> {
        let select = format!("SELECT id, kind, data FROM {}", self.listed_pieces());
        let mut pieces = HashMap::new();
        let mut level = roots;
        while !level.is_empty() {
            for mut row in db.query(
                &select,
                params![self.name(), conversation, std::mem::take(&mut level)],
            )? {
                let id: u64 = row.take()?;
                let kind: i64 = row.take()?;
                let data: Vec<u8> = row.take()?;
                let is_list = kind == PieceKind::List as i64;
                if is_list {
                    level.extend(list_members(&data).filter(|member| !pieces.contains_key(member)));
                }
                pieces.insert(id, (is_list, data));
            }
        }
        Ok(pieces)
    }
}
