//! The harm meter: what an agent does again, and what follows from that.

use longhaul_sim::{SimApi, ToolOutput};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::{Value, json};

use super::{assert_has, cli, cli_json, metric, number};
use crate::common::{PRUNING, SPILLING, prune};

const LONG: usize = 20_000;
const SHORT: usize = 1000;

fn harm(proxy: &Proxy) -> Value {
    proxy.api("conversations/last")["harm"].take()
}

fn edit(agent: &mut Agent, path: &str, output: ToolOutput) {
    agent.tool(
        "edit",
        json!({"path": path, "old": "a", "new": "b"}),
        output,
    );
}

#[test]
fn what_is_done_again_counts_on_the_side_of_the_output_that_it_repeats() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    for (name, bytes) in [("long", LONG), ("short", SHORT)] {
        let path = format!("src/{name}.rs");
        let source = lines(name, bytes);
        let log = lines(&format!("{name}-log"), bytes);
        let some_lines = source
            .lines()
            .skip(3)
            .take(4)
            .collect::<Vec<_>>()
            .join("\n");
        agent.read(&path, source.as_str());
        agent.shell(&format!("grep -A3 three /work/{path}"), some_lines.as_str());
        agent.shell(&format!("grep -n news {path}"), lines("never seen", 300));
        agent.shell(&format!("make {name}"), log.as_str());
        agent.shell(&format!("make {name}"), log.as_str());
        edit(
            &mut agent,
            &path,
            ToolOutput::error("The text to replace was not found."),
        );
        edit(&mut agent, &path, "Done.".into());
        // After an edit, any agent looks and builds again.
        agent.read(&path, source.as_str());
        agent.shell(&format!("make {name}"), log.as_str());
    }
    agent.view();
    // A harness's retry adds nothing.
    agent.view();
    let side = |outputs| json!({"outputs": outputs, "read_backs": 0, "reads": 1, "calls": 1, "edits": 2, "failed_edits": 1});
    let expected = json!({"removed": side(5), "in_view": side(13), "dropped_reasoning": 0});
    assert_eq!(harm(&proxy), expected);
    assert_eq!(cli_json(&proxy, &["context"])["harm"], expected);
    let printed = cli(&proxy, &["context"])
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(
        &printed,
        &[
            "REMOVED IN VIEW Outputs 5 13",
            "Failed edits 1 of 2 1 of 2 All, for each output 60% 23%",
        ],
    );
    assert_eq!(metric(&proxy, "redone_total", "source=\"removed\""), 3.0);
    assert_eq!(metric(&proxy, "outputs_total", "source=\"in_view\""), 13.0);

    proxy.restart();
    agent.shell("make short", lines("short-log", SHORT));
    agent.view();
    assert_eq!(harm(&proxy)["in_view"]["calls"], 2);
}

#[test]
fn the_direct_run_is_not_charged_for_fetching_what_we_removed() {
    let direct_usd = |bytes: usize, reads_again: bool| {
        let proxy = Proxy::with_config(SPILLING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        let source = lines("source", bytes);
        agent.shell("make", lines("log", LONG));
        agent.read("src/main.rs", source.as_str());
        if reads_again {
            agent.shell(
                "sed -n 2,14p src/main.rs",
                source
                    .lines()
                    .skip(1)
                    .take(13)
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
        agent.shell("ls", "src");
        agent.next_turn("Thanks.");
        number(&proxy.api("cost")["direct_estimate_usd"])
    };
    let added = |bytes| direct_usd(bytes, true) - direct_usd(bytes, false);
    // All that is left of the needless step is its few tokens of output.
    let after_a_spill = added(LONG);
    let in_view = added(SHORT);
    assert!(
        after_a_spill < in_view / 2.0,
        "{after_a_spill} against {in_view}"
    );
}

#[test]
fn a_cut_in_the_middle_of_a_turn_counts_as_dropped_reasoning_and_one_between_turns_does_not() {
    let proxy = Proxy::with_config(&format!("{PRUNING}compact.limit_tokens = 60000"));
    let mut agent = proxy.agent(SimApi::Anthropic);
    prune(&proxy, &mut agent);
    let cuts = number(&proxy.api("cost")["cuts"]);
    let counts = harm(&proxy);
    assert!(
        counts["dropped_reasoning"] == 0 && number(&counts["removed"]["outputs"]) > 0.0,
        "{counts}"
    );
    for part in 0..12 {
        agent.shell(
            &format!("make part{part}"),
            lines(&format!("part{part}"), LONG),
        );
    }
    let forced = number(&proxy.api("cost")["cuts"]) - cuts;
    assert!(forced > 0.0);
    assert_eq!(
        [
            number(&harm(&proxy)["dropped_reasoning"]),
            metric(&proxy, "redone_total", "reasoning")
        ],
        [forced; 2]
    );
}
