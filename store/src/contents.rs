//! Long texts, each stored once under a keyed hash, and the files that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bytes::Bytes;

use crate::packing::{pack, unpack};
use crate::piece::skeleton::ContentName;
use crate::sql::{Db, Insert};
use crate::{ConversationId, Result, Tenant};

/// Contents that are ready to be stored. They are sorted, so that concurrent writers lock them in one order.
#[derive(Default)]
pub(crate) struct NewContents {
    packed: BTreeMap<ContentName, Vec<u8>>,
    holds: BTreeSet<(ContentName, ConversationId)>,
}

impl NewContents {
    pub fn hold(&mut self, name: ContentName, bytes: &[u8], holder: ConversationId) {
        self.holds.insert((name, holder));
        self.packed.entry(name).or_insert_with(|| pack(bytes));
    }

    pub fn replace(&mut self, name: ContentName, bytes: &[u8]) {
        self.packed.insert(name, pack(bytes));
    }

    pub fn inserts(&self, tenant: &str) -> [Insert; 2] {
        let mut contents = Insert::missing("contents (tenant, name, data)");
        for (name, data) in &self.packed {
            contents.add(params![tenant, name[..], data]);
        }
        let mut holds = Insert::missing("holds (tenant, content, conversation)");
        for (name, holder) in &self.holds {
            holds.add(params![tenant, name[..], holder]);
        }
        [contents, holds]
    }
}

impl Tenant {
    /// 20 hex digits that name these bytes, and that no other tenant can work out.
    pub fn content_name(&self, bytes: &[u8]) -> String {
        blake3::keyed_hash(&self.secret, bytes).to_hex()[..20].to_owned()
    }

    /// What a committed file holds, wherever it was written.
    pub fn file(&self, path: &Path) -> Result<Option<Bytes>> {
        let select = "SELECT c.data FROM files f JOIN contents c ON c.tenant = f.tenant AND c.name = f.content
                      WHERE f.tenant = $1 AND f.path = $2";
        let packed = self.read_urgently(|db| {
            db.value::<Vec<u8>>(select, params![self.name(), *path.to_string_lossy()])
        })?;
        packed
            .map(|packed| unpack(&packed).map(Bytes::from))
            .transpose()
    }

    pub(crate) fn name_of(&self, bytes: &[u8]) -> ContentName {
        let hash = blake3::keyed_hash(&self.secret, bytes);
        std::array::from_fn(|index| hash.as_bytes()[index])
    }

    pub(crate) fn content(&self, db: &mut Db, name: &ContentName) -> Result<Option<Vec<u8>>> {
        let select = "SELECT data FROM contents WHERE tenant = $1 AND name = $2";
        db.value::<Vec<u8>>(select, params![self.name(), name[..]])?
            .map(|packed| unpack(&packed))
            .transpose()
    }
}
