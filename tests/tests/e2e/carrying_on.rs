//! `longhaul run --from`: a new conversation with an old one's memory.

use std::fs::read_to_string;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SeenCall, SimApi, SimClient, SimRole};
use longhaul_tests::{Agent, Proxy, Setup};

use crate::common::*;
use crate::launch::Waiting;
use crate::one_past::day;
use crate::recall::{DECISION, RULE, decided, harness_compacts, index_in};
use crate::steering::typed;

const NOTE: &str = "Staging is db-7.";

/// A `longhaul run`, whose agents the test plays.
struct Run<'a> {
    proxy: &'a Proxy,
    waiting: Waiting,
}

impl<'a> Run<'a> {
    fn start(proxy: &'a Proxy, options: &[&str]) -> Run<'a> {
        proxy.settle();
        let note = tempfile::tempdir_in(proxy.home())
            .unwrap()
            .keep()
            .join("url");
        let mut command = proxy.command(&[&["run"], options].concat());
        command
            .args([
                "--",
                "sh",
                "-c",
                r#"echo "$ANTHROPIC_BASE_URL" > "$0"; read line"#,
            ])
            .arg(&note);
        command.env("PATH", "/usr/bin:/bin");
        Run {
            proxy,
            waiting: Waiting::for_note(command, &note),
        }
    }

    /// A new session, in which the user has said "Go on."
    fn agent(&self, api: SimApi) -> Agent<'a> {
        let id = self.waiting.anthropic_url.split('/').nth(4).unwrap();
        let mut conversation = SimClient {
            path_prefix: format!("/_run/{id}/pi"),
            ..SimClient::new(api)
        };
        conversation.user("Go on.");
        Agent::new(self.proxy, conversation)
    }

    fn finish(self) -> String {
        self.proxy.settle();
        self.waiting.finish()
    }
}

fn newest_id(proxy: &Proxy) -> String {
    proxy.api("conversations")[0]["id"].as_str().unwrap()[..8].to_owned()
}

/// A conversation that has nothing but these words. Gives its id.
fn having_said(proxy: &Proxy, words: &str) -> String {
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn(words);
    agent.view();
    newest_id(proxy)
}

fn speakers(record: &SeenCall, text: &str) -> Vec<SimRole> {
    record
        .prompt
        .units
        .iter()
        .filter(|unit| unit.content.text().contains(text))
        .map(|unit| unit.role)
        .collect()
}

#[test]
fn the_memory_notes_and_files_go_on_on_another_api_and_stay() {
    for (old_api, api) in SimApi::ALL
        .into_iter()
        .zip(SimApi::ALL.into_iter().cycle().skip(1))
    {
        let proxy = Proxy::with_config(COMPACTING);
        let mut old = decided(&proxy, old_api);
        typed(&proxy, &["note", "last", NOTE]).success();
        typed(&proxy, &["note", "last", "TAKEN BACK"]).success();
        old.shell("ls", "a.rs");
        harness_compacts(&mut old);
        day(&mut old, 1);
        old.ask(ModelAnswer::text("The last reply."));
        typed(&proxy, &["note", "last", "--remove", "2"]).success();
        typed(&proxy, &["note", "last", "A LATE NOTE"]).success();
        let parent = newest_id(&proxy);

        let run = Run::start(&proxy, &["--from", "last"]);
        let mut agent = run.agent(api);
        let first = agent.shell("ls", "src");
        let shown = first.prompt.text();
        let order = [
            RULE,
            DECISION,
            NOTE,
            "Reply of day 1",
            "The last reply.",
            SUMMARY_PROSE,
            "A LATE NOTE",
            "Go on.",
        ];
        assert!(
            order.map(|text| shown.find(text).expect(text)).is_sorted(),
            "{shown}"
        );
        assert_eq!(
            [DECISION, NOTE].map(|text| speakers(&first, text)),
            [[SimRole::Assistant], [SimRole::User]]
        );
        assert!(!shown.contains("TAKEN BACK") && first.prompt.calls().is_empty());
        // On Chat Completions, only a new model's first reply shows whether the old ones need a field for reasoning.
        let first = if api == SimApi::Chat {
            agent.shell("ls", "src")
        } else {
            first
        };
        let said = run.finish();
        let id = newest_id(&proxy);
        assert!(
            said.contains(&format!("conversation {id} carries on from {parent}")),
            "{said}"
        );
        assert!(
            proxy
                .cli(&["ls", "-n", "1"])
                .success()
                .contains(&format!("(from {parent}) Go on."))
        );
        assert!(proxy.cli(&["note", &id]).success().contains(NOTE));
        assert!(
            proxy
                .cli(&["search", "--in", &id, "rounding", "penny"])
                .success()
                .contains(&parent)
        );

        // Resumed without `--from`, after a restart, and with its parent gone.
        proxy.cli(&["forget", &parent]).success();
        proxy.restart();
        let later = Run::start(&proxy, &[]);
        agent.conversation.path_prefix = later.agent(api).conversation.path_prefix;
        assert!(
            agent
                .shell("ls src", "main.rs")
                .prompt
                .extends(&first.prompt)
        );
        let index = index_in(&proxy, &compact(&mut agent).prompt.text()).unwrap();
        let paths = proxy.paths_in(&index);
        assert!(
            paths.iter().all(|path| path.parent() == paths[0].parent()),
            "one grep must reach them all"
        );
        let files: String = paths
            .iter()
            .map(|path| read_to_string(path).unwrap())
            .collect();
        assert!(
            index.contains(RULE) && files.contains("Output of day 1."),
            "{index}"
        );
        assert!(!later.finish().contains("carries on"));
    }
}

#[test]
fn a_question_brings_back_passages_of_the_old_conversation() {
    let fact = "The zebra importer failed because its locale was unset.";
    let proxy = Proxy::start();
    let mut old = proxy.agent(SimApi::Anthropic);
    old.ask(ModelAnswer {
        text: fact.into(),
        ..ModelAnswer::call("bash", serde_json::json!({"command": "make"}))
    });
    old.conversation.results(["ok"]);
    (1..4).for_each(|part| drop(old.next_turn(&format!("Take part {part} through its stages."))));
    old.view();
    let run = Run::start(&proxy, &["--from", "last"]);
    let mut agent = run.agent(SimApi::Responses);
    assert!(
        !agent
            .next_turn("Why did the zebra importer fail?")
            .prompt
            .contains(fact)
    );
    proxy.settle();
    assert!(agent.view().prompt.contains(fact));
}

#[test]
fn only_the_agents_first_conversation_gets_the_past() {
    on_each_api("", |proxy, agent| {
        let api = agent.conversation.api;
        let run = Run::start(proxy, &["--from", &having_said(proxy, RULE)]);
        let saying = |words: &str| {
            let mut agent = run.agent(api);
            agent.conversation.messages.clear();
            agent.user(words);
            agent
        };
        let mut title = saying("Give this a title.");
        title.conversation.tools.clear();
        assert!(!title.view().prompt.contains(RULE));
        proxy
            .provider
            .fail_next(RequestPurpose::Step, Fault::error(api, 401, "No such key."));
        assert_eq!(saying("Are you there?").send().status, 401);
        let mut agent = run.agent(api);
        agent.expects_refusals = true;
        assert!(agent.shell("ls", "a.rs").prompt.contains(RULE));
        let mut other = saying("Another task.");
        other.expects_refusals = true;
        assert!(!other.view().prompt.contains(RULE));
        assert!(agent.view().prompt.contains(RULE));
    });
}

#[test]
fn runs_that_open_with_the_same_words_keep_their_own_pasts() {
    for has_ids in [false, true] {
        let proxy = Proxy::start();
        let [kiwi, mango] = ["Use KIWI.", "Use MANGO."].map(|words| having_said(&proxy, words));
        let options: [&[&str]; 3] = [&["--from", &kiwi], &[], &["--from", &mango]];
        let runs = options.map(|options| Run::start(&proxy, options));
        let mut agents = runs.each_ref().map(|run| run.agent(SimApi::Chat));
        for (number, agent) in agents.iter_mut().enumerate().filter(|_| has_ids) {
            set_header(agent, "x-session-id", &number.to_string());
        }
        for _ in 0..3 {
            for (number, own) in [[true, false], [false, false], [false, true]]
                .into_iter()
                .enumerate()
            {
                let sent = agents[number].shell("ls", format!("{number}.rs"));
                assert_eq!(
                    ["KIWI", "MANGO"].map(|fruit| sent.prompt.contains(fruit)),
                    own,
                    "{number}, {has_ids}"
                );
            }
        }
    }
}

#[test]
fn a_request_that_the_provider_refused_is_carried_and_a_rewound_one_is_not() {
    let proxy = Proxy::start();
    let mut old = proxy.agent(SimApi::Anthropic);
    set_header(&mut old, "x-session-id", "one");
    old.ask(ModelAnswer::text("Which one?"));
    let mut rewound = old.clone();
    rewound.user("REWOUND");
    rewound.shell("ls", "a.rs");
    old.user("The second.");
    proxy.advance(5);
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Anthropic, 429, "You have reached your limit."),
    );
    assert_eq!(old.send().status, 429);
    let run = Run::start(&proxy, &["--from", "last"]);
    let mut agent = run.agent(SimApi::Responses);
    agent.expects_refusals = true;
    let shown = agent.view().prompt.text();
    assert!(
        shown.contains("Which one?") && shown.contains("The second.") && !shown.contains("REWOUND"),
        "{shown}"
    );
}

#[test]
fn the_past_is_cut_to_fit_a_smaller_model() {
    let proxy = Proxy::with_config("models.small.window = 16000");
    let mut old = proxy.agent(SimApi::Anthropic);
    old.next_turn(RULE);
    for turn in 0..30 {
        old.ask(ModelAnswer::text(
            format!("Reply {turn} goes on. ").repeat(200),
        ));
        old.user(&format!("Request {turn} goes on. ").repeat(100));
    }
    let run = Run::start(&proxy, &["--from", "last"]);
    let mut agent = run.agent(SimApi::Chat);
    agent.conversation.model = "small".into();
    let shown = agent.view().prompt.text();
    assert!(
        shown.len() < 30_000 && shown.contains(RULE) && shown.contains("Reply 29"),
        "{}",
        shown.len()
    );
}

#[test]
fn it_says_why_nothing_can_be_carried() {
    let proxy = Proxy::start();
    having_said(&proxy, RULE);
    let failure = |id| {
        let mut command = proxy.command(&["run", "--from", id, "sh", "-c", "echo started"]);
        command.env("PATH", "/usr/bin:/bin");
        let finished = longhaul_tests::Finished::run(command, "");
        assert!(finished.code != Some(0) && finished.stdout.is_empty());
        finished.stderr
    };
    assert!(failure("zzz").contains("no conversation's id starts with"));
    proxy.restart_with(Setup::default().arg("--observe"));
    assert!(failure("last").contains("only observes"));
}

#[test]
fn ls_offers_it_for_a_session_that_is_on_another_machine() {
    let proxy = Setup::default().env("LONGHAUL_MACHINE", "desk").start();
    let mut agent = proxy.agent(SimApi::Responses);
    set_header(&mut agent, "user-agent", CODEX);
    agent.view();
    let offer = format!(
        "longhaul run --from {} codex  # its session is on desk",
        newest_id(&proxy)
    );
    assert!(
        proxy
            .cli(&["ls"])
            .success()
            .contains("longhaul run codex resume")
    );
    proxy.restart_with(Setup::default().env("LONGHAUL_MACHINE", "laptop"));
    assert!(proxy.cli(&["ls"]).success().contains(&offer));
}
