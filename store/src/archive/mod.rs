//! Every request, byte for byte, in space that grows only with new content.
//!
//! If a piece is stored, so is everything below it. Archiving therefore descends from the root and stops at known
//! pieces.

pub(crate) mod skeleton;
mod tree;

use std::collections::{BTreeMap, HashMap};

use skeleton::Skeleton;
use tree::Piece;
pub(crate) use tree::{Kind, list_members};

use crate::contents::NewContents;
use crate::sql::Db;
use crate::{Call, CallId, ConversationId, Forgotten, Request, Result, Tenant};

/// What a batch of requests adds to the archive. It is prepared before the transaction, which then only inserts.
#[derive(Default)]
pub(crate) struct Additions {
    pieces: BTreeMap<(ConversationId, u64), (Kind, Vec<u8>)>,
    contents: NewContents,
}

impl Additions {
    /// Returns the request's root piece.
    pub fn add(
        &mut self,
        db: &mut Db,
        tenant: &Tenant,
        holder: ConversationId,
        request: &Request,
        forgotten: &Forgotten,
    ) -> Result<u64> {
        let pieces = tree::pieces(request);
        let root = &pieces[pieces.len() - 1];
        let mut level = vec![root];
        while !level.is_empty() {
            let mut next = Vec::new();
            for piece in unknown(db, tenant, holder, level)? {
                if self.pieces.contains_key(&(holder, piece.id)) {
                    continue;
                }
                let data = if piece.kind == Kind::List {
                    next.extend(&pieces[piece.span.clone()]);
                    tree::list_bytes(&pieces[piece.span.clone()])
                } else {
                    self.lift(db, tenant, holder, &forgotten.clean(&request.body[piece.span.clone()]))?.pack()
                };
                self.pieces.insert((holder, piece.id), (piece.kind, data));
            }
            level = next;
        }
        Ok(root.id)
    }

    /// `message` is the reply to `call`, as a client would send it back.
    pub fn add_reply(
        &mut self,
        db: &mut Db,
        tenant: &Tenant,
        (holder, call): (ConversationId, CallId),
        message: &[u8],
    ) -> Result<()> {
        let data = self.lift(db, tenant, holder, message)?.pack();
        self.pieces.insert((holder, call.0), (Kind::Reply, data));
        Ok(())
    }

    fn lift(&mut self, db: &mut Db, tenant: &Tenant, holder: ConversationId, bytes: &[u8]) -> Result<Skeleton> {
        Skeleton::lift(bytes, |content| {
            let name = tenant.name_of(content);
            if !self.contents.hold(name, holder) && !tenant.has_content(db, &name)? {
                self.contents.add(name, content);
            }
            Ok(name)
        })
    }

    pub fn store(&self, db: &mut Db, tenant: &str) -> Result<()> {
        let mut holders: Vec<u64> = self.pieces.keys().map(|(holder, _)| holder.0).collect();
        holders.dedup();
        if !holders.is_empty() {
            // Also locks the rows, for the sake of whoever updates the search index.
            let reopen = "UPDATE conversations SET erased = 0, searchable = 0
                          WHERE tenant = ?1 AND id IN (SELECT value FROM list(?2))";
            db.execute(reopen, params![tenant, holders])?;
        }
        self.contents.store(db, tenant)?;
        for ((holder, id), (kind, data)) in &self.pieces {
            let insert = "INSERT INTO pieces (tenant, conversation, id, kind, data) VALUES (?1, ?2, ?3, ?4, ?5)
                          ON CONFLICT DO NOTHING";
            db.execute(insert, params![tenant, holder, id, *kind as i64, data])?;
        }
        Ok(())
    }
}

fn unknown<'a>(
    db: &mut Db,
    tenant: &Tenant,
    holder: ConversationId,
    mut pieces: Vec<&'a Piece>,
) -> Result<Vec<&'a Piece>> {
    let ids: Vec<u64> = pieces.iter().map(|piece| piece.id).collect();
    let select = "SELECT id FROM pieces WHERE tenant = ?1 AND conversation = ?2 AND id IN (SELECT value FROM list(?3))";
    let mut known: Vec<u64> = db.column(select, params![tenant.name(), holder, ids])?;
    known.sort_unstable();
    pieces.retain(|piece| known.binary_search(&piece.id).is_err());
    Ok(pieces)
}

impl Tenant {
    /// The body that the client sent for this call, unless it was not archived or has been removed.
    pub fn request(&self, call: CallId) -> Result<Option<Vec<u8>>> {
        self.read(|db| {
            let select =
                "SELECT conversation, request FROM calls WHERE tenant = ?1 AND id = ?2 AND request IS NOT NULL";
            match db.row(select, params![self.name(), call], |row| Ok((row.take()?, row.take()?)))? {
                Some((conversation, root)) => self.assemble(db, conversation, root),
                None => Ok(None),
            }
        })
    }

    /// What the assistant said in answer to this call, as a message of its API. `None` if that is not stored.
    pub fn reply(&self, call: &Call) -> Result<Option<Vec<u8>>> {
        call.conversation.map_or(Ok(None), |holder| self.read(|db| self.assemble(db, holder, call.id.0)))
    }

    /// The bytes under a piece.
    pub(crate) fn assemble(&self, db: &mut Db, conversation: ConversationId, root: u64) -> Result<Option<Vec<u8>>> {
        let pieces = self.pieces_under(db, conversation, root)?;
        let mut body = Vec::new();
        let mut stack = vec![root];
        while let Some(id) = stack.pop() {
            match pieces.get(&id) {
                Some((true, members)) => stack.extend(tree::list_members(members).collect::<Vec<_>>().iter().rev()),
                Some((false, packed)) => match Skeleton::unpack(packed)?.fill(|name| self.content(db, name))? {
                    Some(bytes) => body.extend(bytes),
                    None => return Ok(None),
                },
                None => return Ok(None),
            }
        }
        Ok(Some(body))
    }

    /// Each piece's data, and whether it is a list.
    fn pieces_under(&self, db: &mut Db, holder: ConversationId, root: u64) -> Result<HashMap<u64, (bool, Vec<u8>)>> {
        let select = "SELECT id, kind, data FROM pieces
                      WHERE tenant = ?1 AND conversation = ?2 AND id IN (SELECT value FROM list(?3))";
        let mut pieces = HashMap::new();
        let mut level = vec![root];
        while !level.is_empty() {
            for mut row in db.query(select, params![self.name(), holder, std::mem::take(&mut level)])? {
                let (id, kind, data): (u64, i64, Vec<u8>) = (row.take()?, row.take()?, row.take()?);
                let is_list = kind == Kind::List as i64;
                if is_list {
                    level.extend(tree::list_members(&data).filter(|member| !pieces.contains_key(member)));
                }
                pieces.insert(id, (is_list, data));
            }
        }
        Ok(pieces)
    }
}
