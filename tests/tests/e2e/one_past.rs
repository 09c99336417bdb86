//! One index, one series of step numbers and one export, however often the harness compacts.

use std::fs::read_to_string;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi};
use longhaul_tests::{Agent, Proxy, files_under, lines};

use crate::common::*;
use crate::recall::{RULE, decided, harness_compacts, index_in};

/// One request, with a call and a reply.
pub fn day(agent: &mut Agent, number: usize) {
    agent.user(&format!("Request of day {number}."));
    agent.shell("cat notes", format!("Output of day {number}."));
    agent.ask(ModelAnswer::text(format!(
        "Reply of day {number}, on `topic_{number}`."
    )));
    agent.user("Good.");
    agent.shell("ls", "a.rs");
}

/// The numbers that follow `label` in a text.
fn numbers_after(label: &str, text: &str) -> Vec<usize> {
    let number = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    text.split(label).skip(1).filter_map(number).collect()
}

fn exported(proxy: &Proxy, id: &str) -> String {
    proxy.settle();
    proxy.cli(&["export", id, "--format", "md"]).success()
}

#[test]
fn a_history_file_holds_the_open_problems_of_its_summary() {
    const PROBLEM: &str = "- The linter is still slow.\n";
    let proxy = Proxy::with_config(COMPACTING);
    proxy.provider.set_summariser(|prompt| {
        let summary = ModelAnswer::summary(prompt).text;
        ModelAnswer::text(summary.replace("## Next steps", &format!("{PROBLEM}## Next steps")))
    });
    compact(&mut proxy.agent(SimApi::Anthropic));
    let spilled = files_under(&proxy.data_dir().join("spill"));
    let mut texts = spilled.iter().map(|file| read_to_string(file).unwrap());
    assert!(texts.any(|text| text.starts_with("Steps 0 to") && text.contains(PROBLEM)));
}

#[test]
fn one_index_reaches_the_first_day_and_its_numbers_are_those_of_the_files_and_notes() {
    for api in SimApi::ALL {
        let proxy = Proxy::with_config(COMPACTING);
        let mut agent = decided(&proxy, api);
        for number in 1..4 {
            harness_compacts(&mut agent);
            day(&mut agent, number);
        }
        let shown = compact(&mut agent).prompt.text();
        let index = index_in(&proxy, &shown).unwrap();
        assert!(
            !index.contains("index-") && index.contains(&format!("Topic: {SUMMARY_PROSE}")),
            "{index}"
        );
        for words in [
            RULE,
            "Request of day 1.",
            "reply: Reply of day 2",
            "Names: topic_2",
            "Request of day 3.",
        ] {
            assert_eq!(index.matches(words).count(), 1, "{words} in {index}");
        }
        let files: String = proxy
            .paths_in(&index)
            .iter()
            .map(|path| read_to_string(path).unwrap())
            .collect();
        for (label, text) in [
            ("  step ", &index),
            ("\n[step ", &files),
            ("taken out, steps ", &shown),
        ] {
            let numbers = numbers_after(label, text);
            assert!(
                numbers.len() > 2 && numbers.is_sorted(),
                "{label}: {numbers:?}"
            );
        }
        let line = index
            .lines()
            .find(|line| line.contains("Request of day 3."))
            .unwrap();
        let number = numbers_after("step ", line)[0];
        assert!(
            files.contains(&format!("[step {number}: user]\nRequest of day 3.")),
            "{number}"
        );
        proxy.settle();
        assert!(
            proxy
                .cli(&["memory"])
                .success()
                .contains(&format!("[step {number}, user]\n    Request of day 3."))
        );
    }
}

#[test]
fn the_step_that_only_the_request_for_a_summary_holds_is_not_lost() {
    on_each_api("", |proxy, mut agent| {
        set_header(&mut agent, "x-session-id", "one");
        agent.shell("pwd", "The last result.");
        harness_compacts(&mut agent);
        agent.ask(ModelAnswer::text("The last reply."));
        harness_compacts(&mut agent);
        let shown = agent.view().prompt.text();
        assert!(
            shown.matches("The last reply.").count() == 1 && !shown.contains("Your task is"),
            "{shown}"
        );
        let paths = proxy.paths_in(&index_in(proxy, &shown).unwrap());
        let files: String = paths
            .iter()
            .map(|path| read_to_string(path).unwrap())
            .collect();
        let counts = [
            "result]\nThe last result.",
            "assistant]\nThe last reply.",
            "Your task is",
        ];
        assert_eq!(
            counts.map(|text| files.matches(text).count()),
            [1, 1, 0],
            "{files}"
        );
    });
}

#[test]
fn a_last_reply_that_the_harness_keeps_is_not_recalled_as_well() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    set_header(&mut agent, "x-session-id", "one");
    day(&mut agent, 1);
    agent.ask(ModelAnswer::text("The last reply."));
    let kept = agent.conversation.messages[agent.conversation.messages.len() - 5..].to_vec();
    harness_compacts(&mut agent);
    agent.conversation.messages.extend(kept);
    agent.user("Next.");
    let shown = agent.view().prompt.text();
    assert_eq!(
        ["Request of day 1", "Reply of day 1", "The last reply."]
            .map(|text| shown.matches(text).count()),
        [1; 3]
    );
}

#[test]
fn an_export_has_each_message_once_after_a_mended_overflow() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "qwen3-coder".into();
    agent.expects_refusals = true;
    for part in 0..4 {
        agent.shell("make", lines(&format!("part{part}"), 100_000));
    }
    let overflow = "This model's maximum context length is 20000 tokens. However, your messages resulted in 24000 tokens.";
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Chat, 400, overflow),
    );
    day(&mut agent, 1);
    let whole = exported(&proxy, "last");
    assert_eq!(
        ["Fix the build.", "part2 00100", "Reply of day 1"].map(|text| whole.matches(text).count()),
        [1; 3]
    );
}

#[test]
fn an_export_has_each_message_of_its_branch_once() {
    on_each_api("", |proxy, mut agent| {
        set_header(&mut agent, "x-session-id", "one");
        day(&mut agent, 1);
        let mut rewound = agent.clone();
        rewound.next_turn("REWOUND");
        lint_files(&mut rewound, 0..4);
        agent.next_turn("Once more.");

        // In mid-turn, so that only the request for the summary holds the last result. A turn before that is kept.
        day(&mut agent, 2);
        agent.shell("pwd", "The last result.");
        let count = agent.conversation.messages.len();
        let kept = agent.conversation.messages[count - 4..count - 2].to_vec();
        harness_compacts(&mut agent);
        agent.conversation.messages.extend(kept);
        day(&mut agent, 3);
        agent.view();
        harness_compacts(&mut agent);
        // Resumed under a new id, it is a fork.
        agent.view();
        agent.shell("ls", "b.rs");
        agent.conversation.headers.clear();
        set_header(&mut agent, "x-session-id", "two");
        day(&mut agent, 4);

        let whole = exported(proxy, "last");
        let once = [
            "Fix the build.",
            "Once more.",
            "Output of day 1",
            "Reply of day 2",
            "The last result.",
            "Request of day 3",
            "Reply of day 4",
        ];
        assert_eq!(
            once.map(|text| whole.matches(text).count()),
            [1; 7],
            "{whole}"
        );
        assert_eq!(
            ["REWOUND", "Your task is", "Good.", "\na.rs"].map(|text| whole.matches(text).count()),
            [0, 0, 4, 3]
        );
    });
}

#[test]
fn a_hand_over_reaches_the_first_day_whether_or_not_the_view_did() {
    for config in [COMPACTING, "compact.enabled = false"] {
        on_each_api(config, |proxy, mut agent| {
            set_header(&mut agent, "x-session-id", "one");
            agent.next_turn(RULE);
            for number in 1..4 {
                day(&mut agent, number);
                agent.view();
                harness_compacts(&mut agent);
            }
            day(&mut agent, 4);
            proxy.settle();
            let briefing = named_file(proxy, &proxy.cli(&["release", "last", "--file"]).success());
            let places = [
                &format!("user]\n{RULE}"),
                "assistant]\nReply of day 1",
                "Request of day 3",
                "Output of day 4",
            ];
            assert!(
                places
                    .map(|text| briefing.find(text).expect(text))
                    .is_sorted(),
                "{briefing}"
            );
            let whole = named_file(proxy, &briefing);
            assert_eq!(
                [1, 2, 3, 4].map(|day| whole.matches(&format!("Output of day {day}")).count()),
                [1; 4]
            );
            assert!(numbers_after("\n[step ", &whole).is_sorted());
            let last = |text: &str| {
                numbers_after("\n[step ", text.split("Output of day 4").next().unwrap()).pop()
            };
            assert_eq!(last(&briefing), last(&whole));
        });
    }
}

#[test]
fn a_hand_over_fits_one_argument_of_a_command() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.next_turn(RULE);
    for turn in 0..40 {
        agent.ask(ModelAnswer::text(
            format!("Reply {turn} goes on. ").repeat(200),
        ));
        agent.user(&format!("Request {turn} goes on. ").repeat(200));
    }
    proxy.settle();
    let briefing = named_file(&proxy, &proxy.cli(&["release", "last", "--file"]).success());
    assert!(briefing.len() < 128 << 10 && briefing.contains(RULE) && briefing.contains("Reply 39"));
}

#[test]
fn release_says_when_it_has_finished_and_leaves_no_past_in_the_view() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = decided(&proxy, SimApi::Chat);
    harness_compacts(&mut agent);
    lint_files(&mut agent, 100..104);
    agent.view();
    let says_released = |args: &[&str]| {
        proxy.settle();
        let said = proxy.cli(args).success();
        said.contains("is released") || said.contains("· released")
    };
    assert!(!says_released(&["release", "last"]) && !says_released(&["statusline", "last"]));
    assert_eq!(agent.send().status, 400);
    let kept = agent.conversation.messages[agent.conversation.messages.len() - 2..].to_vec();
    harness_compacts(&mut agent);
    agent.conversation.messages.extend(kept);
    assert!(!agent.shell("ls", "a.rs").prompt.contains(RULE));
    assert!(says_released(&["release", "last"]) && says_released(&["statusline", "last"]));
    compact(&mut agent);
    assert!(!says_released(&["statusline", "last"]));
}
