//! Looking into a call.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use longhaul_sim::{SimApi, SimClient};
use longhaul_tests::{Agent, Proxy, lines};

use super::{TIGHT, assert_has, cli, cli_json, list, number, refusal, work, work_steps};

#[test]
fn every_call_can_be_rebuilt_byte_for_byte_and_its_parts_add_up() {
    for api in [
        SimApi::Anthropic,
        SimApi::Chat,
        SimApi::Responses,
        SimApi::Gemini,
    ] {
        let proxy = Proxy::with_config(TIGHT);
        let mut agent = proxy.agent(api);
        work(&mut agent, "huge", 50_000);
        work_steps(&mut agent, 9, 20_000);
        let records = proxy.provider.records();
        for at in [1, 2, 10] {
            let raw = cli(
                &proxy,
                &["context", "last", "--at", &at.to_string(), "--raw"],
            );
            assert!(
                raw.as_bytes() == records[at - 1].request.body,
                "{api:?}: call {at} differs"
            );
        }
        let context = &cli_json(&proxy, &["context"])["context"];
        let shares: f64 = list(&context["shares"])
            .iter()
            .map(|share| number(&share["forwarded"]))
            .sum();
        assert!(
            (shares - records[9].usage.prompt() as f64).abs() < 10.0,
            "{api:?}: {context}"
        );
        assert!(
            number(&context["sent"]) > 1.3 * number(&context["forwarded"]),
            "{api:?}: {context}"
        );
        assert_has(
            &cli(&proxy, &["context"]),
            &[
                "Call 10 ",
                "definition of bash",
                "output of bash",
                "system",
                "make job8",
            ],
        );
        assert_has(
            &cli(&proxy, &["context", "--at", "2", "--diff"]),
            &["@@ item 0, output of bash", "spilled", "huge 00000"],
        );
        assert_has(&cli(&proxy, &["context", "--diff"]), &["pruned"]);
        assert_has(&cli(&proxy, &["context", "--item", "0"]), &["huge 00400"]);
    }
}

#[test]
fn a_wrong_name_or_number_is_explained() {
    let proxy = Proxy::start();
    assert_has(&refusal(&proxy, &["context"]), &["no conversation yet"]);
    // Of seventeen ids, two start with the same digit.
    for number in 0..17 {
        let mut agent = proxy.agent(SimApi::Chat);
        agent.user(&format!("Task {number}."));
        work(&mut agent, "one", 10);
    }
    let mut ids: Vec<String> = list(&proxy.api("conversations"))
        .iter()
        .map(|row| row["id"].as_str().unwrap().into())
        .collect();
    ids.sort();
    let twins = ids
        .windows(2)
        .find(|pair| pair[0][..1] == pair[1][..1])
        .unwrap();
    assert_has(
        &refusal(&proxy, &["context", &twins[0][..1]]),
        &["several conversations", &twins[0], &twins[1]],
    );
    for id in [&ids[0], &ids[16]] {
        assert_eq!(
            cli_json(&proxy, &["context", &id[..8].to_uppercase()])["conversation"],
            **id
        );
    }
    assert_has(&refusal(&proxy, &["context", "nonsense"]), &["longhaul ls"]);
    assert_has(
        &refusal(&proxy, &["context", "--at", "2"]),
        &["has calls 1 to 1"],
    );
    assert_has(&refusal(&proxy, &["pin", "last", "0"]), &["has no outputs"]);
    assert_eq!(
        proxy.get("/_longhaul/api/conversations/nonsense").status,
        404
    );
}

#[test]
fn conversation_text_cannot_drive_the_terminal() {
    let proxy = Proxy::with_config("spill.above_bytes = 4096");
    let mut conversation = SimClient::new(SimApi::Anthropic);
    conversation.user("Fix \u{1b}[2J\u{9b}1m the\u{202e} build.");
    let mut agent = Agent::new(&proxy, conversation);
    agent.shell(
        "cat \u{7}",
        format!("\u{1b}]0;title\u{7}\r{}", lines("log", 20_000)),
    );
    agent.view();
    let commands: [&[&str]; 6] = [
        &["ls"],
        &["ls", "--json"],
        &["context"],
        &["context", "--diff"],
        &["cost", "--by", "conversation"],
        &["cost", "--by", "conversation", "--csv"],
    ];
    for args in commands {
        let text = cli(&proxy, args);
        assert_has(&text, &[r"Fix \u001b[2J\u009b1m the\u202e build."]);
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{args:?}: {text:?}"
        );
    }
}

#[test]
fn tail_prints_each_call_once_as_it_comes() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 3, 9000);
    proxy.settle();
    let mut tail = proxy
        .command(&["tail", "-n", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(tail.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let first = printed.next().unwrap();
    proxy.advance(1000);
    work(&mut agent, "late", 100);
    let second = printed.next().unwrap();
    work(&mut agent, "next", 100);
    let third = printed.next().unwrap();
    tail.kill().and_then(|()| tail.wait()).unwrap();
    assert_has(&second, &["cache break: expired"]);
    assert!(
        first.contains("% cached") && !third.contains("break"),
        "{first}\n{third}"
    );
}
