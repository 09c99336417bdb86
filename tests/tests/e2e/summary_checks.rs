//! Summaries that are bad, or never come.

use longhaul_sim::{Fault, ModelAnswer, RequestPurpose, SeenPrompt, SimApi, SimStop};
use longhaul_tests::Proxy;
use serde_json::json;

use crate::common::*;

const FLAW: &str = "this came from the bad summary";

/// A good summary, with `line` added to the section whose heading has `word`.
fn summary_with(prompt: &SeenPrompt, word: &str, line: &str) -> ModelAnswer {
    let heading = prompt
        .sections()
        .into_iter()
        .find(|heading| heading.to_lowercase().contains(word))
        .unwrap();
    ModelAnswer::text(
        ModelAnswer::summary(prompt)
            .text
            .replace(heading, &format!("{heading}\n- {line}")),
    )
}

fn flawed(prompt: &SeenPrompt) -> ModelAnswer {
    summary_with(prompt, "goal", FLAW)
}

/// The model gives `bad` once, and then a good summary. Only the good one may be used.
fn assert_rejected_and_retried(bad: fn(&SeenPrompt) -> ModelAnswer) {
    on_each_api(COMPACTING, |proxy, mut agent| {
        let mut attempts = 0;
        proxy.provider.set_summariser(move |prompt| {
            attempts += 1;
            if attempts == 1 {
                bad(prompt)
            } else {
                ModelAnswer::summary(prompt)
            }
        });
        let compacted = compact(&mut agent);
        assert!(checkpoint(&compacted).contains(SUMMARY_PROSE) && !compacted.prompt.contains(FLAW));
        let [first, retry] = &summaries(proxy)[..] else {
            panic!("{} attempts", summaries(proxy).len())
        };
        assert!(
            first.prompt.user_texts().last() != retry.prompt.user_texts().last(),
            "the retry does not say what was wrong"
        );
        assert_billed_truly(proxy);
    });
}

#[test]
fn a_summary_stopped_by_the_token_limit_is_rejected() {
    assert_rejected_and_retried(|prompt| flawed(prompt).stopped(SimStop::Length));
}

#[test]
fn a_blank_summary_is_rejected() {
    assert_rejected_and_retried(|_| ModelAnswer::text(" \n"));
}

#[test]
fn a_refusal_is_rejected() {
    assert_rejected_and_retried(|prompt| flawed(prompt).stopped(SimStop::Refusal));
    assert_rejected_and_retried(|_| {
        ModelAnswer::text(format!("I'm sorry, but I can't help with that; {FLAW}."))
    });
}

#[test]
fn a_tool_call_is_rejected() {
    assert_rejected_and_retried(|prompt| flawed(prompt).and_call("bash", json!({"command": "ls"})));
}

#[test]
fn a_summary_that_lacks_a_section_is_rejected() {
    assert_rejected_and_retried(|prompt| {
        let text = flawed(prompt).text;
        ModelAnswer::text(text.rsplit_once("\n## ").unwrap().0)
    });
}

#[test]
fn a_summary_no_smaller_than_its_source_is_rejected() {
    let proxy = Proxy::with_config(&COMPACTING.replace("30000", "14000"));
    proxy.provider.set_summariser(|prompt| {
        summary_with(prompt, "progress", &format!("{FLAW}\n- ").repeat(1300))
    });
    assert!(
        !compact(&mut proxy.agent(SimApi::Anthropic))
            .prompt
            .contains(FLAW)
    );
    assert!(
        summaries(&proxy)
            .iter()
            .any(|summary| summary.usage.output > 14_000)
    );
}

#[test]
fn a_rejected_summary_changes_nothing_and_is_not_paid_for_for_ever() {
    let proxy = Proxy::with_config(COMPACTING);
    proxy
        .provider
        .set_summariser(|prompt| flawed(prompt).stopped(SimStop::Length));
    let mut agent = proxy.agent(SimApi::Anthropic);
    let mut numbers = 0..;
    while summaries(&proxy).is_empty() {
        agent.shell("lint", report(numbers.next().unwrap()));
    }
    for _ in 0..40 {
        let request = agent.conversation.request();
        assert_eq!(agent.shell("true", "ok").request.body, request.body);
        proxy.advance(120);
    }
    assert!(
        summaries(&proxy).len() <= 8,
        "{} summaries were paid for",
        summaries(&proxy).len()
    );
}

#[test]
fn an_invented_file_name_or_rule_does_not_reach_the_view() {
    let inventions = [
        ("progress", "Rewrote src/phantom/gateway.rs", "phantom"),
        (
            "progress",
            "Renamed `parse_ghost_header`",
            "parse_ghost_header",
        ),
        (
            "constraint",
            "The user forbids deploying on Fridays without approval from legal",
            "Fridays",
        ),
    ];
    for (section, claim, telltale) in inventions {
        let proxy = Proxy::with_config(COMPACTING);
        proxy.provider.set_summariser(move |prompt| {
            let text = summary_with(prompt, section, claim).text;
            ModelAnswer::text(text.replacen(
                SUMMARY_PROSE,
                &format!("Linted src/module1.rs first.\n{SUMMARY_PROSE}"),
                1,
            ))
        });
        let compacted = compact(&mut proxy.agent(SimApi::Anthropic));
        assert!(!compacted.prompt.contains(telltale), "{claim}");
        assert!(
            compacted.prompt.contains("Linted src/module1.rs first"),
            "a true claim was lost beside {claim}"
        );
    }
}

#[test]
fn a_constraint_that_the_next_summary_forgets_is_carried_over() {
    const CONSTRAINT: &str = "Amounts stay integers, counted in cents";
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.user("Keep all amounts as integers, counted in cents.");
    proxy
        .provider
        .set_summariser(|prompt| summary_with(prompt, "constraint", CONSTRAINT));
    assert!(compact(&mut agent).prompt.contains(CONSTRAINT));
    proxy.provider.set_summariser(ModelAnswer::summary);
    assert!(compact(&mut agent).prompt.contains(CONSTRAINT));
}

#[test]
fn a_busy_provider_is_asked_again_only_after_a_wait() {
    for status in [429, 529] {
        let proxy = Proxy::with_config(&COMPACTING.replace("30000", "60000"));
        proxy.provider.fail_next(
            RequestPurpose::Summary,
            Fault::error(SimApi::Anthropic, status, "Busy."),
        );
        let mut agent = proxy.agent(SimApi::Anthropic);
        let mut numbers = 0..;
        while summaries(&proxy).is_empty() {
            lint_files(&mut agent, numbers.next());
        }
        for _ in 0..10 {
            proxy.advance(30);
            agent.shell("true", "ok");
        }
        let [refused, accepted] = &summaries(&proxy)[..] else {
            panic!("{} attempts", summaries(&proxy).len())
        };
        assert!(accepted.at >= refused.at + 7, "retry-after was ignored");
        assert!(
            agent.view().prompt.contains(SUMMARY_PROSE)
                || compact(&mut agent).prompt.contains(SUMMARY_PROSE)
        );
    }
}

#[test]
fn with_no_valid_summary_the_derived_part_serves_alone_and_the_user_is_told() {
    on_each_api(COMPACTING, |proxy, mut agent| {
        proxy.provider.set_summariser(|_| ModelAnswer::text(""));
        agent.user("Never push to main.");
        let compacted = (0..25)
            .map(|number| agent.shell("lint", report(number)))
            .last()
            .unwrap();
        assert!(
            proxy
                .provider
                .records_of(RequestPurpose::Step)
                .iter()
                .all(|step| step.usage.prompt() <= LIMIT)
        );
        assert!(
            compacted.prompt.contains("Never push to main.")
                && !proxy.paths_in(checkpoint(&compacted)).is_empty()
        );
        assert!(
            checkpoint(&compacted).to_lowercase().contains("no summary"),
            "{}",
            checkpoint(&compacted)
        );
        proxy.wait_for_log("WARN");
    });
}

#[test]
fn a_warm_summary_is_tried_flattened_whatever_the_server_answers() {
    let page = |status| {
        Fault::Reply(longhaul_sim::SimReply::new(
            status,
            "text/html",
            vec!["<p>No.</p>".into()],
        ))
    };
    let busy = Fault::error(SimApi::Chat, 429, "Busy.");
    for fault in [
        page(200),
        page(403),
        page(500),
        page(502),
        page(503),
        Fault::Reset,
        busy,
    ] {
        let proxy = Proxy::with_config(COMPACTING);
        let label = format!("{fault:?}");
        proxy.provider.fail_when(move |record| {
            (record.purpose == RequestPurpose::Summary && !record.prompt.calls().is_empty())
                .then(|| fault.clone())
        });
        let mut agent = proxy.agent(SimApi::Chat);
        let is_flattened =
            |summary: &std::sync::Arc<longhaul_sim::SeenCall>| summary.prompt.calls().is_empty();
        let has_one = (0..40).any(|number| {
            proxy.advance(40);
            agent.shell(&format!("lint src/module{number}.rs"), report(number));
            summaries(&proxy).iter().any(is_flattened)
        });
        assert!(has_one && !is_flattened(&summaries(&proxy)[0]), "{label}");
    }
}
