//! `longhaul quiz`, with a model that says what the test tells it to.

use longhaul_sim::{ModelAnswer, SimApi};
use longhaul_tests::{Finished, Proxy, Setup};
use serde_json::{Value, json};

use super::{assert_close, assert_has, number, work};
use crate::common::{PRUNING, on_each_api, prune, report};

const KEY: &str = "sk-quiz-key";

fn quiz(proxy: &Proxy, args: &[&str], input: &str) -> Finished {
    proxy.settle();
    let mut command = proxy.command(&[&["quiz", "last"], args].concat());
    command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)));
    Finished::run(command, input)
}

fn script(proxy: &Proxy) {
    let questions = json!([
        {"question": "What was asked first?", "expected": "To fix the build"},
        {"question": "How many warnings had module0?", "expected": 4711},
    ]);
    let answers = json!([{"number": 1, "answer": "Fix the build"}]);
    // A lenient grader must not pass an answer that was never given.
    let grades = json!([{"number": 2, "correct": true}, {"number": 1, "correct": true}]);
    let mut replies = [
        format!("Here [as asked]:\n```json\n{questions}\n```"),
        answers.to_string(),
        grades.to_string(),
    ]
    .into_iter();
    proxy
        .provider
        .set_model(move |_| ModelAnswer::text(replies.next().unwrap()));
}

#[test]
fn questions_come_from_the_history_and_answers_from_the_view_and_only_the_bill_changes() {
    on_each_api(PRUNING, |proxy, mut agent| {
        let view = prune(proxy, &mut agent);
        let calls = proxy.provider.records().len();
        let spent = proxy.api("cost");
        script(proxy);
        let finished = quiz(proxy, &[], "y\n");
        assert_has(
            &finished.stderr,
            &["three calls", "cost about $", "Go ahead?"],
        );
        let forgotten =
            "How many warnings had module0?\n  In the history: 4711\n  From the view:  unknown";
        let printed = finished.success();
        assert_has(
            &printed,
            &["1 of 2 questions right", "(50%)", forgotten, "Cost: $"],
        );
        assert!(!printed.contains("asked first"), "{printed}");

        let [asking, answering, grading] = &proxy.provider.records()[calls..] else {
            panic!("not three calls")
        };
        assert!(
            asking.prompt.contains(&report(0))
                && asking
                    .request
                    .headers
                    .iter()
                    .any(|(_, it)| it.contains(KEY))
        );
        assert!(
            answering.prompt.contains(&report(19))
                && answering.prompt.contains("How many warnings")
        );
        assert!(!answering.prompt.contains(&report(0)) && !answering.prompt.contains("\"4711\""));
        assert!(grading.prompt.contains("\"4711\""));

        let cost = proxy.api("cost");
        assert_eq!(
            (&cost["check_calls"], &cost["direct_estimate_usd"]),
            (&json!(3), &spent["direct_estimate_usd"])
        );
        assert!(number(&cost["total_usd"]) > number(&spent["total_usd"]));
        assert_eq!(agent.view().request.body, view.request.body);
        assert_has(
            proxy.api("conversations/last")["notices"][0]["text"]
                .as_str()
                .unwrap(),
            &[forgotten],
        );
    });
}

#[test]
fn nothing_is_sent_without_an_edit_a_key_and_a_yes_and_a_bad_reply_is_named() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    work(&mut agent, "one", 100);
    assert_has(&quiz(&proxy, &["--yes"], "").stderr, &["nothing to test"]);
    prune(&proxy, &mut agent);
    let calls = proxy.provider.records().len();
    assert_has(
        &quiz(&proxy, &[], "\n").stderr,
        &["cost about $", "nothing was sent"],
    );
    assert_has(
        &proxy.cli(&["quiz", "last", "--yes"]).stderr,
        &["ANTHROPIC_API_KEY is not set"],
    );
    assert_eq!(proxy.provider.records().len(), calls);

    proxy
        .provider
        .answer_next(ModelAnswer::text("I would rather not."));
    assert_has(
        &quiz(&proxy, &["--yes"], "").stderr,
        &["stopped after costing $", "I would rather not."],
    );

    script(&proxy);
    let billed = proxy.provider.total_usd();
    let score: Value =
        serde_json::from_str(&quiz(&proxy, &["--yes", "--json"], "").success()).unwrap();
    assert_eq!(
        (&score["correct"], &score["questions"][1]["correct"]),
        (&json!(1), &json!(false))
    );
    assert_close(number(&score["usd"]), proxy.provider.total_usd() - billed);
    assert_close(
        number(&proxy.api("cost")["total_usd"]),
        proxy.provider.total_usd(),
    );

    proxy.restart_with(Setup::config(&format!("{PRUNING}budget.daily_usd = 0.001")));
    let calls = proxy.provider.records().len();
    assert_has(
        &quiz(&proxy, &["--yes"], "").stderr,
        &["budget of $0.0010 is spent"],
    );
    assert_eq!(proxy.provider.records().len(), calls);
}
