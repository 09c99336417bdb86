//! An endless, seeded coding conversation: a user gives tasks and rules, and an agent reads, edits and tests.

mod project;

use std::collections::{HashSet, VecDeque};

use fastrand::Rng;
use serde_json::json;

use self::project::{ScriptProject, pick};
use crate::{ModelAnswer, START, SimClient, Simulator, ToolOutput};

const TASKS: [&str; 5] = [
    "`{function}` in {path} gives the wrong total when the list is empty. Find out why and fix it.",
    "Customers report a timeout that seems to come from `{function}`. Have a look at {path}.",
    "Make `{function}` in {path} return an error when its input is out of range, and cover that with a test.",
    "The nightly job fails since yesterday. I suspect `{function}` in {path}. Can you check?",
    "Please simplify `{function}` in {path} without changing what it does.",
];

const RULES: [&str; 6] = [
    "Never edit anything under vendor/.",
    "Always run the tests before you tell me that something works.",
    "Do not add dependencies without asking me.",
    "Amounts of money must stay integers, in cents.",
    "Never push to main.",
    "Keep public function names as they are: other teams call them.",
];

const THOUGHTS: [&str; 4] = [
    "I should see how the callers use this before I change it.",
    "The last output narrows it down, so the next step is to confirm that in the code.",
    "A small change is enough here, provided that the tests agree.",
    "That does not explain the report yet. I will look at the neighbouring module.",
];

/// One call to the model, and what surrounds it.
#[derive(Clone, Debug)]
pub struct ScriptStep {
    /// When the request is sent, in Unix seconds.
    pub at: u64,
    /// What the user says first, if this step starts a turn.
    pub user: Option<String>,
    pub answer: ModelAnswer,
    /// One for each of the answer's calls.
    pub outputs: Vec<ToolOutput>,
}

impl ScriptStep {
    /// Sets the provider's clock and next answer, and adds the user's words. The request is then ready.
    pub fn begin(&self, provider: &Simulator, conversation: &mut SimClient) {
        provider.set_now(self.at);
        provider.answer_next(self.answer.clone());
        if let Some(text) = &self.user {
            conversation.user(text);
        }
    }

    /// Adds the tools' outputs, once the reply has been received.
    pub fn finish(&self, conversation: &mut SimClient) {
        conversation.results(self.outputs.iter().cloned());
    }

    /// Adds the whole step without any provider, and so without thinking.
    pub fn append_to(&self, conversation: &mut SimClient) {
        if let Some(text) = &self.user {
            conversation.user(text);
        }
        conversation.assistant(self.answer.clone());
        self.finish(conversation);
    }
}

/// An iterator of steps. They average about 4 KB of history each, and a turn has about 14.
#[derive(Clone)]
pub struct WorkScript {
    rng: Rng,
    project: ScriptProject,
    now: u64,
    pauses: bool,
    turns: usize,
    /// The files that it has read, if it keeps that in mind.
    known: Option<HashSet<usize>>,
    planned: VecDeque<ScriptStep>,
}

impl WorkScript {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        WorkScript {
            project: ScriptProject::new(&mut rng),
            rng,
            now: START,
            pauses: true,
            turns: 0,
            known: None,
            planned: VecDeque::new(),
        }
    }

    pub fn starting_at(self, unix_seconds: u64) -> Self {
        WorkScript {
            now: unix_seconds,
            ..self
        }
    }

    /// The user always answers within a minute, so no cache expires.
    pub fn without_pauses(self) -> Self {
        WorkScript {
            pauses: false,
            ..self
        }
    }

    /// The agent reads a file a second time only to edit it, as real ones mostly do.
    pub fn without_idle_rereads(self) -> Self {
        WorkScript {
            known: Some(HashSet::new()),
            ..self
        }
    }

    fn plan_turn(&mut self) {
        self.now += self.pause();
        let file = self.project.any_file(&mut self.rng);
        let path = self.project.path(file);
        let function = self.project.any_function(file, &mut self.rng);
        self.shell(
            "",
            &format!("grep -rn {function} src"),
            self.project.grep(&function).into(),
        );
        for _ in 0..self.rng.usize(2..7) {
            self.explore();
        }
        self.read(&[file]);
        self.edit(file);
        while self.rng.u8(..10) < 4 {
            let log = self.project.test_log(Some(file), &mut self.rng);
            self.shell("Now the tests.", "cargo test", ToolOutput::error(log));
            self.edit(file);
        }
        if self.rng.bool() {
            let (path, content) = self.project.new_test(&function, &mut self.rng);
            let written = format!("Wrote {} bytes to {path}", content.len());
            self.step(
                ModelAnswer::call("write", json!({"path": path, "content": content})),
                vec![written.into()],
            );
        }
        let log = self.project.test_log(None, &mut self.rng);
        self.shell("", "cargo test", log.into());
        self.step(
            ModelAnswer::text(format!(
                "I changed `{function}` in {path}, and the tests pass."
            )),
            Vec::new(),
        );
        self.planned[0].user = Some(self.request(&path, &function));
        self.turns += 1;
    }

    fn pause(&mut self) -> u64 {
        match self.rng.u8(..20) {
            _ if !self.pauses || self.turns == 0 => self.rng.u64(5..40),
            0 => self.rng.u64(8 * 3600..16 * 3600),
            1..=6 => self.rng.u64(400..5400),
            _ => self.rng.u64(20..240),
        }
    }

    fn request(&mut self, path: &str, function: &str) -> String {
        let task = pick(&mut self.rng, &TASKS)
            .replace("{path}", path)
            .replace("{function}", function);
        match RULES.get(self.turns / 3) {
            Some(rule) if self.turns.is_multiple_of(3) => format!("{task} {rule}"),
            _ => task,
        }
    }

    fn explore(&mut self) {
        let files: Vec<usize> = (0..3)
            .map(|_| self.project.any_file(&mut self.rng))
            .collect();
        match self.rng.u8(..20) {
            0 => {
                let log = project::service_log(&mut self.rng);
                self.shell(
                    "The service log may show it.",
                    "tail -n 500 var/service.log",
                    log.into(),
                );
            }
            1..=3 => self.browse(&files),
            4..=9 => {
                let function = self.project.any_function(files[0], &mut self.rng);
                self.shell(
                    "",
                    &format!("grep -rn {function} src"),
                    self.project.grep(&function).into(),
                );
            }
            _ => self.browse(&files[..1]),
        }
    }

    fn browse(&mut self, files: &[usize]) {
        let is_new = |file: &usize| {
            self.known
                .as_ref()
                .is_none_or(|known| !known.contains(file))
        };
        let files: Vec<usize> = files.iter().copied().filter(is_new).collect();
        if !files.is_empty() {
            self.read(&files);
        }
    }

    fn read(&mut self, files: &[usize]) {
        if let Some(known) = &mut self.known {
            known.extend(files);
        }
        let call = |answer: ModelAnswer, &file: &usize| {
            answer.and_call("read", json!({"path": self.project.path(file)}))
        };
        let outputs = files
            .iter()
            .map(|&file| self.project.content(file).into())
            .collect();
        self.step(files.iter().fold(ModelAnswer::default(), call), outputs);
    }

    fn edit(&mut self, file: usize) {
        let (old, new) = self.project.change(file, &mut self.rng);
        let path = self.project.path(file);
        let answer = ModelAnswer::call(
            "edit",
            json!({"path": path, "old_text": old, "new_text": new}),
        );
        self.step(answer, vec![format!("Edited {path}").into()]);
    }

    fn shell(&mut self, remark: &str, command: &str, output: ToolOutput) {
        self.step(
            ModelAnswer::text(remark).and_call("bash", json!({"command": command})),
            vec![output],
        );
    }

    fn step(&mut self, answer: ModelAnswer, outputs: Vec<ToolOutput>) {
        self.now += self.rng.u64(3..20);
        let answer = if self.rng.u8(..3) > 0 {
            answer.thinking(pick(&mut self.rng, &THOUGHTS))
        } else {
            answer
        };
        self.planned.push_back(ScriptStep {
            at: self.now,
            user: None,
            answer,
            outputs,
        });
    }
}

impl Iterator for WorkScript {
    type Item = ScriptStep;

    fn next(&mut self) -> Option<ScriptStep> {
        if self.planned.is_empty() {
            self.plan_turn();
        }
        self.planned.pop_front()
    }
}
