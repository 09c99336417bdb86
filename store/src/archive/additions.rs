//! What a batch of requests adds to the archive. It is prepared before the transaction, which then only inserts.

use std::collections::{BTreeMap, HashSet};

use super::recent::{Key, Keys};
use super::skeleton::Skeleton;
use super::tree::{self, Kind, Piece};
use crate::contents::NewContents;
use crate::sql::{Db, Insert};
use crate::{CallId, ConversationId, Excerpt, Forgotten, Request, Result, Tenant};

/// To offer the store this much that it may have already costs less than to ask.
const FEW_BYTES: usize = 32 << 10;

pub(crate) struct Additions<'a> {
    tenant: &'a Tenant,
    forgotten: &'a Forgotten,
    keys: Keys,
    pieces: BTreeMap<(ConversationId, u64), (Kind, Vec<u8>)>,
    contents: NewContents,
    /// Of all that the store has after this batch, and that memory lacks.
    news: Vec<Key>,
}

impl<'a> Additions<'a> {
    pub fn new(tenant: &'a Tenant, forgotten: &'a Forgotten) -> Additions<'a> {
        let (pieces, contents, news) = Default::default();
        Additions { tenant, forgotten, keys: Keys::of(tenant, forgotten), pieces, contents, news }
    }

    /// Returns the request's root piece.
    pub fn add(&mut self, db: &mut Db, holder: ConversationId, request: &Request) -> Result<u64> {
        let pieces = tree::pieces(request);
        let mut unseen = self.unseen(holder, &pieces);
        self.news.extend(unseen.iter().rev().map(|piece| self.keys.key(holder, &piece.id.to_le_bytes())));
        if unseen.iter().map(|piece| piece.span.len()).sum::<usize>() > FEW_BYTES {
            let stored = self.stored(db, holder, &unseen)?;
            unseen.retain(|piece| !stored.contains(&piece.id));
        }
        for piece in unseen {
            let data = match piece.kind {
                Kind::List => tree::list_bytes(&pieces[piece.span.clone()]),
                _ => self.lift(holder, &request.body[piece.span.clone()])?,
            };
            self.pieces.insert((holder, piece.id), (piece.kind, data));
        }
        Ok(pieces[pieces.len() - 1].id)
    }

    /// `message` is the reply to `call`, as a client would send it back.
    pub fn add_reply(&mut self, holder: ConversationId, call: CallId, message: &[u8]) -> Result<()> {
        let data = self.lift(holder, message)?;
        self.pieces.insert((holder, call.0), (Kind::Reply, data));
        Ok(())
    }

    pub fn add_excerpt(&mut self, excerpt: &Excerpt) -> Result<()> {
        for (id, kind, bytes) in &excerpt.pieces {
            let data = if *kind == Kind::List { bytes.clone() } else { self.lift(excerpt.conversation, bytes)? };
            self.pieces.insert((excerpt.conversation, *id), (*kind, data));
        }
        Ok(())
    }

    /// The pieces that neither memory nor this batch has, from the root down and from the end back.
    fn unseen<'p>(&self, holder: ConversationId, pieces: &'p [Piece]) -> Vec<&'p Piece> {
        let (mut unseen, mut waiting) = (Vec::new(), Vec::from_iter(pieces.last()));
        while let Some(piece) = waiting.pop() {
            if !self.is_recent(holder, &piece.id.to_le_bytes()) && !self.pieces.contains_key(&(holder, piece.id)) {
                waiting.extend(if piece.kind == Kind::List { &pieces[piece.span.clone()] } else { &[] });
                unseen.push(piece);
            }
        }
        unseen
    }

    fn is_recent(&self, holder: ConversationId, name: &[u8]) -> bool {
        self.tenant.database.archived.has(self.keys.key(holder, name))
    }

    fn stored(&self, db: &mut Db, holder: ConversationId, pieces: &[&Piece]) -> Result<HashSet<u64>> {
        let ids: Vec<u64> = pieces.iter().map(|piece| piece.id).collect();
        let select =
            "SELECT id FROM pieces WHERE tenant = ?1 AND conversation = ?2 AND id IN (SELECT value FROM list(?3))";
        Ok(db.column(select, params![self.tenant.name(), holder, ids])?.into_iter().collect())
    }

    /// A leaf's data, with its long strings among the contents.
    fn lift(&mut self, holder: ConversationId, bytes: &[u8]) -> Result<Vec<u8>> {
        let skeleton = Skeleton::lift(&self.forgotten.clean(bytes), |content| {
            let name = self.tenant.name_of(content);
            if !self.is_recent(holder, &name) {
                self.contents.hold(name, content, holder);
                self.news.push(self.keys.key(holder, &name));
            }
            Ok(name)
        });
        Ok(skeleton?.pack())
    }

    /// The conversations that get new pieces.
    pub fn holders(&self) -> Vec<ConversationId> {
        let mut holders: Vec<_> = self.pieces.keys().map(|(holder, _)| *holder).collect();
        holders.dedup();
        holders
    }

    pub fn inserts(&self) -> [Insert<'static>; 3] {
        let (tenant, mut pieces) =
            (self.tenant.name(), Insert::missing("pieces (tenant, conversation, id, kind, data)"));
        for ((holder, id), (kind, data)) in &self.pieces {
            pieces.add(params![tenant, holder, id, *kind as i64, data]);
        }
        let [contents, holds] = self.contents.inserts(tenant);
        [pieces, contents, holds]
    }

    /// Call it once the transaction has been committed.
    pub fn note_stored(self) {
        self.tenant.database.archived.extend(self.news.into_iter());
    }
}
