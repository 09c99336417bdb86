//! Quota, the harm meter, the holdout and a quiz's score, kept by some replicas and read on another.

use longhaul_sim::{ModelAnswer, SimApi, SimClient};
use longhaul_tests::lines;

use crate::fleet::{Fleet, SMALL_SPILL};

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_agree_on_each_conversations_arm_and_report_its_quota_harm_and_quiz() {
    let fleet = Fleet::start(&format!("{SMALL_SPILL}\nholdout.share = 0.5"));
    let mut arms = [0; 2];
    // It ends on a conversation that was edited.
    for job in 0.. {
        let used = format!("{:.2}", 0.02 * job as f64);
        fleet
            .provider
            .reply_with_header("anthropic-ratelimit-unified-5h-utilization", &used);
        let mut conversation = SimClient::new(SimApi::Anthropic);
        let log = lines(&format!("job{job}"), 9000);
        conversation
            .headers
            .push(("authorization".into(), "Bearer sk-ant-oat01-dummy".into()));
        conversation.user(format!("Do job {job}."));
        for replica in [0, 1] {
            let mut agent = fleet.on(replica, &conversation);
            agent.shell("cat build.log", log.as_str());
            conversation = agent.conversation;
            fleet.advance_to(fleet.provider.now() + 1);
        }
        let view = fleet.on(2, &conversation).view();
        fleet.advance_to(fleet.provider.now() + 1);
        let whole = view
            .prompt
            .results()
            .iter()
            .filter(|result| **result == log)
            .count();
        assert_ne!(whole, 1, "the replicas differ on its arm");
        arms[whole / 2] += 1;
        if whole == 0 && arms[1] > 0 && job >= 3 {
            break;
        }
    }
    let reader = &fleet.replicas[0];
    let cost = reader.api("cost");
    let comparison = &cost["holdout"]["comparisons"][0];
    assert_eq!(
        [
            &comparison["edited"]["turns"],
            &comparison["held_out"]["turns"]
        ],
        [arms[0], arms[1]].map(serde_json::Value::from).each_ref()
    );
    assert!(
        cost["accounts"][0]["meters"][0]["used"].as_f64() >= Some(0.06),
        "{cost}"
    );
    assert!(
        cost["quota_estimates"][0]["used"]["least"].as_f64() > Some(0.0),
        "{cost}"
    );

    let reply = r#"[{"question": "Which job?", "expected": "The last", "number": 1, "answer": "The last", "correct": true}]"#;
    fleet.provider.set_model(move |_| ModelAnswer::text(reply));
    reader
        .cli(&[
            "quiz",
            "last",
            "--yes",
            "--key-variable",
            "LONGHAUL_MACHINE",
        ])
        .success();
    let story = reader.api("conversations/last");
    assert!(
        story["quota"]["used"].is_object() && story["harm"]["removed"]["reads"] == 1,
        "{story}"
    );
    assert!(
        story["notices"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("1 of 1 question right"),
        "{story}"
    );
}
