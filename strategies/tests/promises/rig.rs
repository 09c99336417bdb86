//! The planner between a simulated harness and a simulated provider, with no socket and no disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_providers::catalogue::{Catalogue, Model};
use longhaul_providers::{DROP_BLOCK_BETA, Endpoint, NoMemo, Prompt, Seller, Usage, hash};
use longhaul_sim::{Answer, Conversation, Record, Request, Simulator};
use longhaul_strategies::summary::{Summary, SummarySection, SummarySections};
use longhaul_strategies::{
    Cut, Habits, History, Layout, Orders, PlanContext, PlanRequest, PlanWarning, Reason, SpillFiles, State, View, plan,
    settle, upkeep,
};

/// Lines that differ from those of any other number.
pub fn filler(number: usize, bytes: usize) -> String {
    (0..bytes / 30).map(|line| format!("part {number:05} has its line {line:05}\n")).collect()
}

#[derive(Default)]
pub struct Folder(pub BTreeMap<PathBuf, Vec<u8>>);

impl SpillFiles for Folder {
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
    pub change_model: Option<fn(&mut Model)>,
    pub is_subscription: bool,
    pub summaries_fail: bool,
    pub summary: Option<Summary>,
    /// The last request, and whether its reply ended the turn.
    pub last: Option<(Prompt, bool)>,
}

pub struct Call {
    pub sent: Request,
    /// What the provider made of the view.
    pub seen: Arc<Record>,
    pub cut: Option<Cut>,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<PlanWarning>,
}

impl Rig {
    /// A few seconds later, sends the history and adds the model's answer.
    pub fn ask(&mut self, harness: &mut Conversation, answer: Answer) -> Call {
        self.provider.set_now(self.provider.now() + 5);
        let ends_turn = answer.calls.is_empty();
        self.provider.answer_next(answer);
        let call = self.send(harness.request(), ends_turn, self.summaries_fail);
        assert_eq!(call.seen.refusal, None);
        harness.receive(&call.seen.reply.body()).unwrap();
        call
    }

    /// Lets time pass, and writes the summary that the planner asks for before the cache expires.
    pub fn wait(&mut self, seconds: u64) {
        let then = self.provider.now() + seconds;
        let state = self.stored.state.clone().unwrap_or_default();
        if let Some((prompt, ends_turn)) = self.last.clone()
            && let Some(due) = upkeep::due(&state).filter(|due| *due < then as f64)
        {
            let (history, (model, route)) = (History::new(&prompt), self.model(&prompt));
            let context = PlanContext { now: due, ..self.context(&model, &route) };
            let task = upkeep::before_expiry(&context, &history, &self.stored.view, &state, None, ends_turn);
            if task.is_some() && !self.summaries_fail {
                self.summary = summary_of(&history);
            }
        }
        self.provider.set_now(then);
    }

    fn model(&self, prompt: &Prompt) -> (Model, String) {
        let mut model = Catalogue::default().find(&prompt.model, prompt.api, self.provider.now() as f64);
        self.change_model.into_iter().for_each(|change| change(&mut model));
        (model, State::route("", prompt.api, &prompt.model))
    }

    fn context<'a>(&'a self, model: &'a Model, route: &'a str) -> PlanContext<'a> {
        PlanContext {
            now: self.provider.now() as f64,
            route,
            model,
            policy: &self.policy,
            harness: &Habits::UNKNOWN,
            first_party: true,
            may_call: !self.is_subscription,
            seller: Seller::default(),
            hit_rate: 1.0,
            orders: &self.orders,
            summary: self.summary.as_ref(),
            files: &self.folder,
            new_folder: "conversation",
        }
    }

    /// One request, and then the summary that the planner asks for, unless that fails.
    pub fn send(&mut self, sent: Request, ends_turn: bool, summary_fails: bool) -> Call {
        let endpoint = Endpoint::of(sent.path.split('?').next().unwrap()).unwrap();
        let prompt = Prompt::read(&endpoint, sent.body.clone(), &NoMemo).unwrap();
        let (history, (model, route)) = (History::new(&prompt), self.model(&prompt));
        let context = self.context(&model, &route);
        let plan = plan(&PlanRequest {
            context: &context,
            history: &history,
            view: &self.stored.view,
            state: self.stored.state.as_ref(),
            steering: &Default::default(),
        });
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
        let state = settle(&context, &history, &view, &plan, usage, usage.prompt(), 0).state;
        let may_want = upkeep::may_summarise_now(&context, &history, &state, ends_turn);
        if may_want && upkeep::after_reply(&context, &history, &view, &state, ends_turn).is_some() && !summary_fails {
            self.summary = summary_of(&history);
        }
        self.folder.0.extend(plan.files.into_iter().map(|file| (file.path, file.content)));
        self.stored = Stored { view, state: Some(state) };
        self.last = Some((prompt, ends_turn));
        Call { sent, seen, cut: plan.cut, reasons: plan.reasons, warnings: plan.warnings }
    }

    /// Only what was stored survives.
    pub fn restart(&mut self) {
        let stored = serde_json::to_string(&(&self.stored.view, &self.stored.state, &self.summary)).unwrap();
        (self.stored.view, self.stored.state, self.summary) = serde_json::from_str(&stored).unwrap();
    }
}

fn summary_of(history: &History) -> Option<Summary> {
    let lines = [
        (SummarySection::Progress, "- Work went on."),
        (SummarySection::OpenProblems, "- The tax is untested."),
        (SummarySection::NextSteps, "- Go on."),
    ];
    Summary::of(history, SummarySections(lines.map(|(section, line)| (section, vec![line.to_owned()])).into()), None)
}
