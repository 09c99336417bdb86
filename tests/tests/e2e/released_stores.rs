//! A store that a release wrote must open in every later one, and give the same views.
//!
//! Never change a folder under `tests/stores`. A release with a new format adds one, by running the ignored test.

use std::fs;
use std::path::{Path, PathBuf};

use longhaul_sim::{SimApi, SimRequest};
use longhaul_tests::{Proxy, Setup, lines};
use serde_json::{Value, json};

use crate::common::*;

const SETTINGS: &str = "machine = 'fixture'\ncache.markers = false\npreset = 'thrifty'\n";

fn stores() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("stores")
}

fn unpacked(path: PathBuf) -> Vec<u8> {
    zstd::decode_all(&fs::read(path).unwrap()[..]).unwrap()
}

fn check(folder: &Path) {
    let proxy = Proxy::start();
    proxy.kill();
    fs::remove_dir_all(proxy.data_dir())
        .and_then(|()| fs::create_dir(proxy.data_dir()))
        .unwrap();
    fs::write(
        proxy.data_dir().join("longhaul.db"),
        unpacked(folder.join("longhaul.db.zst")),
    )
    .unwrap();
    let known: Value = serde_json::from_slice(&unpacked(folder.join("known.json.zst"))).unwrap();
    proxy.provider.set_now(known["now"].as_u64().unwrap());
    // New cuts are this release's own business.
    proxy.restart_with(Setup::config("").arg("--observe"));

    assert_close(
        cost(&proxy, "total_usd"),
        known["total_usd"].as_f64().unwrap(),
        1e-9,
    );
    assert_eq!(json!(request_counts(&proxy)), known["requests"]);
    assert!(
        proxy
            .cli(&["search", "module3"])
            .success()
            .contains("module3")
    );
    let by_stem = proxy
        .cli(&["search", "--speaker", "user", "fixing", "builds"])
        .success();
    assert_eq!(
        by_stem.matches("\n    Fix the build.").count(),
        SimApi::ALL.len(),
        "{by_stem}"
    );
    for exchange in known["exchanges"].as_array().unwrap() {
        let text = |name: &str| exchange[name].as_str().unwrap().to_owned();
        let headers = serde_json::from_value(exchange["headers"].clone()).unwrap();
        assert_eq!(
            proxy
                .send(&SimRequest {
                    headers,
                    ..SimRequest::post(text("path"), text("sent"))
                })
                .status,
            200
        );
        assert!(
            proxy.provider.last().unwrap().request.body == text("forwarded"),
            "{} got another view",
            text("path")
        );
    }
    assert_eq!(proxy.provider.refusals(), [""; 0]);
}

#[test]
fn each_opens_and_forwards_its_conversations_byte_for_byte() {
    let folders: Vec<PathBuf> = fs::read_dir(stores())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| check(folder));
}

/// A data folder with the store of this format.
fn lay_out(format: u32, folder: &Path) -> String {
    fs::create_dir_all(folder).unwrap();
    fs::write(
        folder.join("longhaul.db"),
        unpacked(stores().join(format!("format-{format}/longhaul.db.zst"))),
    )
    .unwrap();
    folder.display().to_string()
}

#[test]
fn the_second_cause_of_a_break_outlives_the_upgrade() {
    let proxy = Proxy::start();
    proxy.kill();
    fs::remove_dir_all(proxy.data_dir()).unwrap();
    lay_out(2, &proxy.data_dir());
    let add = "INSERT INTO second_causes SELECT tenant, id, 'tools_changed' FROM calls WHERE break_cause = 'expired' LIMIT 1";
    assert_eq!(
        rusqlite::Connection::open(proxy.data_dir().join("longhaul.db"))
            .unwrap()
            .execute(add, []),
        Ok(1)
    );
    proxy.restart();
    assert_eq!(
        proxy
            .api("breaks")
            .as_array()
            .unwrap()
            .iter()
            .filter(|found| found["also"] == "tools_changed")
            .count(),
        1
    );
}

#[test]
fn forgetting_a_conversation_deletes_the_upgrade_backup_only_if_that_holds_it() {
    let proxy = Proxy::start();
    proxy.kill();
    fs::remove_dir_all(proxy.data_dir()).unwrap();
    lay_out(1, &proxy.data_dir());
    proxy.restart();
    let backup = proxy.data_dir().join("longhaul.db.backup-1");
    let old = proxy.api("conversations")[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut agent = proxy.agent(SimApi::Chat);
    agent.conversation.messages.clear();
    agent.user("This came after the upgrade.");
    agent.view();
    proxy.settle();

    let new = proxy.cli(&["search", "upgrade"]).success();
    assert!(
        !proxy
            .cli(&["forget", &new[..8]])
            .success()
            .contains("backup")
            && backup.exists()
    );
    assert!(
        proxy
            .cli(&["forget", &old])
            .success()
            .contains("longhaul.db.backup-1")
            && !backup.exists()
    );
}

#[test]
fn a_backup_in_an_older_format_is_restored_unchanged_and_takes_the_next_copy() {
    let proxy = Proxy::start();
    let backup = proxy.home().join("backup");
    let live = proxy.data_dir().display().to_string();
    let name = lay_out(2, &backup);
    let before = fs::read(backup.join("longhaul.db")).unwrap();
    proxy.cli(&["store", "copy", &name, &live]).success();
    assert!(
        proxy
            .cli(&["search", "module3"])
            .success()
            .contains("module3")
    );
    assert!(fs::read(backup.join("longhaul.db")).unwrap() == before);
    assert!(
        proxy
            .cli(&["store", "copy", &live, &name])
            .success()
            .contains("conversations: 0, calls: 0")
    );
}

#[test]
#[ignore = "adds this release's store to tests/stores"]
fn one_that_this_release_writes_passes_too() {
    let proxy = Proxy::start();
    let mut exchanges = Vec::new();
    for api in SimApi::ALL {
        let mut agent = proxy.agent(api);
        agent.user(&format!("This task is on {api:?}."));
        let mut keep = |agent: &longhaul_tests::Agent| {
            let forwarded = agent.view();
            let SimRequest {
                path,
                headers,
                body,
                ..
            } = agent.conversation.request();
            let [sent, forwarded] =
                [&body, &forwarded.request.body].map(|bytes| str::from_utf8(bytes).unwrap());
            assert!(forwarded.len() < sent.len());
            exchanges.push(
                json!({"path": path, "headers": headers, "sent": sent, "forwarded": forwarded}),
            );
        };
        for settings in [SPILLING, PRUNING, COMPACTING] {
            let settings = settings.replace("preset = \"thrifty\"\n", "");
            proxy.settle();
            proxy.restart_with(Setup::config(&format!("{SETTINGS}{settings}")));
            match settings.as_str() {
                SPILLING => agent.shell("make", lines("row", 30_000)),
                COMPACTING => compact(&mut agent),
                _ => prune(&proxy, &mut agent),
            };
            keep(&agent);
        }
    }
    let total_usd = cost(&proxy, "total_usd");
    let requests = request_counts(&proxy);
    let known = json!({"now": proxy.provider.now(), "total_usd": total_usd, "requests": requests, "exchanges": exchanges});
    proxy.kill();

    let whole = proxy.home().join("whole.db");
    let store = rusqlite::Connection::open(proxy.data_dir().join("longhaul.db")).unwrap();
    store
        .pragma_update(None, "wal_checkpoint", "TRUNCATE")
        .unwrap();
    fs::copy(proxy.data_dir().join("longhaul.db"), &whole).unwrap();
    let format: u32 = store
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    let folder = stores().join(format!("format-{format}"));
    fs::create_dir(&folder).expect("this format has no store yet");
    for (name, bytes) in [
        ("longhaul.db.zst", fs::read(whole).unwrap()),
        ("known.json.zst", known.to_string().into()),
    ] {
        fs::write(folder.join(name), zstd::encode_all(&bytes[..], 19).unwrap()).unwrap();
    }
    check(&folder);
}
