use longhaul_providers::Api;
use longhaul_store::reports::Period;
use longhaul_store::*;
use serde_json::{Value, json};

use crate::fixtures::*;

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    longhaul_providers::compose::text_message(
        Api::Anthropic,
        longhaul_providers::Role::Assistant,
        text,
    )
}

fn output(text: &str) -> Value {
    json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": text}]})
}

fn send(fixture: &Fixture, id: u64, at: f64, messages: &[Value]) {
    let messages: Vec<_> = messages
        .iter()
        .map(|message| message.to_string().into_bytes())
        .collect();
    let request = framed(b"{\"messages\":[", &messages, b", ", b"]}");
    let conversation = Record::Conversation(Conversation {
        active_at: at,
        ..conversation(id)
    });
    fixture
        .tenant
        .write(&[
            conversation,
            Record::Call(call(id, at).into(), Some(request)),
        ])
        .unwrap();
}

fn matches(fixture: &Fixture, text: &str, narrow: impl FnOnce(&mut Query)) -> Vec<Match> {
    let mut query = Query::new(text, 9);
    narrow(&mut query);
    fixture
        .tenant
        .find_words(&query)
        .unwrap()
        .into_iter()
        .flat_map(|finding| finding.matches)
        .collect()
}

fn excerpts(fixture: &Fixture, text: &str, narrow: impl FnOnce(&mut Query)) -> Vec<String> {
    matches(fixture, text, narrow)
        .into_iter()
        .map(|found| found.excerpt)
        .collect()
}

#[test]
fn words_match_by_stem_and_what_was_said_ranks_first() {
    let fixture = Fixture::new();
    let aside = format!(
        "We might look at refunding later. {}",
        "Then there is much else to do. ".repeat(9)
    );
    send(
        &fixture,
        1,
        100.0,
        &[user("Refunds? Refunds go to the card.")],
    );
    send(&fixture, 2, 200.0, &[user(&aside)]);
    send(
        &fixture,
        3,
        300.0,
        &[
            user("Look."),
            assistant("Looking."),
            output("refund refund refund"),
        ],
    );
    let order = |newest_first| {
        let mut query = Query::new("what about the REFUND", 9);
        query.newest_first = newest_first;
        Vec::from_iter(
            fixture
                .tenant
                .find_words(&query)
                .unwrap()
                .iter()
                .map(|found| found.conversation.0),
        )
    };
    assert_eq!([order(false), order(true)], [[1, 2, 3], [3, 2, 1]]);
    assert_eq!(excerpts(&fixture, "refund card cash", |_| {}), [""; 0]);
    assert_eq!(
        excerpts(&fixture, "refund card cash", |query| query.any_word = true)[0],
        "Refunds? Refunds go to the card."
    );
    assert_eq!(
        excerpts(&fixture, "to the", |_| {}),
        ["Refunds? Refunds go to the card."]
    );
}

#[test]
fn a_match_has_its_own_speaker_and_date_and_either_can_be_asked_for() {
    let fixture = Fixture::new();
    let thinking =
        json!({"type": "thinking", "thinking": "Is a ledger needed?", "signature": "c2lnbmVk"});
    let answer = json!({"role": "assistant", "content": [thinking, {"type": "text", "text": "One ledger it is."}]});
    let reminder = user("<system-reminder>The ledger file has changed.</system-reminder>");
    let history = [
        user("Keep a ledger."),
        answer,
        output("ledger.rs written"),
        reminder,
    ];
    send(&fixture, 1, DAY, &history[..1]);
    send(&fixture, 1, 22.0 * DAY, &history);
    send(
        &fixture,
        1,
        30.0 * DAY,
        &[&history[..], &[assistant("Done.")]].concat(),
    );
    send(&fixture, 2, 5.0 * DAY, &[user("Another ledger.")]);

    let of = |speaker| {
        let found = matches(&fixture, "ledgers", |query| {
            (query.speakers, query.conversations) = (vec![speaker], Some(vec![ConversationId(1)]))
        });
        assert!(found.len() == 1 && found[0].speaker == speaker, "{found:?}");
        (found[0].at / DAY, found[0].excerpt.clone())
    };
    assert_eq!(
        Speaker::ALL.map(|speaker| of(speaker).0),
        [1.0, 1.0, 1.0, 22.0, 22.0]
    );
    assert_eq!(
        [of(Speaker::Assistant).1, of(Speaker::Thinking).1],
        ["One ledger it is.", "Is a ledger needed?"]
    );
    let period = Period {
        from: 2.0 * DAY,
        to: 20.0 * DAY,
    };
    assert_eq!(
        excerpts(&fixture, "ledger", |query| query.period = period),
        ["Another ledger."]
    );
    assert_eq!(
        excerpts(&fixture, "ledger", |query| query.conversations =
            Some(Vec::new())),
        [""; 0]
    );
    assert_eq!(excerpts(&fixture, "c2lnbmVk", |_| {}), [""; 0]);
}

#[test]
fn a_match_opens_in_the_longest_history_that_has_it() {
    let fixture = Fixture::new();
    let history = ["Go on.", "Use the queue.", "Go on.", "Done."].map(user);
    (1..=4).for_each(|length| send(&fixture, 1, length as f64, &history[..length]));
    (5..9).for_each(|at| {
        send(
            &fixture,
            1,
            at as f64,
            &[user("A summary."), user(&at.to_string())],
        )
    });
    let name = &matches(&fixture, "queue", |_| {})[0].passage;
    let (around, place) = fixture
        .tenant
        .around(ConversationId(1), name)
        .unwrap()
        .unwrap();
    let texts: Vec<_> = around.iter().map(|message| message.text.as_str()).collect();
    assert_eq!(
        (texts, place, around[3].at),
        (
            vec!["Go on.", "Use the queue.", "Go on.", "Done."],
            1,
            Some(4.0)
        )
    );
    assert_eq!(
        fixture.tenant.around(ConversationId(2), name).unwrap(),
        None
    );
}

#[test]
fn a_reply_is_found_as_soon_as_it_is_written_and_goes_with_its_conversation() {
    let fixture = Fixture::new();
    let call = call(1, DAY);
    let request = Request {
        reply: Some("By refunds.".into()),
        ..request("", &["How do we pay back?"])
    };
    let records = [
        Record::Conversation(conversation(1)),
        Record::Call(call.clone().into(), Some(request)),
    ];
    fixture.tenant.write(&records).unwrap();
    let found = matches(&fixture, "refund", |_| {});
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (it.speaker, it.at))),
        [(Speaker::Assistant, DAY)]
    );
    fixture.tenant.forget(ConversationId(1)).unwrap();
    assert_eq!(fixture.tenant.reply(&call).unwrap(), None);
}

#[test]
fn words_are_found_whatever_their_accents_length_and_script() {
    let fixture = Fixture::new();
    let long = "shouldReturnRefundToOriginalCardWhenTheOrderWasCancelledAfterShipping";
    let said = [
        ("The office in Zürich", "zurich"),
        ("Open re\u{301}sume\u{301}.pdf", "résumé"),
        ("환불은 원래 카드로 처리합니다", "환불을"),
        ("返金はカードに戻します", "カードの返金"),
        ("คืนเงินเข้าบัตร", "เงิน"),
        ("बहुत धन्यवाद", "धन्यवाद"),
        (long, long),
        ("See parseHTTPHeader", "headers"),
    ];
    send(&fixture, 1, DAY, &said.map(|(text, _)| user(text)));
    for (text, query) in said {
        assert_eq!(excerpts(&fixture, query, |_| {}), [text]);
    }
    assert_eq!(excerpts(&fixture, "ßsaid1", |_| {}), [""; 0]);
}

#[test]
fn leads_come_from_one_conversation_and_keep_its_dialogue_and_outputs_apart() {
    let fixture = Fixture::new();
    let said = ["Refunds go to the card.", "The card reader is slow."];
    send(
        &fixture,
        1,
        DAY,
        &[user(said[0]), assistant(said[1]), output("refund E4711")],
    );
    send(
        &fixture,
        2,
        DAY,
        &[user("Another refund to a card, for E4711.")],
    );
    fixture.tenant.update_index().unwrap();
    let terms = ["cards", "refunded", "e4711"].map(String::from);
    let leads = fixture
        .tenant
        .term_matches(&[ConversationId(1)], &terms)
        .unwrap();
    assert_eq!(
        (leads.counts, leads.said),
        (vec![2, 1, 0], said.map(longhaul_providers::hash).to_vec())
    );
    assert_eq!(
        Vec::from_iter(leads.outputs.iter().map(|(_, term)| *term)),
        [1, 2]
    );
}

#[test]
fn a_term_that_is_common_in_one_conversations_outputs_is_still_found_in_another() {
    let fixture = Fixture::new();
    let outputs = Vec::from_iter((0..9).map(|number| output(&format!("E4711 in run {number}"))));
    send(&fixture, 1, DAY, &outputs);
    send(&fixture, 2, DAY, &outputs[..2]);
    fixture.tenant.update_index().unwrap();
    let outputs_found = |conversation| {
        let lineage = [ConversationId(conversation)];
        let found = fixture.tenant.term_matches(&lineage, &["e4711".into()]);
        found.unwrap().outputs.len()
    };
    assert_eq!([1, 2, 1, 2].map(outputs_found), [0, 2, 0, 2]);
}

#[test]
fn a_common_term_is_found_again_once_a_purge_has_made_it_rare() {
    let fixture = Fixture::new();
    let leaks = (0..7).map(|number| output(&format!("key E4711-abcdefgh in run {number}")));
    let errors = (0..2).map(|number| output(&format!("E4711 in run {number}")));
    send(&fixture, 1, DAY, &Vec::from_iter(leaks.chain(errors)));
    let outputs_found = || {
        fixture.tenant.update_index().unwrap();
        let found = fixture
            .tenant
            .term_matches(&[ConversationId(1)], &["e4711".into()]);
        found.unwrap().outputs.len()
    };
    assert_eq!(outputs_found(), 0);
    let secret = Secret::new("E4711-abcdefgh").unwrap();
    fixture.tenant.purge(&secret).unwrap();
    assert_eq!(outputs_found(), 2);
}

#[test]
fn an_output_of_megabytes_is_searched_to_its_end() {
    let fixture = Fixture::new();
    send(
        &fixture,
        1,
        100.0,
        &[output(&format!(
            "{}the needles\0 are here",
            noise(1, 1_500_000)
        ))],
    );
    let found = excerpts(&fixture, "needle", |_| {});
    assert!(
        found.len() == 1 && found[0].ends_with("the needles\0 are here") && found[0].len() < 160,
        "{found:?}"
    );
}

/// Statements that drop the tables, indexes and columns that a migration adds.
fn undoing(migration: &str) -> String {
    let undo = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["ALTER", "TABLE", table, "ADD", "COLUMN", column, ..] => {
            let is_replaced = migration.contains(&format!("{table} RENAME COLUMN {column} "));
            (!is_replaced).then(|| format!("ALTER TABLE {table} DROP COLUMN {column};"))
        }
        ["CREATE", kind, name, ..] if !migration.contains(&format!("DROP {kind} {name};")) => {
            Some(format!("DROP {kind} {name};"))
        }
        _ => None,
    };
    migration.lines().rev().filter_map(undo).collect()
}

#[test]
fn a_store_of_format_1_is_searched_by_stem_after_its_migration() {
    let new = Fixture::new();
    send(&new, 1, DAY, &[user("What of refunds?")]);
    send(
        &new,
        1,
        9.0 * DAY,
        &[
            user("What of refunds?"),
            assistant("We refunded to the card."),
            user("Good."),
        ],
    );
    new.tenant.update_index().unwrap();
    // Format 1 has another index, and lacks what later formats have added.
    let index = |schema: &str| schema[schema.find("CREATE TABLE passages").unwrap()..].to_owned();
    let drop_index = "ALTER TABLE controls DROP COLUMN steering;
                      ALTER TABLE steps DROP COLUMN packed_state; DROP TABLE passage_words; DROP TABLE passages";
    let drop_index = undoing(include_str!("../../migrations/003.sql")) + drop_index;
    match &new.url {
        None => {
            let old = index(include_str!("../../migrations/001.sqlite.sql"));
            let file = rusqlite::Connection::open(new.folder.path().join("longhaul.db")).unwrap();
            file.execute_batch(&format!("{drop_index}; {old} PRAGMA user_version = 1"))
                .unwrap();
        }
        Some(url) => {
            let old = index(include_str!("../../migrations/001.postgres.sql"));
            let drop_stems = "DROP TEXT SEARCH DICTIONARY longhaul_stems CASCADE";
            let script =
                format!("{drop_index}; {drop_stems}; {old} UPDATE schema_version SET version = 1");
            assert!(
                std::process::Command::new("psql")
                    .args(["-qc", &script, url])
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    let open = |access| Store::open(new.folder.path(), new.url.as_deref(), access);
    assert!(matches!(
        open(Access::Command),
        Err(StoreError::Older { found: 1, .. })
    ));
    let tenant = open(Access::Serve).unwrap().tenant("local").unwrap();
    let mut found = tenant
        .find_words(&Query::new("refund", 9))
        .unwrap()
        .remove(0)
        .matches;
    found.sort_by_key(|found| found.speaker.name());
    let found: Vec<_> = found
        .iter()
        .map(|found| (found.speaker, found.at))
        .collect();
    assert_eq!(found, [(Speaker::Assistant, DAY), (Speaker::User, DAY)]);
}

#[test]
fn only_what_parted_from_the_newest_steps_chain_is_rewound() {
    let fixture = Fixture::new();
    let [opening, kiwi, mango] = [
        user("Pick fruit."),
        user("Pick the kiwi."),
        user("Pick the mango."),
    ];
    let steps = [
        (1, None, vec![user("Pick the unlinked plum.")]),
        (2, None, vec![opening.clone()]),
        (
            3,
            Some(2),
            vec![opening.clone(), assistant("Which to pick?"), mango],
        ),
        (4, Some(2), vec![opening, assistant("Which to pick?"), kiwi]),
    ];
    for (step, parent, messages) in steps {
        let messages = Vec::from_iter(
            messages
                .iter()
                .map(|message| message.to_string().into_bytes()),
        );
        let request = framed(b"{\"messages\":[", &messages, b", ", b"]}");
        let conversation = Conversation {
            head: step,
            active_at: step as f64,
            ..conversation(1)
        };
        let call = Call {
            link: Some(Link { step, parent }),
            ..call(1, step as f64)
        };
        fixture
            .tenant
            .write(&[
                Record::Conversation(conversation),
                Record::Call(call.into(), Some(request)),
            ])
            .unwrap();
    }
    let is_rewound = |word| matches(&fixture, word, |_| {})[0].rewound;
    assert_eq!(
        ["plum", "fruit", "which", "mango", "kiwi"].map(is_rewound),
        [false, false, false, true, false]
    );

    let project = conversation(1).project;
    assert_eq!(
        fixture
            .tenant
            .conversations_in(project.as_deref(), 9)
            .unwrap(),
        [ConversationId(1)]
    );
    assert_eq!(
        fixture.tenant.conversations_in(None, 9).unwrap().is_empty(),
        project.is_some()
    );
}
