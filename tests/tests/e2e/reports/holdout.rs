//! The holdout, on fleets of agents that act differently when their output is shortened.

use longhaul_sim::{SimApi, SimClient};
use longhaul_tests::{Agent, Proxy, Setup, lines};
use serde_json::Value;

use super::{assert_has, cli, number};
use crate::common::{SPILLING, set_header};

const HALF: &str = "holdout.share = 0.5\n";

fn start(proxy: &Proxy, job: usize) -> Agent<'_> {
    let mut conversation = SimClient::new(SimApi::Chat);
    conversation.user(format!("Do job {job}."));
    Agent::new(proxy, conversation)
}

/// Reads a long log, and tells whether the model saw all of it.
fn sees_all(agent: &mut Agent, job: usize) -> bool {
    let log = lines(&format!("job{job}"), 20_000 + job % 7 * 100);
    agent.shell("cat build.log", log.as_str());
    agent.shell("make", "ok").prompt.contains(&log)
}

/// Plays until each arm is large enough, and gives the comparison and the number held out.
fn fleet(config: &str, more_calls_if_shortened: usize) -> (Proxy, Value, usize) {
    let proxy = Proxy::with_config(&format!("{HALF}{config}"));
    let mut whole = 0;
    let mut job = 0;
    let comparison = loop {
        let mut agent = start(&proxy, job);
        let is_whole = sees_all(&mut agent, job);
        for search in (0..more_calls_if_shortened).filter(|_| !is_whole) {
            agent.shell(
                &format!("grep -n part{search} build.log"),
                lines("found", 8000),
            );
        }
        agent.next_turn("Thanks.");
        whole += usize::from(is_whole);
        job += 1;
        let comparison = proxy.api("cost")["holdout"]["comparisons"][0].take();
        if ["held_out", "edited"]
            .iter()
            .all(|arm| number(&comparison[arm]["conversations"]) >= 20.0)
        {
            break comparison;
        }
        assert_eq!(comparison["finding"], "too_few");
    };
    (proxy, comparison, whole)
}

#[test]
fn it_finds_a_saving_and_its_held_out_arm_is_the_one_that_was_left_alone() {
    let (proxy, comparison, whole) = fleet(SPILLING, 0);
    assert_eq!(
        (&comparison["finding"], &comparison["held_out"]["turns"]),
        (&"lower".into(), &whole.into())
    );
    let paid =
        |arm: &str| number(&comparison[arm]["usd_per_turn"]) * number(&comparison[arm]["turns"]);
    super::assert_close(
        paid("held_out") + paid("edited"),
        proxy.provider.total_usd(),
    );
    assert_has(
        &cli(&proxy, &["cost"]),
        &[
            "holding out 50%",
            "lowered the cost of a turn: -",
            "at 95% confidence",
        ],
    );
}

#[test]
fn it_finds_a_loss_that_the_direct_runs_estimate_cannot_see() {
    let (proxy, comparison, _) = fleet(SPILLING, 3);
    assert_eq!(
        (
            &comparison["finding"],
            number(&comparison["calls"]["estimate"]).round()
        ),
        (&"higher".into(), 1.0)
    );
    assert!(number(&proxy.api("cost")["net_saving_usd"]) > 0.0);
    assert_has(&cli(&proxy, &["cost"]), &["RAISED the cost of a turn: +"]);
}

#[test]
fn it_finds_no_effect_where_nothing_is_edited() {
    let (_, comparison, _) = fleet("spill.enabled = false", 0);
    // One fleet in twenty has an interval that misses zero, but never by much.
    assert!(
        number(&comparison["cost"]["least"]) > -0.05 && number(&comparison["cost"]["most"]) < 0.05,
        "{comparison}"
    );
}

#[test]
fn an_arm_outlasts_a_restart_and_takes_in_sub_agents_but_no_older_conversation() {
    let proxy = Proxy::with_config(SPILLING);
    let mut older: Vec<Agent> = (100..108).map(|job| start(&proxy, job)).collect();
    older
        .iter_mut()
        .for_each(|agent| drop(agent.shell("ls", "src")));
    assert_eq!(proxy.api("cost")["holdout"], Value::Null);
    proxy.advance(60);
    let restart = |config: &str| proxy.restart_with(Setup::config(&format!("{config}{SPILLING}")));
    restart(HALF);
    assert!(
        older
            .iter_mut()
            .zip(100..)
            .all(|(agent, job)| !sees_all(agent, job))
    );

    let in_session = |job: usize, session: usize| {
        let mut agent = start(&proxy, job);
        set_header(
            &mut agent,
            "x-claude-code-session-id",
            &format!("s{session}"),
        );
        agent
    };
    let mut parents: Vec<Agent> = (0..8).map(|job| in_session(job, job)).collect();
    let arms: Vec<bool> = parents
        .iter_mut()
        .zip(0..)
        .map(|(agent, job)| sees_all(agent, job))
        .collect();
    proxy.settle();
    restart(HALF);
    for (job, parent) in parents.iter_mut().enumerate() {
        let mut child = in_session(job + 20, job);
        set_header(&mut child, "x-claude-code-agent-id", "a1");
        assert_eq!(
            [sees_all(parent, job + 10), sees_all(&mut child, job + 20)],
            [arms[job]; 2]
        );
    }
    assert_has(
        &cli(&proxy, &["cost"]),
        &["Too few to tell: each arm needs at least 20"],
    );

    restart("");
    assert!(
        parents
            .iter_mut()
            .zip(30..)
            .all(|(agent, job)| !sees_all(agent, job))
    );
    assert!(proxy.api("cost")["holdout"]["until"].is_number());
}
