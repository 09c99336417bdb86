//! The thread that adds to the search index what has just left a view, so that it can come back at a human turn.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use longhaul_engine::catch_panic;
use longhaul_store::ConversationId;

use crate::storage::handle::StoreHandle;

#[derive(Clone)]
pub struct Indexer(Sender<Task>);

enum Task {
    Index(String, ConversationId),
    /// Dropping it ends its wait.
    Flush(Sender<()>),
}

impl Indexer {
    pub fn start(storage: Arc<StoreHandle>) -> std::io::Result<Indexer> {
        let (sender, tasks) = mpsc::channel();
        let work = move |task| match task {
            Task::Index(tenant, id) => {
                // What a failure leaves is indexed at the next cut, or with the next sweep.
                let index = || storage.tenant(&tenant)?.update_index_of(id);
                if let Some(Err(error)) = catch_panic("indexing", index) {
                    tracing::debug!("indexing {id}: {error}");
                }
            }
            Task::Flush(done) => drop(done),
        };
        std::thread::Builder::new()
            .name("indexer".into())
            .spawn(move || tasks.into_iter().for_each(work))?;
        Ok(Indexer(sender))
    }

    pub fn add(&self, tenant: &str, conversation: ConversationId) {
        let _ = self.0.send(Task::Index(tenant.to_owned(), conversation));
    }

    /// Blocks until all that was added before has been tried.
    pub fn flush(&self) {
        let (done, finished) = mpsc::channel();
        let _ = self.0.send(Task::Flush(done));
        let _ = finished.recv();
    }
}
