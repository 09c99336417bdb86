//! Requests of one conversation that arrive together.

use std::sync::Barrier;

use super::*;
use crate::common::*;

/// Sends all at once, and returns what the provider got.
fn send_together(proxy: &Proxy, requests: &[SimRequest]) -> Vec<Arc<SeenCall>> {
    proxy.provider.take_records();
    let start = Barrier::new(requests.len());
    std::thread::scope(|scope| {
        for request in requests {
            scope.spawn(|| {
                start.wait();
                assert_eq!(proxy.send(request).status, 200);
            });
        }
    });
    assert_eq!(proxy.provider.refusals(), [""; 0]);
    proxy.provider.take_records()
}

#[test]
fn copies_of_one_request_all_get_the_same_new_edit() {
    on_each_api(SPILLING, |proxy, mut agent| {
        for round in 0..3 {
            agent.shell("make", large(&format!("round{round}")));
            let seen = send_together(proxy, &vec![agent.conversation.request(); 6]);
            let later = agent.view();
            assert!(
                seen.iter()
                    .all(|record| record.request.body == later.request.body)
            );
            assert!(!later.prompt.contains(&large(&format!("round{round}"))));
        }
        assert_eq!(request_counts(proxy).len(), 1);
    });
}

#[test]
fn copies_of_one_request_all_get_the_same_cut() {
    let proxy = Proxy::with_config(PRUNING);
    let mut agent = proxy.agent(SimApi::Anthropic);
    lint_files(&mut agent, 0..20);
    proxy.advance(LONG_PAUSE);
    let seen = send_together(&proxy, &vec![agent.conversation.request(); 6]);
    let later = agent.view();
    assert!(!later.prompt.contains(&report(0)));
    assert!(
        seen.iter()
            .all(|record| record.prompt.text() == later.prompt.text())
    );
}

#[test]
fn branches_that_race_share_their_past_and_each_keep_their_own_edits() {
    let proxy = Proxy::with_config(SPILLING);
    let (trunk, before) = agent_with_a_spill(&proxy);
    let mut branches = vec![trunk; 5];
    for (number, branch) in branches.iter_mut().enumerate() {
        branch.shell(
            &format!("make part{number}"),
            large(&format!("part{number}")),
        );
    }
    let requests: Vec<SimRequest> = branches
        .iter()
        .map(|branch| branch.conversation.request())
        .collect();
    let seen = send_together(&proxy, &requests);
    proxy.restart();
    for (number, branch) in branches.iter().enumerate() {
        let later = branch.view();
        assert!(later.prompt.extends(&before.prompt));
        assert!(
            seen.iter()
                .any(|record| record.request.body == later.request.body)
        );
        assert!(named_file(&proxy, later.prompt.results()[1]) == large(&format!("part{number}")));
    }
}
