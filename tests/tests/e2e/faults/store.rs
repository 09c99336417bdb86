//! A store that is locked, deleted, corrupt or cannot be made.

use std::fs;

use longhaul_sim::SimApi;
use longhaul_tests::Proxy;
use rusqlite::Connection;

use super::*;
use crate::common::*;

const PAGE_BYTES: usize = 4096;

fn open_store(proxy: &Proxy) -> Connection {
    Connection::open(proxy.data_dir().join("longhaul.db")).unwrap()
}

/// The log and the dashboard tell of a store that was replaced, and the proxy is healthy.
#[track_caller]
fn assert_announced(proxy: &Proxy, words: &str) {
    assert_healthy(proxy);
    proxy.wait_for_log(words);
    let told = proxy.api("pulse")["announcements"].take();
    assert!(
        told[0]["text"].as_str().unwrap().contains(words) && told[1].is_null(),
        "{told}"
    );
}

#[test]
fn a_locked_store_keeps_the_edits_in_force_makes_no_new_one_and_loses_no_row() {
    let proxy = Proxy::with_config(SPILLING);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    agent.shell("make second", large("second"));
    proxy.settle();
    let lock = open_store(&proxy);
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    let locked = agent.view();
    assert!(locked.prompt.extends(&before.prompt) && locked.prompt.contains(&large("second")));
    assert_reported(&proxy, "busy or locked");

    drop(lock);
    assert_healthy(&proxy);
    let after = step_with(&mut agent, "third");
    assert!(after.prompt.extends(&locked.prompt) && !after.prompt.contains(&large("third")));
    assert_healthy(&proxy);
    assert_billed_truly(&proxy);
}

#[test]
fn a_deleted_data_folder_is_made_again_with_the_edits_and_files_in_force() {
    let proxy = Proxy::with_config(SPILLING);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    // In one step, since the proxy may make the folder again at any moment.
    fs::rename(proxy.data_dir(), proxy.home().join("gone")).unwrap();
    fs::remove_dir_all(proxy.home().join("gone")).unwrap();
    assert_announced(&proxy, "the store was deleted");

    let after = step_with(&mut agent, "second");
    assert!(after.prompt.extends(&before.prompt));
    assert_eq!(
        named_file(&proxy, after.prompt.results()[0]),
        large("first")
    );
    assert_eq!(
        named_file(&proxy, after.prompt.results()[1]),
        large("second")
    );

    proxy.restart();
    assert_eq!(agent.view().request.body, after.request.body);
}

#[test]
fn a_store_that_is_corrupt_at_the_start_is_set_aside() {
    let proxy = Proxy::with_config(SPILLING);
    proxy.kill();
    fs::remove_dir_all(proxy.data_dir()).unwrap();
    fs::create_dir(proxy.data_dir()).unwrap();
    fs::write(proxy.data_dir().join("longhaul.db"), large("garbage")).unwrap();
    proxy.restart();

    agent_with_a_spill(&proxy);
    assert_announced(&proxy, "longhaul.db.corrupt-1");
    assert_eq!(
        fs::read_to_string(proxy.data_dir().join("longhaul.db.corrupt-1")).unwrap(),
        large("garbage")
    );
}

#[test]
fn damage_that_is_met_while_serving_sets_the_store_aside_and_keeps_the_edits_in_use() {
    let proxy = Proxy::with_config(SPILLING);
    let (mut agent, before) = agent_with_a_spill(&proxy);
    proxy.kill();
    let select = "SELECT rootpage FROM sqlite_schema WHERE name = 'slot_sums'";
    let page: u32 = open_store(&proxy)
        .query_row(select, [], |row| row.get(0))
        .unwrap();
    let path = proxy.data_dir().join("longhaul.db");
    let damage = [0xff; PAGE_BYTES];
    let mut bytes = fs::read(&path).unwrap();
    let start = (page as usize - 1) * PAGE_BYTES;
    bytes[start..][..PAGE_BYTES].copy_from_slice(&damage);
    fs::write(&path, bytes).unwrap();
    proxy.restart();
    assert_eq!(agent.view().request.body, before.request.body);

    proxy.wait_for_log("longhaul.db.corrupt-1");
    assert_announced(&proxy, "the store was corrupt");
    let aside = fs::read(proxy.data_dir().join("longhaul.db.corrupt-1")).unwrap();
    assert!(aside[start..].starts_with(&damage));
    let after = step_with(&mut agent, "second");
    assert!(after.prompt.extends(&before.prompt) && !after.prompt.contains(&large("second")));
}

#[test]
fn requests_pass_while_no_store_can_be_made_and_their_rows_are_written_later() {
    let proxy = Proxy::with_config(SPILLING);
    proxy.kill();
    fs::remove_dir_all(proxy.data_dir()).unwrap();
    fs::write(proxy.data_dir(), "a file where the folder should be").unwrap();
    proxy.restart();

    let mut agent = proxy.agent(SimApi::Anthropic);
    let without = step_with(&mut agent, "first");
    assert_eq!(without.request.body, agent.conversation.request().body);
    assert_reported(&proxy, "the store cannot be used");

    agent.shell("true", "ok");
    fs::remove_file(proxy.data_dir()).unwrap();
    let with = step_with(&mut agent, "second");
    assert!(with.prompt.extends(&without.prompt) && !with.prompt.contains(&large("second")));
    assert_billed_truly(&proxy);
    assert_healthy(&proxy);
}
