use longhaul_store::*;
use serde_json::json;

use crate::fixtures::*;

fn found(tenant: &Tenant, text: &str) -> Vec<u64> {
    tenant.search(text, 9).unwrap().iter().map(|hit| hit.conversation.0).collect()
}

#[test]
fn search_finds_messages_with_all_the_words() {
    let fixture = Fixture::new();
    let log = format!("{}\nerror: Connection REFUSED by db_main\n{}", noise(1, 900), noise(2, 900));
    fixture.say(1, 100.0, &["Why was it refused?", &log]);
    fixture.say(2, 200.0, &["They refused the connection", "Größe ändern", "数据库连接失败"]);
    let tenant = &fixture.tenant;
    assert_eq!(found(tenant, "connection refused"), [2, 1]);
    assert_eq!([found(tenant, "db_main"), found(tenant, "ÄNDERN"), found(tenant, "连接")], [[1], [2], [2]]);
    for absent in ["why connection", "user", "\"", "refused NOT \"x OR (y* ; --", ""] {
        assert_eq!(found(tenant, absent), [0; 0], "{absent}");
    }
    let hit = &tenant.search("connection refused", 9).unwrap()[1];
    assert!(
        hit.messages == 1 && hit.excerpts[0].contains("error: Connection REFUSED by") && hit.excerpts[0].len() < 160
    );
    assert_eq!(found(&fixture.store.tenant("other").unwrap(), "refused"), [0; 0]);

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
    let tenant = &fixture.tenant;
    let output = format!("{}KEY={SECRET}\n", noise(1, 2000));
    let path = fixture.spill(1, "env.txt", &output);
    let python = r#""zq7hunter9x/\"\u00e9<\\tail""#;
    let messages = [
        json!({ "content": output }).to_string(),
        json!({ "arguments": json!({ "key": SECRET }).to_string() }).to_string(),
        format!(r#"{{"short":{python},"long":"{} {}}}"#, "x".repeat(600), &python[1..]),
        r#"{"odd":"zq7hunter9x\/\u0022\u00E9\u003C\\tail"}"#.into(),
    ];
    let head = format!(r#"{{"system":{},"messages":["#, json!(SECRET));
    let request = framed(head.as_bytes(), &messages.map(String::into_bytes), b",", b"]}");
    let call = Call { cache_break: Some(cache_break(&format!("-a\n+{SECRET}"))), ..call(1, 100.0) };
    let mut edit = commit(1, 2, Some(1), 2);
    edit.conversation.title = format!("Use {CORE}…");
    edit.step.state = json!({ "system": SECRET }).to_string();
    edit.revision.as_mut().unwrap().edits = json!([{ "text": format!("head {SECRET}") }]).to_string();
    tenant.commit(&edit).unwrap();
    let notice = Notice { conversation: None, at: 1.0, kind: "runaway_loop".into(), text: SECRET.into() };
    tenant.write(&[Entry::Call(call.clone().into(), Some(request)), Entry::Notice(notice)]).unwrap();
    tenant.add_summary(&attempt(1, SECRET, true)).unwrap();
    assert_eq!(found(tenant, CORE), [1]);
    (call.id, path)
}

#[test]
fn a_purged_secret_is_nowhere_and_the_rest_stays() {
    let fixture = Fixture::new();
    let (tenant, (call, path)) = (&fixture.tenant, leak(&fixture));
    let on_disk = || {
        let files = std::fs::read_dir(fixture.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(CORE)).collect::<Vec<_>>()
    };
    if !fixture.store.is_shared() {
        std::fs::write(fixture.folder.path().join("longhaul.db.backup-1"), SECRET).unwrap();
    }

    let purged = fixture.second_process().purge(&Secret::new(&format!("{SECRET}\r\n")).unwrap()).unwrap();
    assert_eq!((purged.places, fixture.tidy()), (14, 1));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), format!("{}KEY=[forgotten]\n", noise(1, 2000)));
    let request: serde_json::Value = serde_json::from_slice(&tenant.request(call).unwrap().unwrap()).unwrap();
    assert_eq!(request["messages"][1]["arguments"], r#"{"key":"[forgotten]"}"#);
    let head = tenant.find_head(ConversationId(1)).unwrap().unwrap();
    let revisions = tenant.revisions(ViewId(2)).unwrap();
    assert_eq!((revisions[1].edits.as_str(), head.generation > 0), (r#"[{"text":"head [forgotten]"}]"#, true));
    let rest = (head, tenant.file(&path), tenant.call(call), tenant.summaries(ConversationId(1)));
    assert!(!format!("{request} {rest:?}").contains(CORE));
    assert_eq!((found(tenant, CORE), found(tenant, "key forgotten")), (vec![], vec![1]));
    assert_eq!(on_disk(), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn a_key_of_many_lines_goes_even_when_its_lines_were_numbered() {
    let fixture = Fixture::new();
    let call = fixture.say(1, 100.0, &["1\tfirst-line-of-the-key\n2\tsecond-line-of-the-key\n3\tkeep"]);
    fixture.tenant.purge(&Secret::new("\u{feff}first-line-of-the-key\r\nsecond-line-of-the-key\r\n").unwrap()).unwrap();
    let wanted = request("", &["1\t[forgotten]\n2\t[forgotten]\n3\tkeep"]);
    assert_eq!(fixture.tenant.request(call).unwrap().unwrap(), wanted.body);
    assert!(Secret::new(" short \n").is_err());
}
