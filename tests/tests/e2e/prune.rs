//! Old outputs become placeholders, rarely and in large steps.

use longhaul_sim::{Lifetime, ModelAnswer, RequestPurpose, SimApi, SimClient, WorkScript};
use longhaul_tests::{Agent, Proxy, lines};
use serde_json::json;

use crate::common::*;

/// The next request is the first above the floor: the user has pasted a long text.
fn pass_the_floor(agent: &mut Agent) {
    lint_files(agent, 0..9);
    agent.next_turn(&lines("pasted", 32_000));
}

#[test]
fn nothing_is_pruned_below_the_floor_even_on_a_cold_cache() {
    on_each_api(PRUNING, |proxy, mut agent| {
        lint_files(&mut agent, 0..5);
        proxy.advance(LONG_PAUSE);
        assert_eq!(agent.view().request.body, agent.conversation.request().body);
    });
}

#[test]
fn a_cold_cache_prunes_old_outputs_to_their_files_and_spares_the_newest() {
    on_each_api(PRUNING, |proxy, mut agent| {
        pass_the_floor(&mut agent);
        proxy.advance(LONG_PAUSE);
        let view = agent.view();
        let results = view.prompt.results();
        for (number, placeholder) in results[..5].iter().enumerate() {
            assert!(placeholder.len() < 600, "{placeholder}");
            assert_eq!(named_file(proxy, placeholder), report(number));
        }
        assert_eq!(results[8], report(8));
    });
}

#[test]
fn a_pause_within_a_one_hour_marker_is_not_taken_for_an_expired_cache() {
    let sizes = [0, 1200].map(|pause| {
        let proxy = Proxy::with_config(PRUNING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.conversation.markers = Some(Lifetime::Long);
        pass_the_floor(&mut agent);
        proxy.advance(pause);
        agent.view().usage
    });
    assert!(sizes[0] == sizes[1] && sizes[0].cache_read > 0, "{sizes:?}");
}

#[test]
fn cuts_are_rare_and_the_pruned_set_only_grows() {
    on_each_api(PRUNING, |proxy, mut agent| {
        let records = agent.play(WorkScript::new(3).take(90));
        let mut cuts = 0;
        for pair in records.windows(2) {
            cuts += usize::from(!pair[1].prompt.extends(&pair[0].prompt));
            for (before, after) in pair[0]
                .prompt
                .results()
                .into_iter()
                .zip(pair[1].prompt.results())
            {
                assert!(
                    proxy.paths_in(before).is_empty() || before == after,
                    "a placeholder changed"
                );
            }
        }
        assert!((1..=9).contains(&cuts), "{cuts} cuts in 90 steps");
    });
}

#[test]
fn an_excluded_tool_is_never_pruned() {
    on_each_api(
        &format!("{PRUNING}prune.exclude_tools = [\"recall\"]"),
        |proxy, mut agent| {
            agent.tool("recall", json!({}), lines("note", 9000));
            agent.tool("browse", json!({}), lines("page", 9000));
            lint_files(&mut agent, 20..50);
            let view = prune(proxy, &mut agent);
            assert!(
                view.prompt.contains(&lines("note", 9000))
                    && !view.prompt.contains(&lines("page", 9000))
            );
        },
    );
}

#[test]
fn long_call_arguments_are_never_shortened() {
    on_each_api(PRUNING, |proxy, mut agent| {
        let arguments = json!({"path": "big.txt", "content": lines("written", 40_000)});
        agent.tool("write", arguments.clone(), "Written.");
        assert_eq!(
            prune(proxy, &mut agent).prompt.calls()[0].input(),
            arguments
        );
    });
}

#[test]
fn an_old_image_leaves_the_view_for_a_file_and_a_new_one_stays() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.read("old.png", with_image("An image."));
        lint_files(&mut agent, 0..20);
        agent.read("new.png", with_image("An image."));
        agent.next_turn("And now?");
        proxy.advance(LONG_PAUSE);
        // A cut with a warm cache would have spared the image, whose removal empties the cache.
        proxy.restart_with(longhaul_tests::Setup::config(PRUNING));
        let view = agent.view();
        assert_eq!(view.prompt.images(), 1);
        let is_png =
            |path: &std::path::PathBuf| std::fs::read(path).unwrap().starts_with(b"\x89PNG");
        assert!(proxy.paths_in(&view.prompt.text()).iter().any(is_png));
    });
}

#[test]
fn bound_thinking_stays_acceptable_after_a_cut_in_the_middle_of_a_turn() {
    for thinking in [
        json!({"type": "adaptive"}),
        json!({"type": "enabled", "budget_tokens": 2048}),
    ] {
        let proxy = Proxy::with_config(PRUNING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.conversation.fields = json!({"thinking": thinking});
        set_header(&mut agent, "anthropic-beta", "effort-2025-11-24");
        lint_files(&mut agent, 0..22);
        proxy.advance(LONG_PAUSE);
        lint_files(&mut agent, 22..26);
        proxy.restart();
        let after = lint_files(&mut agent, 26..28);
        assert!(!after[1].prompt.contains(&report(0)) && after[1].prompt.extends(&after[0].prompt));
        assert!(after[1].request.has_beta("effort-2025-11-24"));
        assert!(
            after[1].prompt.units.iter().any(|unit| unit.is_thinking()),
            "new thinking was lost too"
        );
    }
}

#[test]
fn a_one_hour_marker_keeps_its_lifetime_and_is_priced_so() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.markers = Some(Lifetime::Long);
    let view = prune(&proxy, &mut agent);
    assert_eq!(
        view.prompt.units.last().unwrap().marker,
        Some(Lifetime::Long)
    );
    assert!(view.usage.cache_write_long > 0 && view.usage.cache_write == 0);
    assert_billed_truly(&proxy);
}

#[test]
fn a_re_read_that_says_unchanged_leads_to_the_pruned_content() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let content = lines("setting", 9000);
    agent.read("src/settings.rs", &content);
    lint_files(&mut agent, 20..60);
    assert!(!prune(&proxy, &mut agent).prompt.contains(&content));
    agent.read(
        "src/settings.rs",
        "File unchanged since last read. Refer to the earlier result in this conversation.",
    );
    let view = agent.view();
    let newest = view.prompt.results().pop().unwrap();
    assert!(
        newest.contains(&content) || named_file(&proxy, newest) == content,
        "{newest}"
    );
}

#[test]
fn a_count_is_of_the_view_and_changes_nothing() {
    for api in [SimApi::Anthropic, SimApi::Responses, SimApi::Gemini] {
        let proxy = Proxy::with_config(PRUNING);
        let count = |agent: &Agent| {
            assert_eq!(
                proxy
                    .send(&agent.conversation.count_request().unwrap())
                    .status,
                200
            );
            proxy
                .provider
                .records_of(RequestPurpose::Count)
                .pop()
                .unwrap()
        };
        let mut agent = proxy.agent(api);
        let view = prune(&proxy, &mut agent);
        assert_eq!(
            count(&agent).prompt.results(),
            view.prompt.results(),
            "{api:?}"
        );

        let last = lint_files(&mut agent, 20..35).pop().unwrap();
        let requests = request_counts(&proxy);
        proxy.advance(LONG_PAUSE);
        assert_eq!(
            count(&agent).prompt.results(),
            last.prompt.results(),
            "a count made a cut"
        );

        let mut stranger = Agent::new(&proxy, SimClient::new(api));
        stranger.user("How long is this?");
        stranger
            .conversation
            .assistant(ModelAnswer::call("read", json!({"path": "big.txt"})));
        stranger.conversation.results([lines("big", 200_000)]);
        assert_eq!(
            count(&stranger).request.body,
            stranger.conversation.count_request().unwrap().body
        );
        assert_eq!(request_counts(&proxy), requests);
    }
}

#[test]
fn the_providers_own_tool_clearing_is_left_to_do_the_job() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.fields =
        json!({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}});
    lint_files(&mut agent, 0..20);
    proxy.advance(LONG_PAUSE);
    assert!(agent.view().prompt.contains(&report(0)));

    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.fields = json!({"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}});
    prune(&proxy, &mut agent);
}

#[test]
fn a_tool_reference_outlives_the_output_around_it() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.shell("tools --search edit", "unused");
    let id = agent.conversation.body()["messages"][2]["content"][0]["tool_use_id"].clone();
    let reference = json!({"type": "tool_reference", "tool_name": "edit"});
    let content = json!([{"type": "text", "text": lines("found", 9000)}, reference]);
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]});
    agent.conversation.messages[2] = longhaul_sim::ClientMessage::Raw(result);
    let view = prune(&proxy, &mut agent);
    assert!(
        view.prompt.results()[0].contains(&reference.to_string())
            && !view.prompt.contains("found 00050")
    );
}
