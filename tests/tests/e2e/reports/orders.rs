//! The orders that a user can give a conversation.

use longhaul_sim::{RequestPurpose, SeenCall, SimApi};
use longhaul_tests::{Agent, Proxy};

use super::{TIGHT, assert_has, cli, refusal, work, work_steps};

/// Whether the middle of that job's output is in the view.
fn shows(record: &SeenCall, job: usize) -> bool {
    record.prompt.contains(&format!("job{job} 00150"))
}

fn pruned(proxy: &Proxy) -> Agent<'_> {
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 8, 20_000);
    assert!(!shows(&agent.view(), 0));
    agent
}

#[test]
fn a_pin_outlasts_pruning_until_it_is_taken_away() {
    let proxy = Proxy::with_config(TIGHT);
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 3, 20_000);
    cli(&proxy, &["pin", "last", "0"]);
    work_steps(&mut agent, 6, 20_000);
    let view = agent.view();
    assert!(shows(&view, 0) && !shows(&view, 1));
    assert_has(&cli(&proxy, &["context"]), &["pinned"]);
    assert_has(&refusal(&proxy, &["unpin", "last", "4"]), &["pinned: 0"]);
    cli(&proxy, &["unpin", "last", "0"]);
    work_steps(&mut agent, 6, 20_000);
    assert!(!shows(&agent.view(), 0));
}

#[test]
fn restoring_shows_the_price_asks_first_and_refuses_what_cannot_fit() {
    let proxy = Proxy::with_config(TIGHT);
    let mut agent = pruned(&proxy);
    assert_has(
        &refusal(&proxy, &["restore", "last", "--yes"]),
        &["would not fit"],
    );
    let unasked = proxy.cli(&["restore", "last", "0"]);
    assert_has(&unasked.stdout, &["It fits", "costs up to $"]);
    assert_has(&unasked.stderr, &["nothing was changed"]);
    assert!(!shows(&agent.view(), 0));
    longhaul_tests::Finished::run(proxy.command(&["restore", "last", "0"]), "y\r\n").success();
    assert!(shows(&work(&mut agent, "next", 100), 0));
    assert_has(&cli(&proxy, &["restore", "last", "0"]), &["whole already"]);
}

#[test]
fn a_restored_history_stays_whole_until_edits_are_resumed() {
    let proxy = Proxy::with_config("spill.above_bytes = 4096");
    let mut agent = proxy.agent(SimApi::Responses);
    work_steps(&mut agent, 4, 20_000);
    assert!(!shows(&agent.view(), 0));
    cli(&proxy, &["restore", "last", "--yes"]);
    work_steps(&mut agent, 2, 20_000);
    proxy.advance(7200);
    let view = work(&mut agent, "job6", 20_000);
    assert!((0..6).all(|job| shows(&view, job)));
    cli(&proxy, &["resume", "last"]);
    assert!(!shows(&agent.view(), 6));
}

#[test]
fn a_pause_keeps_the_edits_in_force_and_adds_none() {
    let proxy = Proxy::with_config(TIGHT);
    let mut agent = pruned(&proxy);
    let before = agent.view();
    cli(&proxy, &["pause", "last"]);
    work_steps(&mut agent, 5, 40_000);
    let after = agent.view();
    assert!(after.prompt.extends(&before.prompt) && (8..13).all(|job| shows(&after, job)));
    assert_has(&cli(&proxy, &["statusline", "last"]), &["paused"]);
    assert_has(&refusal(&proxy, &["compact", "last"]), &["longhaul resume"]);
}

#[test]
fn compact_starts_the_summary_at_once_and_keeps_a_pinned_output() {
    let proxy = longhaul_tests::Setup::default().arg("--keep-warm").start();
    let mut agent = proxy.agent(SimApi::Anthropic);
    work_steps(&mut agent, 12, 11_000);
    cli(&proxy, &["pin", "last", "1"]);
    assert_has(&cli(&proxy, &["compact", "last"]), &["being written now"]);
    proxy.settle();
    assert_eq!(proxy.provider.records_of(RequestPurpose::Summary).len(), 1);
    let view = agent.view();
    assert!(!shows(&view, 0) && shows(&view, 1));
    assert_has(&cli(&proxy, &["statusline"]), &["compacted"]);
    assert_has(
        &cli(&proxy, &["context", "--diff"]),
        &["@@ a checkpoint stands for", "+The work went on"],
    );
}

#[test]
fn release_makes_a_harness_that_can_compact_do_so() {
    let proxy = Proxy::with_config(TIGHT);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent
        .conversation
        .headers
        .push(("user-agent".into(), "claude-cli/2.1.0".into()));
    work(&mut agent, "first", 100);
    assert_has(&cli(&proxy, &["release", "last"]), &["has no edits"]);
    work_steps(&mut agent, 8, 20_000);
    assert_has(
        &cli(&proxy, &["release", "last"]),
        &["claude-code will compact"],
    );
    assert_has(&agent.send().text(), &["prompt is too long"]);
}

#[test]
fn release_writes_a_hand_over_file_for_the_others() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(SimApi::Responses);
    agent
        .conversation
        .headers
        .push(("user-agent".into(), "codex_cli_rs/0.177".into()));
    agent.user("Never touch the vendor folder.");
    work_steps(&mut agent, 12, 11_000);
    cli(&proxy, &["compact", "last"]);
    work_steps(&mut agent, 3, 11_000);
    agent.next_turn("Now update the changelog.");
    work_steps(&mut agent, 16, 5000);
    proxy.settle();
    proxy.kill();
    let printed = proxy.cli(&["release", "last"]).success();
    assert_has(&printed, &["codex \"$(cat '"]);
    let briefing = std::fs::read_to_string(&proxy.paths_in(&printed)[0]).unwrap();
    assert_has(
        &briefing,
        &[
            "Never touch the vendor",
            "The work went on",
            "Now update the changelog.",
            "make job30",
        ],
    );
    assert!(briefing.len() < 100_000 && !briefing.contains("job1 00150"));
    assert_has(
        &std::fs::read_to_string(&proxy.paths_in(&briefing)[0]).unwrap(),
        &["job1 00150"],
    );
}
