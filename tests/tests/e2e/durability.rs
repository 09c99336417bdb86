//! What survives a crash, a change of settings and a second process.

use longhaul_sim::{Fault, RequestPurpose, SimApi, StallGate, WorkScript};
use longhaul_tests::{Proxy, Setup, lines};

use crate::common::*;

#[test]
fn a_kill_in_mid_conversation_leaves_the_same_view_and_a_warm_cache() {
    on_each_api(PRUNING, |proxy, mut agent| {
        let before = prune(proxy, &mut agent);
        proxy.restart();
        let after = agent.view();
        assert!(after.prompt.extends(&before.prompt) && before.prompt.extends(&after.prompt));
        assert!(after.usage.cache_read + 128 > before.usage.prompt());
    });
}

#[test]
fn an_edit_is_stored_before_it_is_sent() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell("make", lines("row", 30_000));
        proxy.provider.fail_next(
            RequestPurpose::Step,
            Fault::StallAfter(2, StallGate::default()),
        );
        let _unfinished = proxy.open(&agent.conversation.request());
        let sent = proxy.provider.last().unwrap();
        proxy.restart_with(Setup::config("spill.enabled = false"));
        assert_eq!(agent.view().request.body, sent.request.body);
        assert_eq!(
            named_file(proxy, sent.prompt.results()[0]),
            lines("row", 30_000)
        );
    });
}

#[test]
fn edits_outlive_a_change_of_settings() {
    on_each_api(PRUNING, |proxy, mut agent| {
        let before = prune(proxy, &mut agent);
        proxy.restart_with(Setup::config(
            "prune.enabled = false\nspill_dir = \"{home}/elsewhere\"",
        ));
        assert!(
            lint_files(&mut agent, 20..22)[1]
                .prompt
                .extends(&before.prompt)
        );
    });
}

#[test]
fn restarts_change_no_decision() {
    let sizes = |restart_every: usize| -> Vec<usize> {
        let proxy = Proxy::with_config(PRUNING);
        let mut agent = proxy.agent(SimApi::Anthropic);
        let play = |(index, step)| {
            if index % restart_every == 0 {
                proxy.settle();
                proxy.restart();
            }
            agent.step(&step).prompt.text().len()
        };
        WorkScript::new(3).take(70).enumerate().map(play).collect()
    };
    let steady = sizes(usize::MAX);
    assert!(!steady.is_sorted(), "the script had no cut");
    assert_eq!(sizes(6), steady);
}

#[test]
fn a_second_process_on_the_same_data_sends_the_same_view() {
    let proxy = Proxy::with_config(SPILLING);
    let second = proxy.another_process();
    let mut agent = proxy.agent(SimApi::Anthropic);
    for round in 0..4 {
        agent.shell("make", lines(&format!("round{round}"), 30_000));
        let request = agent.conversation.request();
        proxy.provider.take_records();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!(
                    longhaul_tests::send(&second.url, &request).unwrap().status,
                    200
                )
            });
            assert_eq!(proxy.send(&request).status, 200);
        });
        let [one, other] = &proxy.provider.records()[..] else {
            panic!("a request was retried")
        };
        assert_eq!(one.request.body, other.request.body);
        assert!(one.request.body.len() < request.body.len());
    }
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let proxy = Proxy::start();
    proxy.kill();
    let is_database =
        |path: &std::path::PathBuf| std::fs::read(path).unwrap().starts_with(b"SQLite format 3");
    let path = longhaul_tests::files_under(&proxy.data_dir())
        .into_iter()
        .find(is_database)
        .unwrap();
    rusqlite::Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 9999)
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    let finished = proxy.cli(&["serve"]);
    assert!(
        finished.code != Some(0) && finished.stderr.contains("newer"),
        "{finished:?}"
    );
    assert!(std::fs::read(&path).unwrap() == before);
}
