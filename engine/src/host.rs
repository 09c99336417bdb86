//! What the engine asks of the program around it.

use std::io;
use std::path::Path;

use longhaul_providers::catalogue::Model;
use longhaul_providers::{Api, Seconds, Usd};
use longhaul_store::{Call, ConversationId, StoreError, Tenant, Verdict, ViewId};
use longhaul_strategies::harm::Harm;
use longhaul_strategies::{SpillFile, View};
use serde::Serialize;

pub trait Host: Send + Sync {
    /// Runs work that waits for the store, such as on a thread that may block. The engine waits nowhere else.
    fn wait_for(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Asked before each use of the store, which may fail and come back.
    fn tenant(&self, name: &str) -> Result<Tenant, StoreError>;

    /// Goes up when the store is replaced. What was kept in an earlier one may be gone.
    fn store_epoch(&self) -> u64 {
        0
    }

    /// Replicas on other machines use the store too.
    fn is_store_shared(&self) -> bool {
        false
    }

    /// The absolute path of the spill folder.
    fn spill_root(&self) -> &Path;

    fn write_files(&self, files: &[SpillFile]) -> io::Result<()>;

    /// Writes again, with what `restore` gives, the files that a view names and the folder has lost.
    fn mend_files(
        &self,
        _id: ViewId,
        _view: &View,
        _restore: &dyn Fn(&Path) -> Option<SpillFile>,
    ) -> io::Result<()> {
        Ok(())
    }

    /// As the catalogue and the user's settings describe it.
    fn model(&self, name: &str, api: Api, at: Seconds) -> Model;

    /// The calendar day that daily budgets go by.
    fn day(&self, at: Seconds) -> Day {
        Day {
            start: at - at % 86_400.0,
            name: "today".to_owned(),
        }
    }

    /// The harness that `longhaul run` started under this id has exited.
    fn has_run_ended(&self, _run: &str) -> bool {
        false
    }

    /// It must not block, nor call the engine.
    fn notify(&self, _event: Event) {}
}

impl dyn Host {
    pub(crate) fn waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut work = Some(work);
        let mut outcome = None;
        self.wait_for(&mut || outcome = work.take().map(|work| work()));
        outcome.expect("a host runs the work once")
    }
}

pub struct Day {
    pub start: Seconds,
    pub name: String,
}

pub enum Event<'a> {
    /// Something waits for [`crate::Engine::write`], among it this many bytes of request bodies.
    Backlog(usize),
    /// [`crate::Engine::poll_upkeep`] has work now.
    UpkeepDue,
    /// A ledger row is complete.
    Recorded(&'a Call),
    /// Something has left this conversation's view, and the store has it. Its search index is due for an update.
    Shortened {
        tenant: &'a str,
        conversation: ConversationId,
    },
    /// What one step adds to the harm meter.
    Metered(Harm),
    SummaryJudged(Verdict),
    /// A budget is nearly or wholly spent.
    Alert(Alert),
}

/// The body of a webhook call. Chat services show `text`.
#[derive(Serialize)]
pub struct Alert {
    pub text: String,
    pub kind: &'static str,
    pub setting: &'static str,
    pub tenant: String,
    pub conversation: Option<ConversationId>,
    pub spent_usd: Usd,
    pub limit_usd: Usd,
    /// The run whose call raised it, and whose network the webhook is called through.
    #[serde(skip)]
    pub run: Option<String>,
}
