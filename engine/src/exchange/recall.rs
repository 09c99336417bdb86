//! After the harness's own compaction, the dialogue that it dropped comes back from the archive.

use longhaul_providers::Endpoint;
use longhaul_strategies::{File, History, View, recall};

use super::Exchange;
use crate::circumstances::Circumstances;

impl Exchange {
    /// `view` with what was said up to the step `before`, and the files that it names. `None` if that is not archived.
    pub(super) fn recalled(
        &self,
        before: u64,
        circumstances: &Circumstances,
        history: &History,
        view: &View,
    ) -> Option<(View, Vec<File>)> {
        let (records, prompt) = (&self.cx.records, &self.request.prompt);
        let last = records.deepest(&[before]).ok()??;
        let last_prompt =
            records.last_prompt(&Endpoint::generate(prompt.api, &prompt.model), &last.step.state.planner).ok()??;
        let last_view = records.view(last.step.view).ok()?;
        let before = (&History::new(&last_prompt), &*last_view, &last.step.state.planner);
        Some(recall(&circumstances.situation(&self.request, history), before, history, view))
    }
}
