use longhaul_store::*;
use serde_json::json;

use crate::fixtures::*;

fn found(tenant: &Tenant, text: &str) -> Vec<u64> {
    search(tenant, text)
        .iter()
        .map(|hit| hit.conversation.0)
        .collect()
}

#[test]
fn search_finds_messages_with_all_the_words() {
    let fixture = Fixture::new();
    let log = format!(
        "{}\nerror: Connection REFUSED by db_main\n{}",
        noise(1, 900),
        noise(2, 900)
    );
    fixture.say(1, 100.0, &["Why was it refused?", &log]);
    fixture.say(
        2,
        200.0,
        &[
            "They refused the connection",
            "Größe ändern",
            "数据库连接失败",
        ],
    );
    let tenant = &fixture.tenant;
    assert_eq!(found(tenant, "connection refused"), [2, 1]);
    assert_eq!(
        [
            found(tenant, "db_main"),
            found(tenant, "ÄNDERN"),
            found(tenant, "连接")
        ],
        [[1], [2], [2]]
    );
    for absent in [
        "why connection",
        "user",
        "\"",
        "refused NOT \"x OR (y* ; --",
        "",
    ] {
        assert_eq!(found(tenant, absent), [0; 0], "{absent}");
    }
    let hit = &search(tenant, "connection refused")[1];
    assert!(
        hit.messages == 1
            && hit.excerpts[0].contains("error: Connection REFUSED by")
            && hit.excerpts[0].len() < 160
    );
    assert_eq!(
        found(&fixture.store.tenant("other").unwrap(), "refused"),
        [0; 0]
    );

    fixture.say(1, 300.0, &["Why was it refused?", &log, "a late remark"]);
    assert_eq!(found(tenant, "remark"), [1]);
    tenant.forget(ConversationId(1)).unwrap();
    assert_eq!(found(tenant, "refused"), [2]);
}

/// The part of the secret that every form of it holds.
const CORE: &str = "zq7hunter9x";
const SECRET: &str = "zq7hunter9x/\"é<\\tail";

/// Stores the secret in every place and form. Returns the call and the file.
fn leak(fixture: &Fixture) -> (CallId, std::path::PathBuf) {
    let leaked = offer(fixture);
    assert_eq!(found(&fixture.tenant, CORE), [1]);
    leaked
}

fn offer(fixture: &Fixture) -> (CallId, std::path::PathBuf) {
    let tenant = &fixture.tenant;
    let output = format!("{}KEY={SECRET}\n", noise(1, 2000));
    let path = fixture.spill(1, "env.txt", &output);
    let python = r#""zq7hunter9x/\"\u00e9<\\tail""#;
    let messages = [
        json!({ "content": output }).to_string(),
        json!({ "arguments": json!({ "key": SECRET }).to_string() }).to_string(),
        format!(
            r#"{{"short":{python},"long":"{} {}}}"#,
            "x".repeat(600),
            &python[1..]
        ),
        r#"{"odd":"zq7hunter9x\/\u0022\u00E9\u003C\\tail"}"#.into(),
    ];
    let head = format!(r#"{{"system":{},"messages":["#, json!(SECRET));
    let request = framed(
        head.as_bytes(),
        &messages.map(String::into_bytes),
        b",",
        b"]}",
    );
    let call = Call {
        cache_break: Some(cache_break(&format!("-a\n+{SECRET}"))),
        ..call(1, 100.0)
    };
    let mut edit = commit(1, 2, Some(1), 2);
    edit.conversation.title = format!("Use {CORE}…");
    edit.step.state = json!({ "system": SECRET }).to_string();
    edit.revision.as_mut().unwrap().edits =
        json!([{ "text": format!("head {SECRET}") }]).to_string();
    tenant.commit(&edit).unwrap();
    let notice = Notice {
        conversation: None,
        at: 1.0,
        kind: "runaway_loop".into(),
        text: SECRET.into(),
    };
    tenant
        .write(&[
            Record::Call(call.clone().into(), Some(request)),
            Record::Notice(notice),
        ])
        .unwrap();
    tenant.add_summary(&attempt(1, SECRET, true)).unwrap();
    (call.id, path)
}

/// All that the store gives back of what [`leak`] stored.
fn read_back(tenant: &Tenant, (call, path): &(CallId, std::path::PathBuf)) -> String {
    let id = ConversationId(1);
    let request = String::from_utf8(tenant.request(*call).unwrap().unwrap()).unwrap();
    let edits = (
        tenant.newest_step(id),
        tenant.revisions(ViewId(2)),
        tenant.file(path),
        tenant.summaries(id),
    );
    format!(
        "{request} {edits:?} {:?} {:?}",
        tenant.call(*call),
        tenant.conversation_state(id)
    )
}

#[track_caller]
fn assert_clean(fixture: &Fixture, leaked: &(CallId, std::path::PathBuf)) {
    let all = read_back(&fixture.tenant, leaked);
    assert!(
        !all.contains(CORE) && all.contains("KEY=[forgotten]"),
        "{all}"
    );
    assert_eq!(found(&fixture.tenant, CORE), [0; 0]);
    fixture.tidy();
    assert_eq!(fixture.files_holding(CORE), [""; 0]);
}

#[test]
fn a_purged_secret_is_nowhere_and_the_rest_stays() {
    let fixture = Fixture::new();
    let (tenant, (call, path)) = (&fixture.tenant, leak(&fixture));
    if !fixture.store.is_shared() {
        std::fs::write(fixture.folder.path().join("longhaul.db.backup-1"), SECRET).unwrap();
    }

    let purged = fixture
        .second_process()
        .purge(&Secret::new(format!("{SECRET}\r\n")).unwrap())
        .unwrap();
    assert_eq!((purged.places, fixture.tidy()), (14, 1));
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        format!("{}KEY=[forgotten]\n", noise(1, 2000))
    );
    let request: serde_json::Value =
        serde_json::from_slice(&tenant.request(call).unwrap().unwrap()).unwrap();
    assert_eq!(
        request["messages"][1]["arguments"],
        r#"{"key":"[forgotten]"}"#
    );
    let head = tenant.newest_step(ConversationId(1)).unwrap().unwrap();
    let state = tenant.conversation_state(ConversationId(1)).unwrap();
    let revisions = tenant.revisions(ViewId(2)).unwrap();
    assert_eq!(
        (revisions[1].edits.as_str(), state.generation > 0),
        (r#"[{"text":"head [forgotten]"}]"#, true)
    );
    let rest = (
        head,
        state,
        tenant.file(&path),
        tenant.call(call),
        tenant.summaries(ConversationId(1)),
    );
    assert!(!format!("{request} {rest:?}").contains(CORE));
    assert_eq!(
        (found(tenant, CORE), found(tenant, "key forgotten")),
        (vec![], vec![1])
    );
    assert_eq!(fixture.files_holding(CORE), [""; 0]);
}

#[test]
fn a_key_of_many_lines_goes_even_when_its_lines_were_numbered() {
    let fixture = Fixture::new();
    let call = fixture.say(
        1,
        100.0,
        &["1\tfirst-line-of-the-key\n2\tsecond-line-of-the-key\n3\tkeep"],
    );
    fixture
        .tenant
        .purge(&Secret::new("\u{feff}first-line-of-the-key\r\nsecond-line-of-the-key\r\n").unwrap())
        .unwrap();
    let wanted = request("", &["1\t[forgotten]\n2\t[forgotten]\n3\tkeep"]);
    assert_eq!(fixture.tenant.request(call).unwrap().unwrap(), wanted.body);
    assert!(Secret::new(" short \n").is_err());
}

#[test]
fn a_purged_secret_leaves_the_backup_and_comes_back_from_no_other() {
    let [live, nightly, fresh] = [(); 3].map(|()| Fixture::new());
    let old = Fixture::at(None);
    let leaked = leak(&old);
    old.store.copy_to(&nightly.store).unwrap();
    assert!(read_back(&nightly.tenant, &leaked).contains(CORE));
    live.tenant.purge(&Secret::new(SECRET).unwrap()).unwrap();

    old.store.copy_to(&live.store).unwrap();
    assert_clean(&live, &leaked);
    live.store.copy_to(&nightly.store).unwrap();
    assert_clean(&nightly, &leaked);

    // Each of these stores has a key of its own, and this one has never seen the secret.
    live.store.copy_to(&fresh.store).unwrap();
    let call = fresh.say(2, 200.0, &[SECRET]);
    assert_eq!(
        fresh.tenant.request(call).unwrap().unwrap(),
        request("", &["[forgotten]"]).body
    );
}

#[test]
fn a_purged_secret_is_kept_out_of_every_later_write() {
    let fixture = Fixture::new();
    let tenant = &fixture.tenant;
    tenant.purge(&Secret::new(SECRET).unwrap()).unwrap();
    let leaked = offer(&fixture);
    // A cut secret is known only beside the whole one, which the engine has and the store has not.
    let titled = Conversation {
        title: SECRET.into(),
        ..conversation(2)
    };
    tenant
        .commit(&Commit {
            conversation: titled,
            ..commit(2, 7, None, 7)
        })
        .unwrap();
    tenant
        .update_steering(ConversationId(1), |_| Ok(json!([SECRET]).to_string()))
        .unwrap();
    tenant.set_fact("learned", SECRET).unwrap();
    assert!(
        tenant
            .add_step(&Step {
                state: json!([SECRET]).to_string(),
                ..step(2, 8)
            })
            .unwrap()
    );

    let later = (
        tenant.newest_step(ConversationId(2)),
        tenant.conversation_state(ConversationId(2)),
        tenant.fact("learned"),
        tenant.steps(&[8]),
    );
    let all =
        format!("{} {later:?}", read_back(tenant, &leaked)).replace(&format!("Use {CORE}…"), "");
    assert!(!all.contains(CORE), "{all}");
    assert_eq!((found(tenant, CORE), fixture.tidy()), (vec![], 1));
}

#[test]
fn lines_that_start_alike_are_each_found_whole_and_beside_a_cut() {
    let log: String = (0..1500)
        .map(|line| {
            format!(
                "2027-01-02 token {line:04} of {:04} issued\n",
                line * 7 % 1500
            )
        })
        .collect();
    let secret = Secret::new(&log).unwrap();
    let text = "2027-01-02 token 0003 of 0021 issued, 2027-01-02 token 0004 of 00… and …05 of 0035 issued, but \
                2027-01-02 token 0006 of 9999 issued.";
    let wanted =
        "[forgotten], [forgotten]… and …[forgotten], but 2027-01-02 token 0006 of 9999 issued.";
    assert_eq!(
        String::from_utf8(secret.remove_from(text.as_bytes()).unwrap()).unwrap(),
        wanted
    );

    let fixture = Fixture::new();
    fixture.tenant.purge(&secret).unwrap();
    let call = fixture.say(
        1,
        100.0,
        &[log.trim(), "2027-01-02 token 0003 of 0021 issued!"],
    );
    assert_eq!(
        fixture.tenant.request(call).unwrap().unwrap(),
        request("", &["[forgotten]", "[forgotten]!"]).body
    );
}

#[test]
fn a_secret_that_repeats_itself_goes_from_a_longer_run() {
    let fixture = Fixture::new();
    let text = format!("Before {} after", "A".repeat(200_000));
    let stored = fixture.say(1, 100.0, &[&text]);
    fixture
        .tenant
        .purge(&Secret::new("A".repeat(60_000)).unwrap())
        .unwrap();
    for call in [stored, fixture.say(2, 200.0, &[&text])] {
        assert!(
            fixture.tenant.request(call).unwrap().unwrap()
                == request("", &["Before [forgotten] after"]).body
        );
    }
}

#[test]
fn a_secret_has_a_largest_size() {
    assert!(Secret::new(noise(1, Secret::MOST_BYTES)).is_ok());
    let refusal = Secret::new("x".repeat(Secret::MOST_BYTES + 1))
        .err()
        .unwrap()
        .to_string();
    assert!(refusal.contains("at most 64 KiB"), "{refusal}");
}
