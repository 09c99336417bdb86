use std::path::PathBuf;

use longhaul_providers::{Api, Stop, Usage};
use longhaul_store::*;
use tempfile::TempDir;

/// An empty store of the kind under test.
pub struct Fixture {
    pub folder: TempDir,
    pub url: Option<String>,
    pub store: Store,
    pub tenant: Tenant,
}

impl Fixture {
    pub fn new() -> Fixture {
        Fixture::at(fresh_database())
    }

    pub fn at(url: Option<String>) -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), url.as_deref(), Access::Serve).unwrap();
        Fixture {
            tenant: store.tenant("local").unwrap(),
            folder,
            url,
            store,
        }
    }

    /// The tenant as another process sees it.
    pub fn second_process(&self) -> Tenant {
        Store::open(self.folder.path(), self.url.as_deref(), Access::Command)
            .unwrap()
            .tenant("local")
            .unwrap()
    }

    pub fn tidy(&self) -> u64 {
        self.tenant.tidy_files("desk", self.folder.path()).unwrap()
    }

    /// The names of the files in its folder that hold these bytes.
    pub fn files_holding(&self, text: &str) -> Vec<String> {
        let files = std::fs::read_dir(self.folder.path())
            .unwrap()
            .map(|file| file.unwrap());
        let holding = files.filter(|file| {
            String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(text)
        });
        holding
            .map(|file| file.file_name().to_string_lossy().into_owned())
            .collect()
    }

    /// Writes a file and commits a view that names it.
    pub fn spill(&self, id: u64, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let files = vec![NamedFile {
            path: path.clone(),
            content: text.to_owned().into(),
        }];
        assert_eq!(
            self.tenant
                .commit(&Commit {
                    files,
                    ..commit(id, id, None, id)
                })
                .unwrap(),
            None
        );
        path
    }

    /// Records a call whose request holds these messages.
    pub fn say(&self, id: u64, at: f64, texts: &[&str]) -> CallId {
        let call = call(id, at);
        let conversation = Record::Conversation(Conversation {
            active_at: at,
            ..conversation(id)
        });
        self.tenant
            .write(&[
                conversation,
                Record::Call(call.clone().into(), Some(request("", texts))),
            ])
            .unwrap();
        call.id
    }
}

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 86_400.0;

/// A sweep that believes a time after a day, and keeps what is idle for `period`.
pub fn sweep(tenant: &Tenant, now: f64, period: Option<f64>) -> u64 {
    tenant
        .sweep(Sweep {
            now,
            earlier: 0.0,
            proof: DAY,
            period,
        })
        .unwrap()
}

/// Lets the clock run until what has been idle since before this time has had its period.
pub fn expire(tenant: &Tenant, idle_before: f64) -> u64 {
    let now = idle_before + 90.0 * DAY;
    sweep(tenant, now, Some(90.0 * DAY)) + sweep(tenant, now + DAY, Some(90.0 * DAY))
}

/// The ids of the conversations that are kept, in order.
pub fn kept(tenant: &Tenant) -> Vec<u64> {
    let mut ids: Vec<u64> = tenant
        .conversations(99)
        .unwrap()
        .iter()
        .map(|row| row.id.0)
        .collect();
    ids.sort_unstable();
    ids
}

/// The URL of a new database on the server under test, if there is one.
pub fn fresh_database() -> Option<String> {
    let server = std::env::var("LONGHAUL_TEST_POSTGRES").ok()?;
    let name = format!("test_{}", CallId::random());
    let mut psql = std::process::Command::new("psql");
    assert!(
        psql.args([
            "-qc",
            &format!("CREATE DATABASE {name}"),
            &format!("{server}/postgres")
        ])
        .status()
        .unwrap()
        .success()
    );
    Some(format!("{server}/{name}"))
}

pub fn conversation(id: u64) -> Conversation {
    Conversation {
        id: ConversationId(id),
        parent: None,
        title: "Mend the build".into(),
        harness: "pi".into(),
        project: Some("/src/app".into()),
        session: None,
        agent: None,
        run: None,
        side: false,
        head: id,
        started_at: 100.0,
        active_at: 100.0,
    }
}

pub fn step(conversation: u64, fingerprint: u64) -> Step {
    let conversation = ConversationId(conversation);
    Step {
        fingerprint,
        loose: !fingerprint,
        anchor: None,
        conversation,
        view: None,
        at: 100.0,
        state: "{}".into(),
    }
}

pub fn commit(id: u64, fingerprint: u64, parent: Option<u64>, view: u64) -> Commit {
    let (parent, view) = (parent.map(ViewId), ViewId(view));
    let edits = format!("[\"edits of {view}\"]");
    Commit {
        conversation: Conversation {
            head: fingerprint,
            ..conversation(id)
        },
        step: Step {
            view: Some(view),
            ..step(id, fingerprint)
        },
        revision: Some(Revision {
            id: view,
            parent,
            conversation: ConversationId(id),
            edits,
        }),
        files: Vec::new(),
        expected: parent,
        is_first: false,
    }
}

pub fn call(conversation: u64, at: f64) -> Call {
    let usage = Usage {
        input: 10,
        cache_read: Some(70),
        cache_write: 15,
        cache_write_long: 5,
        output: 7,
    };
    Call {
        id: CallId::random(),
        logged_as: None,
        conversation: Some(ConversationId(conversation)),
        at,
        purpose: Purpose::Step,
        api: Api::Anthropic,
        upstream: "anthropic".into(),
        model: "large".into(),
        service_tier: None,
        harness: "pi".into(),
        machine: "desk".into(),
        run: None,
        subscription: false,
        quota: Default::default(),
        status: Some(200),
        stop: Some(Stop::ToolCall),
        usage: Some(usage),
        estimated: false,
        usd: Some(0.25.into()),
        direct: vec![usage],
        direct_usd: Some(0.5.into()),
        keep_warm_saved_usd: Default::default(),
        keep_warm_forgone_usd: Default::default(),
        login: None,
        answered_at: None,
        basis: Basis::default(),
        carried_tokens: 0,
        follows_compaction: false,
        has_unpriced_fee: false,
        doubt_usd: Default::default(),
        split: Split::default(),
        history_tokens: 120,
        link: None,
        window: Some(1000),
        first_byte_ms: Some(3.5),
        duration_ms: 9.0,
        added_ms: 0.5,
        view: None,
        extras: None,
        spilled: 0,
        cut: None,
        decision: None,
        cache_break: None,
        error: None,
    }
}

pub fn entry(call: Call) -> Record {
    Record::Call(call.into(), None)
}

pub fn cache_break(diff: &str) -> Break {
    Break {
        also: Some("tools_changed".into()),
        cause: "system_changed".into(),
        by: "harness".into(),
        place: "system prompt, line 2".into(),
        diff: diff.into(),
        advice: "Take the clock out".into(),
        tokens: 90,
        usd: Some(0.125.into()),
    }
}

pub fn attempt(conversation: u64, text: &str, usable: bool) -> SummaryAttempt {
    SummaryAttempt {
        conversation: ConversationId(conversation),
        at: 100.0,
        reason: "limit".into(),
        method: "warm".into(),
        verdict: if usable {
            Verdict::Accepted
        } else {
            Verdict::Rejected
        },
        findings: vec![format!("about {text}")],
        usd: Some(0.5),
        tokens_before: 900,
        tokens_after: 90,
        text: text.into(),
        summary: usable.then(|| serde_json::json!({ "text": text }).to_string()),
    }
}

pub fn request(system: &str, texts: &[&str]) -> Request {
    let message = |text| {
        serde_json::json!({ "role": "user", "content": text })
            .to_string()
            .into_bytes()
    };
    let head = format!("{{\"system\":{},\"messages\":[", serde_json::json!(system));
    framed(
        head.as_bytes(),
        &texts.iter().map(message).collect::<Vec<_>>(),
        b",",
        b"]}",
    )
}

pub fn framed(head: &[u8], items: &[Vec<u8>], separator: &[u8], tail: &[u8]) -> Request {
    let (mut body, mut messages) = (head.to_vec(), Vec::new());
    for item in items {
        body.extend(if messages.is_empty() { b"" } else { separator });
        messages.push((
            body.len()..body.len() + item.len(),
            xxhash_rust::xxh3::xxh3_128(item),
        ));
        body.extend(item);
    }
    body.extend(tail);
    Request {
        body: body.into(),
        messages,
        reply: None,
    }
}

/// Text that compresses to about half.
pub fn noise(seed: u64, length: usize) -> String {
    let word = |index: u64| {
        format!(
            "{:015x}\n",
            xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed) >> 4
        )
    };
    (0..length as u64 / 16).map(word).collect()
}

/// Newest first.
pub fn search(tenant: &Tenant, text: &str) -> Vec<Finding> {
    let mut query = Query::new(text, 9);
    query.newest_first = true;
    tenant.find_words(&query).unwrap()
}
