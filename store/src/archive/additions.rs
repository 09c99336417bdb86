//! What a batch of requests adds to the archive. It is prepared before the transaction, which then only inserts.

use std::collections::{BTreeMap, HashSet};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tree::{self, Piece};
use crate::contents::NewContents;
use crate::piece::PieceKind;
use crate::piece::skeleton::Skeleton;
use crate::sql::{Db, Insert};
use crate::{CallId, ConversationId, Excerpt, Forgotten, Request, Result, Tenant};

/// Up to this size it is cheaper to insert pieces that may be stored already than to ask which are.
const FEW_BYTES: usize = 32 << 10;
/// Older messages are known by the lists that hold them. Their own keys would only push other conversations' out.
const NEWEST_PIECES: usize = 100;

pub(crate) struct Additions<'a> {
    tenant: &'a Tenant,
    forgotten: &'a Forgotten,
    key_seed: u64,
    pieces: BTreeMap<(ConversationId, u64), (PieceKind, Vec<u8>)>,
    contents: NewContents,
    /// What goes into the cache of archived pieces once the batch is stored.
    new_keys: Vec<u64>,
}

impl<'a> Additions<'a> {
    pub fn new(tenant: &'a Tenant, forgotten: &'a Forgotten) -> Additions<'a> {
        // The keys change when anything is removed, and with each new connection, which may be to a restored database.
        let epoch = forgotten.generation ^ tenant.database.connections_made().rotate_left(32);
        let key_seed = xxh3_64_with_seed(tenant.name().as_bytes(), epoch);
        Additions {
            tenant,
            forgotten,
            key_seed,
            pieces: BTreeMap::new(),
            contents: NewContents::default(),
            new_keys: Vec::new(),
        }
    }

    /// Returns the request's root piece.
    pub fn add(
        &mut self,
        db: &mut Db,
        conversation: ConversationId,
        request: &Request,
    ) -> Result<u64> {
        let pieces = tree::pieces(request);
        let mut unseen = self.unseen(conversation, &pieces);
        for (place, piece) in unseen.iter().enumerate().rev() {
            if piece.kind != PieceKind::Message || place < NEWEST_PIECES {
                let key = self.cache_key(conversation, &piece.id.to_le_bytes());
                self.new_keys.push(key);
            }
        }
        if unseen.iter().map(|piece| piece.span.len()).sum::<usize>() > FEW_BYTES {
            let stored = self.stored(db, conversation, &unseen)?;
            unseen.retain(|piece| !stored.contains(&piece.id));
        }
        for piece in unseen {
            let data = match piece.kind {
                PieceKind::List => tree::list_bytes(&pieces[piece.span.clone()]),
                _ => self.pack_leaf(conversation, &request.body[piece.span.clone()])?,
            };
            self.pieces
                .insert((conversation, piece.id), (piece.kind, data));
        }
        Ok(pieces[pieces.len() - 1].id)
    }

    /// `message` is the reply to `call`, as a client would send it back.
    pub fn add_reply(
        &mut self,
        conversation: ConversationId,
        call: CallId,
        message: &[u8],
    ) -> Result<()> {
        let data = self.pack_leaf(conversation, message)?;
        self.pieces
            .insert((conversation, call.0), (PieceKind::Reply, data));
        Ok(())
    }

    pub fn add_excerpt(&mut self, excerpt: &Excerpt) -> Result<()> {
        for (id, kind, bytes) in &excerpt.pieces {
            let data = if *kind == PieceKind::List {
                bytes.clone()
            } else {
                self.pack_leaf(excerpt.conversation, bytes)?
            };
            self.pieces
                .insert((excerpt.conversation, *id), (*kind, data));
        }
        Ok(())
    }

    /// The pieces that neither the cache nor this batch has, from the root down and from the end back.
    fn unseen<'p>(&self, conversation: ConversationId, pieces: &'p [Piece]) -> Vec<&'p Piece> {
        let mut unseen = Vec::new();
        let mut waiting = Vec::from_iter(pieces.last());
        while let Some(piece) = waiting.pop() {
            if !self.is_recent(conversation, &piece.id.to_le_bytes())
                && !self.pieces.contains_key(&(conversation, piece.id))
            {
                if piece.kind == PieceKind::List {
                    waiting.extend(&pieces[piece.span.clone()]);
                }
                unseen.push(piece);
            }
        }
        unseen
    }

    fn is_recent(&self, conversation: ConversationId, name: &[u8]) -> bool {
        let key = self.cache_key(conversation, name);
        self.tenant.caches.archived.lock().get(&key).is_some()
    }

    /// `name` is a piece's id, or the name of a content that the conversation holds.
    fn cache_key(&self, conversation: ConversationId, name: &[u8]) -> u64 {
        xxh3_64_with_seed(
            name,
            xxh3_64_with_seed(&conversation.0.to_le_bytes(), self.key_seed),
        )
    }

    fn stored(
        &self,
        db: &mut Db,
        conversation: ConversationId,
        pieces: &[&Piece],
    ) -> Result<HashSet<u64>> {
        let ids: Vec<u64> = pieces.iter().map(|piece| piece.id).collect();
        let select = format!("SELECT id FROM {}", self.tenant.listed_pieces());
        Ok(db
            .column(&select, params![self.tenant.name(), conversation, ids])?
            .into_iter()
            .collect())
    }

    /// A leaf as it is stored. Its long strings go into the contents.
    fn pack_leaf(&mut self, conversation: ConversationId, bytes: &[u8]) -> Result<Vec<u8>> {
        let skeleton = Skeleton::extract(&self.forgotten.clean(bytes), |content| {
            let name = self.tenant.name_of(content);
            if !self.is_recent(conversation, &name) {
                self.contents.hold(name, content, conversation);
                self.new_keys.push(self.cache_key(conversation, &name));
            }
            Ok(name)
        });
        Ok(skeleton?.pack())
    }

    /// The conversations that get new pieces.
    pub fn conversations(&self) -> Vec<ConversationId> {
        let mut ids: Vec<_> = self
            .pieces
            .keys()
            .map(|(conversation, _)| *conversation)
            .collect();
        ids.dedup();
        ids
    }

    pub fn inserts(&self) -> [Insert; 3] {
        let tenant = self.tenant.name();
        let mut pieces = Insert::missing("pieces (tenant, conversation, id, kind, data)");
        for ((conversation, id), (kind, data)) in &self.pieces {
            pieces.add(params![tenant, conversation, id, *kind as i64, data]);
        }
        let [contents, holds] = self.contents.inserts(tenant);
        [pieces, contents, holds]
    }

    /// Call it once the transaction has been committed.
    pub fn note_stored(self) {
        self.tenant
            .caches
            .archived
            .lock()
            .extend(self.new_keys.into_iter().map(|key| (key, ())));
    }
}
