//! The planner between a simulated harness and a simulated provider, with no socket and no disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_providers::catalogue::Model;
use longhaul_providers::{DROP_BLOCK_BETA, Endpoint, NoMemo, Prompt, Usage, hash};
use longhaul_sim::{Conversation, Record, Request, Simulator};
use longhaul_strategies::summary::{Section, Sections, Summary};
use longhaul_strategies::{Cut, Files, Harness, History, Layout, Orders, Situation, State, View, plan, settle, upkeep};

#[derive(Default)]
pub struct Folder(pub BTreeMap<PathBuf, Vec<u8>>);

impl Files for Folder {
    fn root(&self) -> &Path {
        Path::new("/spill")
    }

    fn name(&self, content: &[u8]) -> String {
        format!("{:016x}", hash(content))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.0.get(path).cloned()
    }
}

/// What the proxy stores with a step. A rewind goes back to an earlier one.
#[derive(Clone, Default)]
pub struct Stored {
    pub view: View,
    state: Option<State>,
}

#[derive(Default)]
pub struct Rig {
    pub provider: Simulator,
    pub policy: Policy,
    pub orders: Orders,
    pub folder: Folder,
    pub stored: Stored,
    summary: Option<Summary>,
}

pub struct Call {
    pub sent: Request,
    /// What the provider made of the view.
    pub seen: Arc<Record>,
    pub cut: Option<Cut>,
}

impl Rig {
    /// One request, and then the summary that the planner asks for, unless it `fails`.
    pub fn call(&mut self, conversation: &Conversation, summary_fails: bool) -> Call {
        let sent = conversation.request();
        let endpoint = Endpoint::of(sent.path.split('?').next().unwrap()).unwrap();
        let prompt = Prompt::read(&endpoint, sent.body.clone(), &NoMemo).unwrap();
        let (history, now) = (History::new(&prompt), self.provider.now() as f64);
        let (model, route) = (Model::find(&prompt.model, prompt.api, now), State::route("", prompt.api, &prompt.model));
        let situation = Situation {
            now,
            route: &route,
            model: &model,
            policy: &self.policy,
            harness: Harness::Unknown,
            first_party: true,
            may_call: true,
            hit_rate: 1.0,
            orders: &self.orders,
            summary: self.summary.as_ref(),
            files: &self.folder,
            new_folder: "conversation",
        };
        let plan = plan(&situation, &history, &self.stored.view, self.stored.state.as_ref());
        let view = plan.view.clone().unwrap_or_else(|| self.stored.view.clone());
        let body = Layout::new(&history, &view, &route).rewrite(&plan.extras).apply(&prompt);
        let mut forwarded = Request { body, ..sent.clone() };
        if plan.extras.drop_block {
            forwarded = forwarded.with_header("anthropic-beta", DROP_BLOCK_BETA);
        }
        self.provider.call(&forwarded);
        let seen = self.provider.take_records().remove(0);

        let (read, written) = (seen.usage.cache_read, seen.usage.written());
        let input = seen.usage.prompt() - read - written;
        let usage = Usage { input, cache_read: Some(read), cache_write: written, ..Usage::default() };
        let state = settle(&situation, &history, &view, &plan, usage, usage.prompt(), 0).state;
        if upkeep::after_reply(&situation, &history, &view, &state, false).is_some() && !summary_fails {
            let sections = Sections([(Section::Progress, vec!["Work went on.".to_owned()])].into());
            self.summary = Summary::of(&history, sections, None);
        }
        self.folder.0.extend(plan.files.into_iter().map(|file| (file.path, file.content)));
        self.stored = Stored { view, state: Some(state) };
        Call { sent, seen, cut: plan.cut }
    }

    /// Only what was stored survives.
    pub fn restart(&mut self) {
        let stored = serde_json::to_string(&(&self.stored.view, &self.stored.state, &self.summary)).unwrap();
        (self.stored.view, self.stored.state, self.summary) = serde_json::from_str(&stored).unwrap();
    }
}
