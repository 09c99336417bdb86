//! The rule for cuts under different prices, and the cache markers that go with it.

use std::sync::Arc;

use longhaul_sim::{Answer, Api, Lifetime, Record, Script};
use longhaul_tests::Proxy;
use serde_json::json;

use crate::common::*;

fn has_cut(records: &[Arc<Record>]) -> bool {
    records.windows(2).any(|pair| !pair[1].prompt.extends(&pair[0].prompt))
}

fn markers(record: &Record) -> Vec<Lifetime> {
    record.prompt.units.iter().filter_map(|unit| unit.marker).collect()
}

#[test]
fn the_same_work_is_cut_where_reads_are_dear_and_left_alone_where_they_are_nearly_free() {
    let is_cut_on = |model: &str| {
        let proxy = Proxy::with_config("compact.enabled = false");
        let mut agent = proxy.agent(Api::Chat);
        agent.conversation.model = model.into();
        let records = lint_files(&mut agent, 0..50);
        assert_eq!(proxy.api("cost")["unpriced_calls"], 0, "{model}");
        has_cut(&records)
    };
    assert!(is_cut_on("gpt-5.5"));
    assert!(!is_cut_on("deepseek-flash"));
}

#[test]
fn a_decision_is_recorded_with_its_numbers() {
    let proxy = Proxy::with_config(PRUNING);
    prune(&proxy, &mut proxy.agent(Api::Anthropic));
    proxy.settle();
    let shown = proxy.cli(&["context", "last"]).success();
    for words in ["Pruned ", "the cache has expired", "saves $", "for what the agent may miss"] {
        assert!(shown.contains(words), "no {words:?} in {shown}");
    }
}

#[test]
fn an_unpriced_model_is_cut_only_to_fit_and_is_priced_later_by_an_alias() {
    let settings = "compact.enabled = false\nprune.floor_tokens = 5000\n[models.home-made]\nwindow = 50000\n";
    let proxy = Proxy::with_config(settings);
    let mut agent = proxy.agent(Api::Chat);
    agent.conversation.model = "home-made".into();
    let mut records = lint_files(&mut agent, 0..15);
    proxy.advance(LONG_PAUSE);
    records.extend(lint_files(&mut agent, 15..17));
    assert!(!has_cut(&records));
    let records = lint_files(&mut agent, 17..45);
    assert!(has_cut(&records) && records.iter().all(|record| record.usage.prompt() < 50_000));
    proxy.wait_for_log("[models.\"home-made\"]");
    assert_eq!(proxy.log().matches("[models.\"home-made\"]").count(), 1);

    assert_eq!(cost(&proxy, "total_usd"), 0.0);
    proxy.restart_with(longhaul_tests::Setup::config(&format!("{settings}alias = 'gpt-5.5'")));
    proxy.wait_for_log("earlier calls");
    assert!(cost(&proxy, "total_usd") > 0.0 && proxy.api("cost")["unpriced_calls"] == 0);
}

#[test]
fn an_output_that_the_agent_quotes_outlasts_logs_and_superseded_reads() {
    let proxy = Proxy::with_config("compact.enabled = false");
    let mut agent = proxy.agent(Api::Anthropic);
    let (quoted, superseded) = (report(100), report(101));
    agent.read("src/cart.rs", quoted.as_str());
    agent.read("src/tax.rs", superseded.as_str());
    lint_files(&mut agent, 0..25);
    let line = quoted.lines().nth(7).unwrap();
    agent.tool("edit", json!({"path": "src/cart.rs", "old_text": line, "new_text": "mended"}), "Edited.");
    agent.read("src/tax.rs", superseded.as_str());
    lint_files(&mut agent, 25..30);
    proxy.advance(LONG_PAUSE);

    let view = agent.view();
    let is_whole = |at: usize| view.prompt.results()[at].len() >= 6000;
    assert_eq!([0, 1, 2].map(is_whole), [true, false, false]);
}

#[test]
fn a_client_without_markers_gets_them_only_where_they_are_known_to_be_accepted() {
    let last_step = |prefix: &str| {
        let proxy = Proxy::with_config("[upstreams.gateway]\nurl = '{provider}'");
        let mut agent = proxy.agent(Api::Anthropic);
        (agent.conversation.markers, agent.conversation.path_prefix) = (None, prefix.into());
        lint_files(&mut agent, 0..4).pop().unwrap()
    };
    assert!(last_step("").usage.cache_read > 3000);
    assert_eq!(markers(&last_step("/gateway")), []);
}

#[test]
fn the_prefix_that_a_warm_cut_leaves_alone_is_still_read_from_the_cache() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(Api::Anthropic);
    agent.conversation.model = "claude-sonnet-4-6".into();
    let records = agent.play(Script::new(3).without_pauses().take(150));
    let cuts: Vec<_> = records.windows(2).filter(|pair| has_cut(pair)).map(|pair| pair[1].usage).collect();
    assert!(cuts[1..].iter().any(|usage| usage.cache_read * 3 > usage.prompt()), "{cuts:?}");
    assert!(records.iter().all(|record| markers(record).len() <= 4));
}

#[test]
fn short_pauses_that_keep_coming_get_the_long_lifetime() {
    let proxy = Proxy::with_config("prune.enabled = false\ncompact.enabled = false");
    let mut agent = proxy.agent(Api::Anthropic);
    let steady = lint_files(&mut agent, 0..10);
    assert!(steady.iter().all(|record| record.usage.cache_write_long == 0));
    let mut after_a_pause = |number| {
        proxy.advance(900);
        lint_files(&mut agent, [number]).remove(0).usage
    };
    let last = (10..20).map(&mut after_a_pause).last().unwrap();
    assert!(last.cache_write_long > 0 && last.cache_read * 10 > last.prompt() * 8, "{last:?}");
}

#[test]
fn a_one_off_request_without_tools_gets_no_marker() {
    let proxy = Proxy::start();
    let mut agent = proxy.agent(Api::Anthropic);
    (agent.conversation.markers, agent.conversation.tools) = (None, Vec::new());
    agent.user(&report(0));
    agent.conversation.assistant(Answer::text("I have read it."));
    agent.user("What does it say?");
    assert_eq!(markers(&agent.view()), []);
}

#[test]
fn after_the_agent_has_read_outputs_back_more_of_them_stay() {
    let reads_kept = |reads_back: bool| {
        let proxy = Proxy::with_config(&PRUNING.replace("thrifty", "balanced"));
        let mut agent = proxy.agent(Api::Anthropic);
        let file = proxy.paths_in(prune(&proxy, &mut agent).prompt.results()[0]).remove(0).display().to_string();
        (0..10).for_each(|_| drop(agent.read(if reads_back { &file } else { "README" }, "A line.")));
        (100..120).for_each(|number| drop(agent.shell(&format!("grep -r part{number} src"), report(number))));
        agent.next_turn("Go on.");
        proxy.advance(LONG_PAUSE);
        agent.view().prompt.results().iter().filter(|result| result.len() >= 6000).count()
    };
    let [without, with] = [false, true].map(reads_kept);
    assert!(with > without, "{with} against {without}");
}

#[test]
fn an_upstream_that_keeps_missing_is_cut_where_one_that_hits_is_not() {
    let proxy = Proxy::with_config("compact.enabled = false");
    proxy.provider.configure(|profile| profile.min_cached = u64::MAX);
    let mut agent = proxy.agent(Api::Chat);
    agent.conversation.model = "deepseek-flash".into();
    assert!(has_cut(&lint_files(&mut agent, 0..50)));
}

#[test]
fn instructions_that_the_provider_never_caches_break_nothing() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(Api::Responses);
    let mut records = Vec::new();
    for number in 0..4 {
        agent.conversation.fields = json!({"instructions": report(number)});
        records.extend(lint_files(&mut agent, [number]));
    }
    assert!(records[3].usage.cache_read > 0 && records[3].usage.input > 1000);
    assert_eq!(proxy.api("breaks"), json!([]));
}

#[test]
fn on_gemini_a_compaction_keeps_no_unsigned_call_of_a_past_turn() {
    let proxy = Proxy::with_config("prune.enabled = false\ncompact.limit_tokens = 30000");
    let mut agent = proxy.agent(Api::Chat);
    agent.read("src/cart.rs", report(100));
    let line = report(100).lines().next().unwrap().to_owned();
    agent.tool("edit", json!({"path": "src/cart.rs", "old_text": line, "new_text": ""}), "Edited.");
    agent.next_turn("Now lint it all.");
    agent.conversation.switch_to(Api::Gemini);
    let steps = (0..25).map(|number| agent.shell(&format!("lint {number}"), report(number)));
    assert!(has_cut(&steps.collect::<Vec<_>>()));
}
