//! What is kept of conversations: export, search, forgetting, retention and the room that it all takes.

use longhaul_sim::{ClientMessage, ModelAnswer, SimApi};
use longhaul_tests::{Agent, Finished, Proxy, files_under, lines};
use serde_json::{Value, json};

use crate::common::*;

const HOUR: u64 = 3600;
const DAY: u64 = 86_400;

#[track_caller]
fn cli(proxy: &Proxy, args: &[&str]) -> String {
    proxy.settle();
    proxy.cli(args).success()
}

fn starting<'a>(proxy: &'a Proxy, task: &str) -> Agent<'a> {
    let mut agent = proxy.agent(SimApi::Anthropic);
    agent.conversation.messages.clear();
    agent.user(task);
    agent
}

/// The titles of the conversations that have these words, newest first.
fn search(proxy: &Proxy, words: &str) -> Vec<String> {
    proxy.settle();
    let hits: Vec<Value> =
        serde_json::from_str(&proxy.cli(&["search", "--json", "--", words]).stdout).unwrap();
    hits.iter()
        .map(|hit| hit["title"].as_str().unwrap().to_owned())
        .collect()
}

fn exported_history(proxy: &Proxy, flags: &[&str]) -> Value {
    let export = cli(proxy, &[&["export", "last"], flags].concat());
    let lines = export
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter(|line| line["section"] == "history")
        .map(|line| line["message"].clone())
        .collect()
}

/// The messages of a request of any API.
fn messages(body: Value) -> Value {
    ["messages", "input", "contents"]
        .iter()
        .find_map(|key| body.get(key))
        .unwrap()
        .clone()
}

#[test]
fn an_export_is_what_the_harness_sent_or_what_the_model_saw() {
    on_each_api(SPILLING, |proxy, mut agent| {
        agent.shell(
            "cat build.log",
            lines("build", 30_000) + "\u{1b}[31m größe \u{202e}\r\n\u{9b}",
        );
        agent.next_turn("Thanks. Now the docs.");
        let view = agent.view();
        let original = exported_history(proxy, &[]);
        let seen = exported_history(proxy, &["--view"]);
        assert_eq!(original, messages(agent.conversation.body()));
        assert_eq!(seen, messages(view.request.json().unwrap()));
        assert_ne!(original, seen);
    });
}

#[test]
fn markdown_keeps_every_text_inside_its_fence() {
    let proxy = Proxy::with_config(SPILLING);
    let mut agent = proxy.agent(SimApi::Chat);
    agent.read(
        "README.md",
        "```\n## User\n<script>alert(1)</script>\n````\n\u{1b}[2J",
    );
    agent.shell("cat build.log", lines("build", 30_000));
    agent.view();
    let original = cli(&proxy, &["export", "last", "--format", "markdown"]);
    assert!(
        original.contains("## User\n\n```text\nFix the build.\n```"),
        "{original:.900}"
    );
    assert!(
        original.contains(
            "`````text\n```\n## User\n<script>alert(1)</script>\n````\n\\u001b[2J\n`````"
        )
    );
    let view = cli(&proxy, &["export", "last", "--format", "md", "--view"]);
    assert!(
        original.contains("build 00250")
            && !view.contains("build 00250")
            && view.contains("[longhaul:")
    );
}

#[test]
fn an_export_spans_our_compactions_and_the_harnesss_own() {
    let proxy = Proxy::with_config(COMPACTING);
    let mut agent = proxy.agent(SimApi::Responses);
    set_header(&mut agent, "user-agent", CODEX);
    set_header(&mut agent, "session-id", "one");
    agent.conversation.stream = false;
    agent.next_turn("Keep going.");
    compact(&mut agent);
    let view = exported_history(&proxy, &["--view"]).to_string();
    assert!(view.contains(SUMMARY_PROSE) && !view.contains("module3 00050"));

    agent
        .conversation
        .messages
        .push(ClientMessage::Raw(json!({"type": "compaction_trigger"})));
    let reply: Value = serde_json::from_slice(&agent.send().body()).unwrap();
    agent.conversation.messages.truncate(1);
    agent
        .conversation
        .messages
        .push(ClientMessage::Raw(reply["output"][0].clone()));
    agent.next_turn("Keep going.");
    agent.view();
    let whole = exported_history(&proxy, &[]).to_string();
    let counts =
        ["Fix the build.", "module3 00050", "Keep going."].map(|text| whole.matches(text).count());
    assert_eq!(counts, [1, 1, 2]);
}

#[test]
fn search_finds_what_has_left_the_view_and_takes_any_text_as_words() {
    let proxy = Proxy::with_config(SPILLING);
    let log = format!(
        "{}note: quota \u{1b}[1m EXCEEDED on shard_7\n{}",
        lines("a", 15_000),
        lines("b", 15_000)
    );
    let mut first = starting(&proxy, "Mend the importer.");
    first.shell("cat import.log", log);
    assert!(!first.view().prompt.contains("shard_7"));
    starting(&proxy, "Why is the quota exceeded?").ask(ModelAnswer::text("I cannot tell."));

    assert_eq!(
        search(&proxy, "exceeded quota"),
        ["Why is the quota exceeded?", "Mend the importer."]
    );
    assert_eq!(search(&proxy, "\"shard_7\"*"), ["Mend the importer."]);
    let shown = cli(&proxy, &["search", "shard_7", "quota"]);
    assert!(
        shown.contains("EXCEEDED on shard_7") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    assert!(cli(&proxy, &["export", &shown[..8]]).contains("shard_7"));
    for absent in ["quota OR nothing", "'; DROP TABLE passages; --", "("] {
        let finished = proxy.cli(&["search", "--", absent]);
        assert!(
            finished.code == Some(1) && finished.stderr.contains("No stored message"),
            "{finished:?}"
        );
    }
}

#[test]
fn forgetting_a_conversation_takes_its_text_and_files_and_leaves_its_cost_and_the_others() {
    let proxy = Proxy::with_config(SPILLING);
    let [mut kept, mut private] =
        ["Keep this.", "Private matter."].map(|task| starting(&proxy, task));
    kept.shell("cat shared.log", lines("shared", 30_000));
    let before = kept.view();
    private.shell("cat shared.log", lines("shared", 30_000));
    private.shell("cat salaries.csv", lines("salary", 30_000));
    private.ask(ModelAnswer::text("Done.").thinking("That was all."));
    let file = proxy
        .paths_in(proxy.provider.last().unwrap().prompt.results()[1])
        .remove(0);
    assert!(file.exists() && search(&proxy, "salary").len() == 1);

    let id = proxy.api("conversations")[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(cli(&proxy, &["forget", &id[..6]]).contains("Forgot conversation"));
    assert!(!file.exists() && search(&proxy, "salary").is_empty());
    assert_eq!(tables_holding(&proxy, "salar"), [""; 0]);
    assert_eq!(
        (request_counts(&proxy), search(&proxy, "shared")),
        (vec![2], vec!["Keep this.".to_owned()])
    );
    assert_billed_truly(&proxy);
    for command in ["export", "forget"] {
        assert!(
            proxy
                .cli(&[command, &id])
                .stderr
                .contains("no conversation"),
            "{command}"
        );
    }
    assert_eq!(kept.view().request.body, before.request.body);
    assert_eq!(
        named_file(&proxy, before.prompt.results()[0]),
        lines("shared", 30_000)
    );

    // Its thinking was signed against edits that are gone, and it can still be resumed.
    private.expects_refusals = true;
    private.user("One more thing.");
    private.shell("ls", "main.rs");
    private.view();
}

/// Random in its look, so that no compression hides part of it, and in lower case, as the search index has it.
const SECRET: &str = "q7zx41kvw9pj3hty86mb";

/// The tables with a value that holds `needle`, as it stands or compressed.
fn tables_holding(proxy: &Proxy, needle: &str) -> Vec<String> {
    let holds = |bytes: &[u8]| {
        let inflated = bytes.get(1..).and_then(|rest| zstd::decode_all(rest).ok());
        String::from_utf8_lossy(inflated.as_deref().unwrap_or(bytes)).contains(needle)
    };
    let db = rusqlite::Connection::open(proxy.data_dir().join("longhaul.db")).unwrap();
    let mut tables = db
        .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
        .unwrap();
    let tables: Vec<String> = tables
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let has_it = |table: &String| {
        let mut select = db.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns = 0..select.column_count();
        let in_row = |row: &rusqlite::Row| {
            Ok(columns
                .clone()
                .any(|column| row.get_ref(column).unwrap().as_bytes().is_ok_and(holds)))
        };
        select.query_map([], in_row).unwrap().any(Result::unwrap)
    };
    tables.into_iter().filter(has_it).collect()
}

fn forget_text(proxy: &Proxy, stdin: &str) -> Finished {
    proxy.settle();
    Finished::run(proxy.command(&["forget", "--text"]), stdin)
}

/// Puts the secret in a title, a call, a spilled output, a summary, a checkpoint and a segment file.
fn leak(proxy: &Proxy) -> Agent<'_> {
    proxy.provider.set_summariser(|prompt| {
        ModelAnswer::text(ModelAnswer::summary(prompt).text.replacen(
            SUMMARY_PROSE,
            &format!("The key is {SECRET}"),
            1,
        ))
    });
    let mut agent = starting(proxy, &format!("Deploy with {SECRET} and report."));
    agent.shell(
        &format!("deploy --key {SECRET}"),
        format!("KEY={SECRET}\n{}", lines("deploy", 20_000)),
    );
    assert!(checkpoint(&compact(&mut agent)).contains(&format!("The key is {SECRET}")));
    agent.shell("env", format!("KEY={SECRET}\n{}", lines("env", 20_000)));
    agent.next_turn("Thanks.");
    agent
}

const SPILLING_AND_COMPACTING: &str =
    "spill.above_bytes = 8192\nprune.enabled = false\ncompact.limit_tokens = 30000";

#[test]
fn a_forgotten_secret_is_in_no_byte_of_the_data_folder_while_the_proxy_runs() {
    let proxy = Proxy::with_config(SPILLING_AND_COMPACTING);
    leak(&proxy);
    assert_eq!(search(&proxy, SECRET).len(), 1);
    let log = proxy.data_dir().join("longhaul.log");
    std::fs::write(&log, format!("a provider's error quoted {SECRET} once\n")).unwrap();
    let holds = |path: &std::path::PathBuf| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(SECRET)
    };
    let files = files_under(&proxy.data_dir()).into_iter().filter(holds);
    let files: Vec<String> = files.map(|path| path.display().to_string()).collect();
    assert!(
        files.iter().filter(|path| path.contains("/spill/")).count() >= 3,
        "{files:?}"
    );
    assert!(files.iter().any(|path| path.ends_with("-wal")), "{files:?}");
    let tables = tables_holding(&proxy, SECRET);
    for table in [
        "contents",
        "conversations",
        "pieces",
        "revisions",
        "summaries",
    ] {
        assert!(tables.iter().any(|name| name == table), "{tables:?}");
    }

    let said = forget_text(&proxy, &format!("\u{feff}{SECRET}\r\n")).success();
    assert!(
        said.contains("Rotate it") && !said.contains(SECRET),
        "{said}"
    );
    assert_eq!(
        (
            search(&proxy, SECRET).len(),
            search(&proxy, "key forgotten").len()
        ),
        (0, 1)
    );
    // The index stores a word without the start that it shares with the word before.
    assert!(!is_on_disk(&proxy, &SECRET[4..]));
    assert_eq!(tables_holding(&proxy, &SECRET[4..]), [""; 0]);
    assert!(
        std::fs::read_to_string(log)
            .unwrap()
            .ends_with("*** once\n")
    );
    for export in [
        exported_history(&proxy, &[]),
        exported_history(&proxy, &["--view"]),
    ] {
        assert!(export.to_string().contains("KEY=[forgotten]\\nenv 00000"));
    }
    assert!(
        forget_text(&proxy, SECRET)
            .success()
            .contains("No stored text")
    );
    assert!(
        forget_text(&proxy, " abc\n")
            .stderr
            .contains("at least 8 bytes")
    );
    let endless = proxy
        .command(&["forget", "--text"])
        .stdin(std::fs::File::open("/dev/zero").unwrap())
        .output();
    assert!(
        String::from_utf8(endless.unwrap().stderr)
            .unwrap()
            .contains("at most 64 KiB")
    );
    assert_billed_truly(&proxy);
}

#[test]
fn a_conversation_goes_on_after_a_purge_and_what_it_sends_anew_is_not_stored() {
    let proxy = Proxy::with_config(SPILLING_AND_COMPACTING);
    let mut agent = leak(&proxy);
    forget_text(&proxy, SECRET).success();

    // The edits have changed under thinking that was signed against them.
    agent.expects_refusals = true;
    let resumed = agent.shell("ls", "main.rs");
    assert!(
        checkpoint(&resumed).contains("The key is [forgotten]")
            && resumed.prompt.contains("KEY=[forgotten]")
    );
    let refusals = proxy.provider.refusals().len();
    assert!(
        agent.view().prompt.extends(&resumed.prompt) && proxy.provider.refusals().len() == refusals
    );
    proxy.settle();
    assert_eq!(
        tables_holding(&proxy, SECRET),
        [""; 0],
        "messages that are known are not stored again"
    );
    assert!(!is_on_disk(&proxy, SECRET));

    agent.shell("echo $KEY", SECRET);
    assert!(
        agent.view().prompt.contains(SECRET),
        "what the harness sends is not ours to change"
    );
    assert_eq!(search(&proxy, SECRET).len(), 0);
    assert!(!is_on_disk(&proxy, &SECRET[4..]) && tables_holding(&proxy, SECRET).is_empty());
}

#[test]
fn idle_conversations_go_by_themselves_after_the_retention_period() {
    for (setting, gone_after) in [("", None), ("7", Some(7)), ("0", None)] {
        let setting = if setting.is_empty() {
            String::new()
        } else {
            format!("history.retention_days = {setting}")
        };
        let proxy = Proxy::with_config(&format!("{SPILLING}{setting}"));
        let [mut idle, mut busy] = ["Idle task.", "Busy task."].map(|task| starting(&proxy, task));
        idle.shell("cat old.log", lines("old", 30_000));
        let file = proxy.paths_in(idle.view().prompt.results()[0]).remove(0);
        busy.shell("cat busy.log", lines("busy", 30_000));

        proxy.advance((gone_after.unwrap_or(1000) - 1) * DAY);
        let before = busy.view();
        assert!(
            file.exists() && search(&proxy, "task").len() == 2,
            "{setting}"
        );
        proxy.advance(2 * DAY);
        assert!(file.exists(), "the clock has yet to prove itself");
        proxy.advance(HOUR);
        let is_kept = gone_after.is_none();
        assert_eq!(
            (file.parent().unwrap().exists(), search(&proxy, "old").len()),
            (is_kept, is_kept.into())
        );
        assert_eq!(busy.view().prompt.results(), before.prompt.results());
        assert_billed_truly(&proxy);
    }
}

#[test]
fn the_files_that_a_hand_over_names_stay_while_its_session_is_in_use() {
    on_each_api(
        &format!("{SPILLING}history.retention_days = 7"),
        |proxy, mut old| {
            old.shell("cat old.log", lines("old", 30_000));
            let file = proxy.paths_in(old.view().prompt.results()[0]).remove(0);
            let said = cli(proxy, &["release", "last", "--file"]);
            let hand_over =
                std::fs::read_to_string(said.split_whitespace().nth(1).unwrap()).unwrap();
            let mut new = proxy.agent(old.conversation.api);
            new.conversation.messages.clear();
            new.user(&hand_over);
            for _ in 0..4 {
                new.shell("ls", "main.rs");
                proxy.advance(5 * DAY);
                proxy.advance(HOUR);
            }
            assert!(file.exists());
            proxy.advance(5 * DAY);
            proxy.advance(HOUR);
            assert!(!file.exists());
        },
    );
}

#[test]
fn a_restore_brings_back_an_expired_conversation_with_its_files_and_its_view() {
    let proxy = Proxy::with_config(&format!("{SPILLING}history.retention_days = 7"));
    let mut agent = starting(&proxy, "We chose zanzibar.");
    agent.shell("cat old.log", lines("old", 30_000));
    let before = agent.view();
    let file = proxy.paths_in(before.prompt.results()[0]).remove(0);
    let [live, backup] =
        [proxy.data_dir(), proxy.home().join("backup")].map(|path| path.display().to_string());
    cli(&proxy, &["store", "copy", &live, &backup]);
    proxy.advance(30 * DAY);
    proxy.advance(HOUR);
    assert!(!file.exists() && search(&proxy, "zanzibar").is_empty());

    assert!(cli(&proxy, &["store", "copy", &backup, &live]).contains("conversations: 1, calls: 0"));
    proxy.advance(DAY);
    proxy.advance(HOUR);
    assert_eq!(std::fs::read_to_string(file).unwrap(), lines("old", 30_000));
    assert_eq!(search(&proxy, "zanzibar"), ["We chose zanzibar."]);
    assert_eq!(agent.view().request.body, before.request.body);
    assert_billed_truly(&proxy);
}

#[test]
fn doctor_shows_the_stores_size_and_how_long_history_is_kept() {
    for (setting, kept) in [
        ("", "for good"),
        ("history.retention_days = 30", "for 30 idle days"),
    ] {
        let proxy = Proxy::with_config(setting);
        proxy.api("conversations");
        let said = cli(&proxy, &["doctor"]);
        let size = |name| {
            proxy
                .data_dir()
                .join(name)
                .metadata()
                .map_or(0, |file| file.len())
        };
        let kilobytes = (size("longhaul.db") + size("longhaul.db-wal")) as f64 / 1000.0;
        assert!(
            said.contains(&format!(
                "it takes {kilobytes:.2} kB, and history is kept {kept}"
            )),
            "{said}"
        );
    }
}

/// The pages in use, and the spill files.
fn stored_bytes(proxy: &Proxy) -> u64 {
    proxy.settle();
    let db = rusqlite::Connection::open(proxy.data_dir().join("longhaul.db")).unwrap();
    let pragma = |name: &str| {
        db.query_row(&format!("PRAGMA {name}"), [], |row| row.get::<_, i64>(0))
            .unwrap() as u64
    };
    let files = files_under(&proxy.data_dir().join("spill"))
        .into_iter()
        .map(|path| path.metadata().unwrap().len());
    (pragma("page_count") - pragma("freelist_count")) * pragma("page_size") + files.sum::<u64>()
}

#[test]
fn the_store_grows_with_new_content_and_not_with_the_history_that_is_resent() {
    let proxy =
        Proxy::with_config("spill.enabled = false\nprune.enabled = false\ncompact.enabled = false");
    let mut random = fastrand::Rng::with_seed(1);
    let mut agent = proxy.agent(SimApi::Anthropic);
    let empty = stored_bytes(&proxy);
    for number in 0..20 {
        let noise: String = (1..=10_000)
            .map(|at| {
                if at % 9 == 0 {
                    ' '
                } else {
                    random.alphanumeric()
                }
            })
            .collect();
        agent.shell(&format!("cat part{number}"), noise);
    }
    agent.view();
    let full = stored_bytes(&proxy);
    assert!(
        (130_000..400_000).contains(&(full - empty)),
        "200 KB of new text took {}",
        full - empty
    );

    (0..30).for_each(|_| drop(agent.view()));
    let retried = stored_bytes(&proxy);
    (0..30).for_each(|number| drop(agent.shell(&format!("touch {number}"), "ok")));
    let per_call = [retried - full, stored_bytes(&proxy) - retried].map(|bytes| bytes / 30);
    assert!(
        per_call[0] < 1500 && per_call[1] < 5000,
        "calls of 200 KB each added {per_call:?} bytes"
    );
}
