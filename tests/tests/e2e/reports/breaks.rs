//! Each cause of a cache break, planted on each API where it can occur.

use longhaul_sim::{
    ClientMessage, ModelAnswer, Profile, Reporting, SeenCall, SimApi, ToolDefinition,
};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::{Value, json};

use super::{TIGHT, assert_close, assert_has, cli, list, number, work, work_steps};

const APIS: [SimApi; 4] = [
    SimApi::Anthropic,
    SimApi::Chat,
    SimApi::Responses,
    SimApi::Gemini,
];

fn observer() -> Proxy {
    Setup::default().arg("--observe").start()
}

/// An agent with a warm cache of some 15,000 tokens.
fn warmed(proxy: &Proxy, api: SimApi) -> Agent<'_> {
    let mut agent = proxy.agent(api);
    agent.conversation.system = format!(
        "You are an agent.\nWork with care.\nThe time is 09:00.\n{}",
        lines("rule", 3000)
    );
    work_steps(&mut agent, 3, 20_000);
    agent
}

/// Checks the one break against the provider's own bills for the calls before and after it.
#[track_caller]
fn check(
    proxy: &Proxy,
    api: SimApi,
    [before, after]: [&SeenCall; 2],
    [cause, by, place]: [&str; 3],
) -> Value {
    let breaks = proxy.api("breaks");
    let [found] = list(&breaks) else {
        panic!("{api:?}: not one break: {breaks}")
    };
    assert_eq!(
        [&found["cause"], &found["by"]],
        [cause, by],
        "{api:?}: {found}"
    );
    assert!(
        found["place"].as_str().unwrap().contains(place),
        "{api:?}: {found}"
    );
    let tokens = number(&found["tokens"]);
    let lost = before.usage.prompt().min(after.usage.prompt()) - after.usage.cache_read;
    assert!(
        (tokens - lost as f64).abs() <= lost as f64 * 0.08,
        "{api:?}: {lost} tokens were lost: {found}"
    );
    let prices = Profile::of(api, &after.prompt.model).prices;
    let paid = if after.usage.written() > 0 {
        prices.cache_write
    } else {
        prices.input
    };
    assert_close(
        number(&found["usd"]),
        tokens * (paid - prices.cache_read) / 1e6,
    );
    found.clone()
}

/// Makes a change between two calls on each API, and gives each break's diff.
#[track_caller]
fn plant(expected: [&str; 3], change: impl Fn(&Proxy, &mut Agent)) -> [String; 4] {
    APIS.map(|api| {
        let proxy = observer();
        let mut agent = warmed(&proxy, api);
        let before = work(&mut agent, "before", 500);
        change(&proxy, &mut agent);
        let after = work(&mut agent, "after", 500);
        check(&proxy, api, [&before, &after], expected)["diff"]
            .as_str()
            .unwrap()
            .to_owned()
    })
}

#[test]
fn a_pause() {
    plant(["expired", "pause", "a pause of 3 h"], |proxy, _| {
        proxy.advance(3 * 3600)
    });
}

#[test]
fn a_changed_system_prompt() {
    let diffs = plant(
        ["system_changed", "harness", "system prompt, line 3"],
        |_, agent| {
            agent.conversation.system = agent.conversation.system.replace("09:00", "09:05");
        },
    );
    assert_eq!(diffs, ["-The time is 09:00.\n+The time is 09:05."; 4]);
}

#[test]
fn a_new_tool() {
    let diffs = plant(["tools_changed", "harness", "tool search"], |_, agent| {
        agent
            .conversation
            .tools
            .push(ToolDefinition::new("search", "Search the web.", &["words"]));
    });
    assert!(
        diffs
            .iter()
            .all(|diff| diff.starts_with('+') && diff.contains("Search the web.")),
        "{diffs:?}"
    );
}

#[test]
fn a_removed_tool() {
    let diffs = plant(["tools_changed", "harness", "tool bash"], |_, agent| {
        drop(agent.conversation.tools.remove(1))
    });
    assert!(
        diffs
            .iter()
            .all(|diff| diff.starts_with('-') && !diff.contains("\n+")),
        "{diffs:?}"
    );
}

#[test]
fn a_rewritten_output() {
    let diffs = plant(
        ["history_changed", "harness", "(tool output), line "],
        |_, agent| {
            let ClientMessage::Results(results) = &mut agent.conversation.messages[2] else {
                unreachable!()
            };
            results[0].1.text = results[0].1.text.replace("job0 00001", "job0 again");
        },
    );
    diffs
        .iter()
        .for_each(|diff| assert_has(diff, &["job0 00001", "job0 again"]));
}

#[test]
fn a_changed_setting() {
    let diffs = plant(["settings_changed", "harness", "setting "], |_, agent| {
        agent.conversation.fields = match agent.conversation.api {
            SimApi::Anthropic => {
                json!({"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}})
            }
            SimApi::Chat => json!({"reasoning_effort": "low"}),
            SimApi::Responses => json!({"reasoning": {"effort": "low"}}),
            SimApi::Gemini => json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}),
        };
    });
    for (diff, value) in diffs
        .iter()
        .zip(["disable_parallel_tool_use", "+low", "+low", "ANY"])
    {
        assert_has(diff, &[value]);
    }
}

fn other(api: SimApi) -> &'static str {
    match api {
        SimApi::Anthropic => "claude-sonnet-4-6",
        SimApi::Chat | SimApi::Responses => "gpt-6.1-terra",
        SimApi::Gemini => "gemini-4-carbon",
    }
}

#[test]
fn another_model_after_a_pause_has_both_causes_and_no_advice_to_wait_for_one() {
    for api in APIS {
        let proxy = observer();
        let mut agent = warmed(&proxy, api);
        let before = work(&mut agent, "before", 500);
        proxy.advance(3 * 3600);
        agent.conversation.model = other(api).into();
        let after = work(&mut agent, "after", 500);
        let found = check(
            &proxy,
            api,
            [&before, &after],
            ["expired", "pause", "a pause of 3 h, and model"],
        );
        let advice =
            "the model changed when the cache had expired anyway: there is nothing to change";
        assert_eq!(
            [&found["also"], &found["advice"]],
            ["model_changed", advice]
        );
    }
}

#[test]
fn a_word_that_starts_like_a_day_is_no_clock_and_line_ends_are_shown() {
    for (new, place, diff) in [
        (
            "Be brief.\nSatisfy the build.\nStop.",
            "line 2",
            "-Monitor the build.\n+Satisfy the build.",
        ),
        (
            "Be brief.\r\nMonitor the build.\nStop.",
            "line 1",
            "-Be brief.\n+Be brief.\\r",
        ),
        (
            "Be brief.\nMonitor the build.\nStop.\n",
            "line 3",
            "-Stop.\n+Stop.\\n",
        ),
    ] {
        let proxy = observer();
        let mut agent = proxy.agent(SimApi::Anthropic);
        agent.conversation.system = "Be brief.\nMonitor the build.\nStop.".into();
        work_steps(&mut agent, 3, 20_000);
        agent.conversation.system = new.into();
        work(&mut agent, "after", 500);
        let advice =
            format!("the system prompt changes at {place}: keep it fixed during a conversation");
        let found = &proxy.api("breaks")[0];
        assert_eq!([&found["diff"], &found["advice"]], [diff, &advice]);
    }
}

#[test]
fn another_model() {
    let diffs = plant(["model_changed", "harness", "model"], |_, agent| {
        agent.conversation.model = other(agent.conversation.api).into();
    });
    assert_eq!(
        diffs,
        APIS.map(|api| format!("-{}\n+{}", api.default_model(), other(api)))
    );
}

#[test]
fn a_miss_at_the_provider() {
    plant(["provider", "provider", "nothing differs"], |proxy, _| {
        proxy
            .provider
            .configure(|profile| profile.min_cached = u64::MAX);
    });
}

#[test]
fn no_marker() {
    for api in [SimApi::Anthropic, SimApi::Responses, SimApi::Chat] {
        let proxy = observer();
        let mut agent = proxy.agent(api);
        agent.user(&lines("brief", 30_000));
        agent.conversation.markers = None;
        if api != SimApi::Anthropic {
            agent.conversation.model = "gpt-6.1-terra".into();
            agent.conversation.fields = json!({"prompt_cache_options": {"mode": "explicit"}});
        }
        let [before, after] = ["before", "after"].map(|label| work(&mut agent, label, 500));
        check(
            &proxy,
            api,
            [&before, &after],
            ["no_marker", "harness", "no cache marker"],
        );
    }
}

#[test]
fn our_own_pruning() {
    for api in APIS {
        let proxy = Proxy::with_config(TIGHT);
        let mut agent = proxy.agent(api);
        let mut before = work(&mut agent, "job0", 20_000);
        let cut = (1..12).find_map(|step| {
            let after = work(&mut agent, &format!("job{step}"), 20_000);
            let before = std::mem::replace(&mut before, after.clone());
            (after.usage.prompt() < before.usage.prompt()).then_some((before, after))
        });
        let (before, after) = cut.expect("the view was cut");
        let found = check(
            &proxy,
            api,
            [&before, &after],
            ["pruned", "longhaul", "(tool output), line "],
        );
        assert_has(found["diff"].as_str().unwrap(), &["-", "job", "\n+"]);
    }
}

#[test]
fn our_own_compaction() {
    for api in APIS {
        let proxy = Proxy::start();
        let mut agent = proxy.agent(api);
        work_steps(&mut agent, 10, 15_000);
        cli(&proxy, &["compact", "last"]);
        let [before, after] = ["before", "after"].map(|label| work(&mut agent, label, 500));
        let calls = proxy
            .provider
            .records_of(longhaul_sim::RequestPurpose::Step);
        let is_cut_early = before.usage.prompt() < calls[9].usage.prompt();
        let pair = if is_cut_early {
            [&*calls[9], &before]
        } else {
            [&*before, &after]
        };
        // OpenAI's first message is the system prompt.
        let first_user_message = if matches!(api, SimApi::Chat | SimApi::Responses) {
            "message 2 "
        } else {
            "message 1 "
        };
        check(
            &proxy,
            api,
            pair,
            ["compacted", "longhaul", first_user_message],
        );
    }
}

#[test]
fn first_calls_small_prompts_rounding_retries_and_missing_figures_are_no_breaks() {
    let proxy = observer();
    for api in APIS {
        let mut small = proxy.agent(api);
        small.user("Keep it short.");
        work(&mut small, "small", 20);
        proxy.advance(4000);
        small.conversation.system += " Hurry.";
        work(&mut small, "smaller", 20);

        let mut agent = proxy.agent(api);
        agent.user(api.default_model());
        agent.conversation.system = lines("rule", 9000);
        [19_001, 77, 4321, 13]
            .into_iter()
            .for_each(|bytes| drop(work(&mut agent, api.default_model(), bytes)));
        agent.view();
        agent.ask(ModelAnswer::text("Done."));
    }
    proxy
        .provider
        .configure(|profile| profile.reporting = Reporting::NoCacheFigures);
    let mut silent = warmed(&proxy, SimApi::Chat);
    proxy.advance(4000);
    work(&mut silent, "late", 500);
    assert_eq!(proxy.api("breaks"), json!([]));
}

#[test]
fn repeats_are_grouped_into_advice_and_listed_oldest_first() {
    let proxy = observer();
    let mut agent = warmed(&proxy, SimApi::Anthropic);
    for [old, new] in [
        ["is 09:00", "is Mon 9:41"],
        ["Mon 9:41", "Mon 10:02"],
        ["Mon 10:02", "Tue 10:03"],
    ] {
        agent.conversation.system = agent.conversation.system.replace(old, new);
        work(&mut agent, new, 500);
    }
    proxy.advance(1000);
    work(&mut agent, "late", 500);
    let breaks = proxy.api("breaks");
    let causes: Vec<_> = list(&breaks).iter().map(|found| &found["cause"]).collect();
    assert_eq!(
        causes,
        [
            "system_changed",
            "system_changed",
            "system_changed",
            "expired"
        ]
    );
    let usd: f64 = list(&breaks)[..3]
        .iter()
        .map(|found| number(&found["usd"]))
        .sum();
    let advice = format!("3 breaks, ${usd:.2}: the system prompt holds a clock at line 3");
    assert_has(
        &cli(&proxy, &["breaks", "last"]),
        &[
            &advice,
            "call 4  system_changed",
            "    +The time is Mon 9:41.",
        ],
    );
}
