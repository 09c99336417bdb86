//! What belongs to one project, one branch or one conversation stays with it.

use std::path::PathBuf;
use std::process::Command;

use longhaul_sim::{ClientMessage, ModelAnswer, SeenCall, SimApi};
use longhaul_tests::{Agent, Finished, Proxy, Setup, lines};
use serde_json::{Value, json};

use crate::common::*;
use crate::launch::Machine;
use crate::steering::typed;

const NOTE: &str = "Staging is db-7.";
const LATER: &str = "Staging has moved to db-9.";
const ASK: &str = "Your task is to create a detailed summary of the conversation so far.";
const CONTINUED: &str = "This session is being continued from a previous conversation.";

fn working_in<'a>(proxy: &'a Proxy, api: SimApi, folder: &str, session: Option<&str>) -> Agent<'a> {
    let mut agent = proxy.agent(api);
    agent.conversation.system = format!("You write code.\nWorking directory: {folder}\n");
    session
        .into_iter()
        .for_each(|session| set_header(&mut agent, "x-session-id", session));
    agent
}

/// Asks for the summary, and leaves a history that holds only that.
pub fn harness_compacts(agent: &mut Agent, summary: &str) {
    agent.user(ASK);
    agent.ask(ModelAnswer::text(summary));
    agent.conversation.messages.clear();
    agent.user(&format!("{CONTINUED} {summary}"));
}

/// Sends these words of the user's, and has them answered.
fn tell(agent: &mut Agent, words: &str) {
    agent.next_turn(words);
    agent.shell("ls", "a.rs");
    agent.view();
}

fn order_in<'a>(record: &SeenCall, texts: &[&'a str]) -> Vec<&'a str> {
    let shown = record.prompt.text();
    let mut found = Vec::from_iter(
        texts
            .iter()
            .flat_map(|text| shown.match_indices(text).map(|(at, _)| (at, *text))),
    );
    found.sort_unstable();
    found.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn two_terminals_that_compact_at_once_get_a_past_each_or_none() {
    let told = [
        "The fruit that was chosen is the green one.",
        "A yellow fruit was picked by the user.",
    ];
    for (summaries, is_told) in [
        (told, true),
        (["Some work was done.", "Some work was done."], false),
    ] {
        on_each_api("", |proxy, agent| {
            let mut one = working_in(proxy, agent.conversation.api, "/shop", Some("s"));
            tell(&mut one, "Use fruit.");
            let mut other = one.clone();
            tell(&mut one, "Use KIWI.");
            tell(&mut other, "Use MANGO.");
            harness_compacts(&mut one, summaries[0]);
            harness_compacts(&mut other, summaries[1]);
            for (agent, own) in [(one, "KIWI"), (other, "MANGO")] {
                assert_eq!(
                    order_in(&agent.view(), &["KIWI", "MANGO"]),
                    Vec::from_iter(is_told.then_some(own))
                );
            }
        });
    }
}

#[test]
fn sessions_with_the_same_summary_keep_their_own_pasts() {
    on_each_api("", |proxy, agent| {
        let mut agents = ["KIWI", "MANGO"].map(|fruit| {
            let mut agent = working_in(proxy, agent.conversation.api, "/shop", Some(fruit));
            tell(&mut agent, &format!("Use {fruit}."));
            harness_compacts(&mut agent, "Some work was done.");
            (agent, fruit)
        });
        for _ in 0..3 {
            for (agent, own) in &mut agents {
                assert_eq!(
                    order_in(&agent.shell("ls", *own), &["Use KIWI", "Use MANGO"]),
                    [format!("Use {own}")]
                );
            }
        }
    });
}

#[test]
fn a_note_keeps_its_place_through_compactions_a_new_session_and_a_reworded_message_until_it_is_withdrawn()
 {
    on_each_api("", |proxy, agent| {
        let mut agent = working_in(proxy, agent.conversation.api, "/shop", Some("one"));
        tell(&mut agent, "Staging is db-1.");
        agent.next_turn("Go on.");
        typed(proxy, &["note", "last", NOTE]).success();
        tell(&mut agent, LATER);
        for round in 0..2 {
            harness_compacts(
                &mut agent,
                &format!("The build is being fixed, in round {round}."),
            );
            agent.conversation.headers = vec![("x-session-id".into(), format!("resumed-{round}"))];
            for words in ["Do this.", "No, do that."] {
                agent.conversation.messages.truncate(1);
                agent.user(words);
                assert_eq!(
                    order_in(&agent.shell("ls", "a.rs"), &["db-1", NOTE, LATER]),
                    ["db-1", NOTE, LATER]
                );
            }
        }
        typed(proxy, &["note", "last", "--remove", "1"]).success();
        assert_eq!(order_in(&agent.view(), &[NOTE, LATER]), [LATER]);
    });
}

#[test]
fn where_nothing_is_recalled_a_note_comes_before_the_summary_and_the_kept_turns() {
    on_each_api("compact.enabled = false", |proxy, mut agent| {
        agent.next_turn("Go on.");
        typed(proxy, &["note", "last", NOTE]).success();
        agent.next_turn("And on.");
        let kept_from = agent.conversation.messages.len() + 1;
        agent.next_turn(LATER);
        agent.next_turn("Thanks.");
        let summary = "The conversation history before this point was compacted into this: work.";
        let messages = &mut agent.conversation.messages;
        messages.splice(
            ..kept_from,
            [ClientMessage::User {
                text: summary.into(),
                images: Vec::new(),
            }],
        );
        for message in messages {
            if let ClientMessage::Assistant(turn) = message {
                turn.origin = None;
            }
        }
        assert_eq!(
            order_in(&agent.view(), &[NOTE, summary, LATER]),
            [NOTE, summary, LATER]
        );
    });
}

#[test]
fn a_summary_that_was_asked_for_before_a_clear_brings_nothing_back() {
    let proxy = Proxy::start();
    let mut agent = working_in(&proxy, SimApi::Chat, "/shop", Some("s"));
    tell(&mut agent, "Drop the table ORDERS.");
    harness_compacts(&mut agent, "The table was about to be dropped.");
    for opening in ["Write the release notes.", CONTINUED] {
        agent.conversation.messages.clear();
        agent.user(opening);
        assert!(
            !agent.shell("ls", "a.rs").prompt.contains("ORDERS"),
            "{opening}"
        );
    }
}

#[test]
fn a_summary_of_a_branch_that_was_left_brings_nothing_back() {
    let proxy = Proxy::start();
    let mut agent = working_in(&proxy, SimApi::Responses, "/shop", Some("s"));
    tell(&mut agent, "Drop the table ORDERS.");
    let summary = "The user asked for something, and the agent looked at the files in the folder before it began.";
    harness_compacts(&mut agent, summary);
    agent.conversation.messages.clear();
    agent.user(&format!(
        "The following is a summary of a branch that this conversation came back from: {summary}"
    ));
    assert!(!agent.view().prompt.contains("ORDERS"));
}

#[test]
fn only_a_sessions_own_id_takes_its_notes_to_another_folder() {
    on_each_api("", |proxy, agent| {
        let mut agent = working_in(proxy, agent.conversation.api, "/shop", Some("one"));
        tell(&mut agent, "Go on.");
        typed(proxy, &["note", "last", NOTE]).success();
        agent.conversation.system = "You write code.\nWorking directory: /shop-app\n".into();
        agent.expects_refusals = true;
        let mut copy = agent.clone();
        copy.conversation.headers.clear();
        assert!(!copy.view().prompt.contains(NOTE));
        let mut moved = agent;
        moved.conversation.system = "You write code.\nWorking directory: /moved\n".into();
        assert!(
            moved.shell("ls", "a.rs").prompt.contains(NOTE) && moved.view().prompt.contains(NOTE)
        );
    });
}

#[test]
fn a_note_goes_to_a_retry_of_the_opening_and_not_to_the_same_words_on_another_day() {
    on_each_api("", |proxy, agent| {
        agent.view();
        typed(proxy, &["note", "last", NOTE]).success();
        assert!(agent.view().prompt.contains(NOTE));
        proxy.advance(86_400);
        assert!(!agent.view().prompt.contains(NOTE));
    });
}

#[test]
fn search_marks_what_was_rewound_and_not_what_was_compacted_or_said_again() {
    on_each_api("", |proxy, agent| {
        let mut agent = working_in(proxy, agent.conversation.api, "/shop", Some("s"));
        tell(&mut agent, "Peel the kiwi.");
        let mut left = agent.clone();
        tell(&mut left, "Drop the mango.");
        tell(&mut left, "Wash the pear.");
        tell(&mut agent, "Wash the pear.");
        harness_compacts(&mut agent, "Some work was done.");
        tell(&mut agent, "Slice the plum.");
        proxy.settle();
        let best = |word| {
            let findings: Value =
                serde_json::from_str(&proxy.cli(&["search", "--json", word]).success()).unwrap();
            findings[0]["matches"][0].clone()
        };
        let marks = ["kiwi", "mango", "pear", "plum"].map(|word| best(word)["rewound"].clone());
        assert_eq!(marks, [false, true, false, false].map(|mark| json!(mark)));
        let listed = proxy.cli(&["search", "mango"]).success();
        assert!(
            listed.contains("(rewound: no longer part of the conversation)\n    Drop the mango."),
            "{listed}"
        );
        let shown = proxy
            .cli(&["show", crate::search::first_id(&listed), "-C", "1"])
            .success();
        assert_eq!(shown.matches("(rewound").count(), 1, "{shown}");
    });
}

#[test]
fn a_note_is_refused_while_the_proxy_observes_whatever_the_commands_own_settings() {
    let proxy = Setup::config("").arg("--observe").start();
    let mut agent = proxy.agent(SimApi::Chat);
    tell(&mut agent, "Go on.");
    proxy.settle();
    let mut command = proxy.command(&["note", "last", NOTE]);
    command.env("LONGHAUL_OBSERVE", "false");
    assert!(
        crate::steering::on_a_terminal(command)
            .stderr
            .contains("only observes")
    );
    assert!(
        proxy
            .cli(&["note", "last"])
            .success()
            .ends_with("has no notes.\n")
    );
}

#[test]
fn in_a_holdout_a_note_is_either_shown_or_refused() {
    let proxy = Proxy::with_config("holdout.share = 0.5");
    let mut outcomes = [false; 2];
    for job in 0.. {
        let mut agent = working_in(&proxy, SimApi::Chat, &format!("/job{job}"), None);
        agent.next_turn("Go on.");
        let said = typed(&proxy, &["note", "last", NOTE]);
        let is_refused = said.stderr.contains("is in the holdout");
        assert_eq!(
            (said.code == Some(0), agent.view().prompt.contains(NOTE)),
            (!is_refused, !is_refused)
        );
        outcomes[usize::from(is_refused)] = true;
        assert!(job < 60, "one arm got no conversation");
        if outcomes == [true; 2] {
            break;
        }
    }
}

#[test]
fn a_folder_whose_name_starts_like_the_spill_folders_is_not_taken_for_it() {
    on_each_api(SPILLING, |proxy, mut agent| {
        let spill = proxy.data_dir().join("spill").display().to_string();
        let log = lines("row", 30_000);
        for (path, is_ours) in [
            (format!("{spill}-app/a"), false),
            (format!("/old{spill}/a"), false),
            (spill, true),
        ] {
            agent.shell(&format!("grep -r row {path}"), log.as_str());
            assert_eq!(
                agent.view().prompt.results().last() == Some(&log.as_str()),
                is_ours,
                "{path}"
            );
        }
    });
}

#[test]
fn an_agent_may_read_its_own_projects_spill_files_also_where_an_earlier_release_put_them() {
    let proxy = Proxy::with_config(SPILLING);
    let [shop, app] = ["shop", "shop-app"].map(|name| {
        let folder = proxy.home().join(name);
        std::fs::create_dir(&folder).unwrap();
        let folder = folder.canonicalize().unwrap();
        let mut agent = working_in(&proxy, SimApi::Chat, folder.to_str().unwrap(), None);
        agent.shell("make", lines(name, 30_000));
        (
            folder,
            proxy.paths_in(agent.view().prompt.results()[0]).remove(0),
        )
    });
    proxy.settle();
    let may_read = |folder: &PathBuf, file: &PathBuf| {
        let mut command = proxy.command(&["spill-folders"]);
        command.current_dir(folder);
        let readable: Vec<PathBuf> =
            serde_json::from_str(&Finished::run(command, "").success()).unwrap();
        readable.iter().any(|readable| file.starts_with(readable))
    };
    assert!(may_read(&shop.0, &shop.1) && may_read(&app.0, &app.1));
    assert!(!may_read(&shop.0, &app.1) && !may_read(&app.0, &shop.1));

    let spill = proxy.data_dir().join("spill");
    let folder = shop
        .1
        .parent()
        .unwrap()
        .strip_prefix(&spill)
        .unwrap()
        .to_str()
        .unwrap();
    let store = rusqlite::Connection::open(proxy.data_dir().join("longhaul.db")).unwrap();
    store
        .execute(
            "UPDATE revisions SET edits = replace(edits, ?1, '0123456789')",
            [folder],
        )
        .unwrap();
    let old = spill.join("0123456789/output.txt");
    assert!(may_read(&shop.0, &old) && !may_read(&app.0, &old));
}

#[test]
fn the_permanent_set_up_gives_claude_the_rule_of_the_folder_that_it_starts_in() {
    let machine = Machine::new();
    machine.install("claude", r#"cat "$2""#);
    machine.write("setup.sh", &machine.cli(&["env", "claude"]).success());
    let [shop, bank] = ["shop", "bank"].map(|name| {
        machine.write(&format!("{name}/README"), "");
        let mut run = machine.command(&["run", "claude"]);
        let mut shell = Command::new("sh");
        shell.args(["-c", ". ../setup.sh; claude"]).env_clear();
        shell.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run.current_dir(machine.home.path().join(name));
        shell.current_dir(machine.home.path().join(name));
        let [by_run, by_shell] = [run, shell].map(|command| {
            serde_json::from_str::<Value>(&Finished::run(command, "").success()).unwrap()["permissions"]["allow"].take()
        });
        assert_eq!(by_run, by_shell);
        by_run
    });
    assert_ne!(shop, bank);
}
