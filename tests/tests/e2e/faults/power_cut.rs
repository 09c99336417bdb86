//! What a power cut leaves: a store without its last commits, and files whose bytes never reached the disk.

use std::fs;
use std::path::Path;

use longhaul_tests::{Proxy, files_under};

use super::*;
use crate::common::*;

const STORE_FILES: [&str; 2] = ["longhaul.db", "longhaul.db-wal"];

/// Runs `work`, cuts the power, and starts again on the store as it was before.
fn lose_the_commits_of<T>(proxy: &Proxy, work: impl FnOnce() -> T) -> T {
    proxy.settle();
    proxy.kill();
    let on_disk = STORE_FILES
        .map(|name| proxy.data_dir().join(name))
        .map(|path| (fs::read(&path).unwrap(), path));
    proxy.restart();
    let outcome = work();
    proxy.kill();
    on_disk
        .into_iter()
        .for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    fs::remove_file(proxy.data_dir().join("longhaul.db-shm")).unwrap();
    proxy.restart();
    outcome
}

fn damage_spill_files(proxy: &Proxy, damage: fn(&Path)) {
    files_under(&proxy.data_dir().join("spill"))
        .iter()
        .for_each(|path| damage(path));
}

fn zero(path: &Path) {
    fs::write(path, vec![0; fs::read(path).unwrap().len()]).unwrap();
}

#[test]
fn a_file_that_is_missing_empty_short_or_zeroed_is_whole_after_the_next_request() {
    let proxy = Proxy::with_config(SPILLING);
    let (agent, before) = agent_with_a_spill(&proxy);
    let damages: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, &fs::read(path).unwrap()[..4096]).unwrap(),
        zero,
    ];
    for damage in damages {
        proxy.kill();
        damage_spill_files(&proxy, damage);
        proxy.restart();
        assert_eq!(agent.view().request.body, before.request.body);
        assert!(named_file(&proxy, before.prompt.results()[0]) == large("first"));
    }
}

#[test]
fn an_edit_that_is_made_again_does_not_trust_the_file_of_its_lost_twin() {
    let proxy = Proxy::with_config(SPILLING);
    let (mut agent, _) = agent_with_a_spill(&proxy);
    lose_the_commits_of(&proxy, || {
        step_with(&mut agent, "second");
        damage_spill_files(&proxy, zero);
    });
    assert!(named_file(&proxy, agent.view().prompt.results()[1]) == large("second"));
}

#[test]
fn losing_edits_that_thinking_was_signed_against_costs_one_hidden_retry() {
    let proxy = Proxy::with_config(SPILLING);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    lose_the_commits_of(&proxy, || {
        ["second", "third"].map(|label| step_with(&mut agent, label))
    });

    agent.expects_refusals = true;
    let recovered = agent.view();
    assert_eq!(recovered.prompt.results()[0], before.prompt.results()[0]);
    assert!(
        step_with(&mut agent, "fourth")
            .prompt
            .extends(&recovered.prompt)
    );
    assert_eq!(proxy.provider.refusals().len(), 1);
    assert_healthy(&proxy);
}
