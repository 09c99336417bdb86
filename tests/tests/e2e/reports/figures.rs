//! Figures that the API states, so that no page has to guess them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SimApi, SimClient, Simulator};
use longhaul_tests::{Agent, Finished, Proxy, Setup, eventually, lines};
use serde_json::{Value, json};

use super::{TIGHT, assert_close, assert_has, cli, list, number, work, work_steps};
use crate::common::{
    CLAUDE_CODE, COMPACTING, compact, is_on_disk, lint_files, on_each_api, set_header,
};
use crate::recall::{RULE, decided, harness_compacts};
use crate::steering::typed;

fn fields<'a>(rows: &'a Value, name: &str) -> Vec<&'a Value> {
    list(rows).iter().map(|row| &row[name]).collect()
}

#[test]
fn a_checkpoint_has_its_own_verdict_and_the_prompt_before_and_after() {
    let proxy = Proxy::with_config("[models.'*']\nwindow = 60000");
    proxy.provider.configure(|profile| profile.window = 60_000);
    let mut agent = proxy.agent(SimApi::Anthropic);
    // Arguments are never pruned, so only a checkpoint makes room.
    let write = |agent: &mut Agent, number: usize| {
        let content = longhaul_tests::lines(&format!("part{number}"), 9000);
        agent.tool(
            "write",
            json!({"path": format!("part{number}.txt"), "content": content}),
            "Written.",
        )
    };
    let checkpoints = || proxy.api("conversations/last/checkpoints");
    write(&mut agent, 0);
    let mut numbers = 1..80;
    let mut write_until = |count: usize| {
        let mut prompts = Vec::new();
        while list(&checkpoints()).len() < count {
            prompts.push(
                write(&mut agent, numbers.next().expect("the view is compacted"))
                    .usage
                    .prompt(),
            );
        }
        prompts
    };
    let prompts = write_until(1);
    let first = &checkpoints()[0];
    assert!(
        ["accepted", "mended"].contains(&first["verdict"].as_str().unwrap()),
        "{first}"
    );
    assert_eq!(
        [&first["tokens_before"], &first["tokens_after"]],
        prompts[prompts.len() - 2..]
    );

    let is_away = Arc::new(AtomicBool::new(true));
    let flag = is_away.clone();
    let fault = Fault::error(SimApi::Anthropic, 529, "Overloaded");
    proxy.provider.fail_when(move |call| {
        (call.purpose == RequestPurpose::Summary && flag.load(SeqCst)).then(|| fault.clone())
    });
    write_until(2);
    is_away.store(false, SeqCst);
    proxy.advance(3600);
    write_until(3);
    let all = checkpoints();
    assert_eq!(
        fields(&all, "verdict"),
        [&first["verdict"], &Value::Null, &first["verdict"]]
    );
    for compacted in list(&all) {
        let call = proxy.api(&format!("calls/{}", compacted["call"].as_str().unwrap()));
        assert_eq!(
            [&call["summary"]["verdict"], &call["number"]],
            [&compacted["verdict"], &compacted["number"]]
        );
    }
}

#[test]
fn spend_and_subscription_use_in_one_conversation_stay_apart() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent
        .conversation
        .headers
        .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
    work_steps(&mut agent, 3, 9000);
    let equivalent = proxy.provider.total_usd();
    agent.conversation.headers.pop();
    let spent = work(&mut agent, "keyed", 100).usd;
    for row in [
        &proxy.api("conversations")[0],
        &proxy.api("conversations/last"),
    ] {
        assert_eq!(
            [&row["spend"]["calls"], &row["equivalent"]["calls"]],
            [1, 3]
        );
        assert_close(number(&row["spend"]["usd"]), spent);
        assert_close(number(&row["equivalent"]["usd"]), equivalent);
    }
    for command in [&["ls"][..], &["statusline", "last"]] {
        let printed = cli(&proxy, command);
        let amounts = printed.split('$').skip(1).map(|rest| {
            rest.split([',', ' '])
                .next()
                .unwrap()
                .trim()
                .parse()
                .unwrap()
        });
        let [first, second, ..] = amounts.collect::<Vec<f64>>()[..] else {
            panic!("{printed}")
        };
        assert!(
            (first - spent).abs() < 0.006 && (second - equivalent).abs() < 0.006,
            "{printed}"
        );
        assert_has(&printed, &[", and $", " API-equivalent"]);
    }
}

#[test]
fn a_price_given_later_reaches_the_breaks_and_ends_the_warning() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.model = "home-made".into();
    work_steps(&mut agent, 3, 9000);
    proxy.settle();
    proxy.restart();
    agent.conversation.system += " Hurry.";
    work(&mut agent, "changed", 100);
    assert_eq!(fields(&proxy.api("breaks"), "usd"), [&Value::Null]);
    let notices = proxy.api("notices");
    assert_eq!(fields(&notices, "kind"), ["unpriced_model"]);

    let (_, snippet) = notices[0]["text"]
        .as_str()
        .unwrap()
        .split_once("\n\n")
        .unwrap();
    proxy.restart_with(Setup::config(snippet));
    eventually("the calls are priced", || {
        proxy.api("cost")["unpriced_calls"] == 0
    });
    let found = &proxy.api("breaks")[0];
    assert_close(
        number(&found["usd"]),
        number(&found["tokens"]) * (3.0 - 0.3) / 1e6,
    );
    assert_close(
        number(&proxy.api("cost")["break_usd"]),
        number(&found["usd"]),
    );
    assert_eq!(proxy.api("notices"), json!([]));
}

#[test]
fn a_failed_call_is_marked_in_the_timeline() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 2, 2000);
    proxy.provider.fail_next(
        RequestPurpose::Step,
        Fault::error(SimApi::Anthropic, 529, "Overloaded"),
    );
    assert_eq!(agent.send().status, 529);
    work(&mut agent, "again", 100);
    let story = proxy.api("conversations/last");
    assert_eq!(
        fields(&story["timeline"], "failed"),
        [
            &Value::Null,
            &Value::Null,
            &json!("status 529"),
            &Value::Null
        ]
    );
}

#[test]
fn a_change_during_a_pause_is_a_second_cause_that_keep_warm_would_not_have_helped() {
    let proxy = Setup::default().arg("--observe").start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 6, 15_000);
    proxy.advance(400);
    agent.conversation.system += "\nHurry.";
    work(&mut agent, "changed", 100);
    assert!(number(&proxy.api("cost")["keep_warm_forgone_usd"]) <= 0.0);
    proxy.advance(400);
    work(&mut agent, "same", 100);

    let breaks = proxy.api("breaks");
    assert_eq!(fields(&breaks, "cause"), ["expired"; 2]);
    assert_eq!(
        fields(&breaks, "also"),
        [&json!("system_changed"), &Value::Null]
    );
    assert_has(
        &breaks[0].to_string(),
        &[
            "a pause of 7 min, and system prompt, line ",
            "+Hurry.",
            "keep it fixed",
        ],
    );
    assert_eq!(
        proxy.api(&format!("calls/{}", breaks[0]["call"].as_str().unwrap()))["break"]["also"],
        "system_changed"
    );
    assert_has(
        &cli(&proxy, &["breaks", "last"]),
        &["expired (by pause) and system_changed"],
    );
}

#[test]
fn keep_warm_is_advised_only_while_it_is_off_and_would_have_paid() {
    let proxy = Proxy::with_config("prune.enabled = false\ncompact.enabled = false");
    let mut agent = proxy.agent(SimApi::Anthropic);
    let is_advised = || {
        let call = proxy.api(&format!(
            "calls/{}",
            proxy.api("breaks")[0]["call"].as_str().unwrap()
        ));
        let places =
            [proxy.api("advice"), proxy.api("breaks"), call].map(|answer| answer.to_string());
        let advised = places.map(|text| text.contains("--keep-warm"));
        assert_eq!(
            advised,
            [cli(&proxy, &["breaks", "last"]).contains("--keep-warm"); 3]
        );
        advised[0]
    };
    let forgone = || number(&proxy.api("cost")["keep_warm_forgone_usd"]);
    work_steps(&mut agent, 25, 5000);
    proxy.advance(400);
    work(&mut agent, "back", 100);
    assert!(forgone() > 0.0 && is_advised());

    proxy.restart_with(Setup::config("cache.keep_warm = true"));
    assert!(!is_advised());

    proxy.restart_with(Setup::config(
        "prune.enabled = false\ncompact.enabled = false",
    ));
    let mut pauses = 0..40;
    while forgone() > 0.0 {
        proxy.advance(86_400);
        work(
            &mut agent,
            &format!("day{}", pauses.next().expect("long pauses use up the gain")),
            100,
        );
    }
    assert!(!is_advised());
    assert_has(&cli(&proxy, &["cost"]), &["it would have lost money"]);
}

#[test]
fn the_mean_prompt_stands_beside_that_of_the_direct_run() {
    let proxy = Proxy::with_config(TIGHT);
    let mut short = proxy.agent(SimApi::Chat);
    short.user("Only this.");
    work(&mut short, "short", 100);
    assert_eq!(proxy.api("prompts")["example"], Value::Null);
    work_steps(&mut proxy.agent(SimApi::Anthropic), 12, 20_000);

    let prompts = proxy.api("prompts");
    let calls = proxy.provider.records_of(RequestPurpose::Step);
    let mean = calls
        .iter()
        .map(|call| call.usage.prompt() as f64)
        .sum::<f64>()
        / calls.len() as f64;
    assert_eq!(
        [number(&prompts["calls"]), number(&prompts["forwarded"])],
        [13.0, mean.round()]
    );
    assert!(number(&prompts["direct"]) > mean * 1.3, "{prompts}");
    assert_eq!(
        [&prompts["example"]["title"], &prompts["example"]["calls"]],
        [&json!("Fix the build."), &json!(12)]
    );
}

fn newest_call(proxy: &Proxy) -> Value {
    let story = proxy.api("conversations/last");
    proxy.api(&format!(
        "calls/{}",
        list(&story["timeline"]).last().unwrap()["id"]
            .as_str()
            .unwrap()
    ))
}

#[test]
fn a_failed_call_has_the_providers_words_until_they_are_forgotten() {
    on_each_api("", |proxy, mut agent| {
        work(&mut agent, "first", 100);
        let fault = Fault::error(
            agent.conversation.api,
            503,
            "No room for hunter2hunter2 in zanzibar",
        );
        proxy.provider.fail_next(RequestPurpose::Step, fault);
        assert_eq!(agent.send().status, 503);
        let call = newest_call(proxy);
        assert_eq!(
            [&call["failed"], &call["error"]],
            ["status 503", "No room for hunter2hunter2 in zanzibar"]
        );
        Finished::run(proxy.command(&["forget", "--text"]), "hunter2hunter2").success();
        assert_eq!(
            newest_call(proxy)["error"],
            "No room for [forgotten] in zanzibar"
        );
        cli(proxy, &["forget", "last"]);
        assert_eq!(
            proxy.api(&format!("calls/{}", call["id"].as_str().unwrap()))["error"],
            Value::Null
        );
        assert!(!is_on_disk(proxy, "zanzibar"));
    });
}

#[test]
fn a_call_lists_all_that_was_added_to_it_as_the_diff_does() {
    let added = |proxy: &Proxy| {
        let context = newest_call(proxy)["context"].take();
        let texts = fields(&context["notes"], "text")
            .into_iter()
            .map(|text| text.as_str().unwrap());
        let lines: String = texts
            .flat_map(str::lines)
            .map(|line| format!("+{line}\n"))
            .collect();
        assert_has(
            &cli(proxy, &["context", "--diff"]),
            &[&format!("shows it in place\n{lines}")],
        );
        assert!(number(&context["changes"]) >= list(&context["notes"]).len() as f64);
        lines
    };
    on_each_api("", |proxy, mut agent| {
        agent.next_turn("Go on.");
        typed(proxy, &["note", "last", "Staging is db-7."]).success();
        agent.view();
        assert_has(&added(proxy), &["Staging is db-7."]);
    });
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = decided(&proxy, SimApi::Chat);
    harness_compacts(&mut agent);
    agent.shell("ls", "src");
    assert_has(&added(&proxy), &[RULE]);
}

#[test]
fn an_output_is_known_by_the_name_of_its_file() {
    let proxy = Proxy::with_config("spill.above_bytes = 4096");
    let mut agent = proxy.agent(SimApi::Anthropic);
    let path = format!(
        "/work/{}src/refunds.rs",
        "a-folder-with-a-long-name/".repeat(5)
    );
    agent.shell(
        &format!("sed -n 1,900p {path} | expand"),
        lines("shell", 60_000),
    );
    agent.read(&path, lines("read", 90_000));
    agent.shell(
        &format!("{} cat {path}", "true &&".repeat(20)),
        lines("late", 60_000),
    );
    agent.view();
    let largest = newest_call(&proxy)["context"]["largest"].take();
    let mut outputs = Vec::from_iter(
        list(&largest)
            .iter()
            .filter(|entry| !entry["item"].is_null()),
    );
    outputs.sort_by_key(|entry| entry["item"].as_u64());
    let about = Vec::from_iter(outputs.iter().map(|entry| &entry["about"]));
    assert_eq!(
        about,
        [
            "sed -n 1,900p …/src/refunds.rs | expand",
            "…/src/refunds.rs",
            "…/src/refunds.rs"
        ]
    );
}

#[test]
fn the_full_history_only_grows_across_compactions() {
    on_each_api(COMPACTING, |proxy, mut agent| {
        // Prose has fewer tokens to the byte than the outputs that leave.
        agent.ask(ModelAnswer::text("Understood."));
        agent.user(
            &"Internationalisation notwithstanding, everything straightforwardly continues. "
                .repeat(60),
        );
        compact(&mut agent);
        compact(&mut agent);
        lint_files(&mut agent, 0..2);
        let story = proxy.api("conversations/last");
        let steps = list(&story["timeline"])
            .iter()
            .filter(|point| point["purpose"] == "step");
        let history = Vec::from_iter(steps.map(|point| number(&point["history"])));
        assert!(history.is_sorted(), "{history:?}");
        assert_eq!(
            history.last(),
            Some(&number(&newest_call(proxy)["context"]["sent"]))
        );
        // The other APIs refuse reasoning that another provider has signed.
        if agent.conversation.api == SimApi::Chat {
            agent.view();
            let direct = Simulator::default();
            direct.call(&agent.conversation.request());
            let estimate = number(
                &list(&proxy.api("conversations/last")["timeline"])
                    .last()
                    .unwrap()["history"],
            );
            crate::common::assert_close(
                estimate,
                direct.take_records()[0].usage.prompt() as f64,
                0.1,
            );
        }
    });
}

#[test]
fn a_size_is_shown_against_one_limit_everywhere() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    set_header(&mut agent, "user-agent", CLAUDE_CODE);
    work(&mut agent, "only", 100);
    for command in ["ls", "statusline"] {
        assert_has(&cli(&proxy, &[command, "last"]), &["/367k"]);
    }
    for row in [
        &proxy.api("conversations")[0],
        &proxy.api("conversations/last"),
    ] {
        assert_eq!([&row["limit"], &row["window"]], [367_000, 1_000_000]);
    }
}

#[test]
fn a_title_is_what_the_user_typed() {
    let proxy = Proxy::start();
    let skill = "<command-message>review is running…</command-message>\n<command-name>/review</command-name>\n\
                 <command-args>the refunds</command-args>";
    let model = "<command-name>/model</command-name>\n<command-message>model</command-message>";
    for (texts, title) in [
        (
            &[skill, "Look at each change with care."][..],
            "/review the refunds",
        ),
        (&[model, "Fix the build."], "Fix the build."),
        (&[model], "/model"),
        (&["<bash-input>ls</bash-input>"], "!ls"),
        (
            &["<system-reminder>Be brief.</system-reminder>\nMend it."],
            "Mend it.",
        ),
    ] {
        let mut conversation = SimClient::new(SimApi::Anthropic);
        for text in texts {
            conversation.user(*text);
        }
        work(&mut Agent::new(&proxy, conversation), "start", 100);
        assert_eq!(proxy.api("conversations/last")["title"], title);
    }
}
