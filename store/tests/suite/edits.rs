use longhaul_store::*;

use crate::fixtures::*;

fn fingerprints(steps: Vec<Step>) -> Vec<u64> {
    let mut fingerprints: Vec<u64> = steps.iter().map(|step| step.fingerprint).collect();
    fingerprints.sort_unstable();
    fingerprints
}

#[test]
fn a_commit_is_found_whole_by_another_process() {
    let fixture = Fixture::new();
    let (first, second) = (
        commit(u64::MAX, u64::MAX - 1, None, 1 << 63),
        commit(u64::MAX, 2, Some(1 << 63), 8),
    );
    fixture.tenant.commit(&first).unwrap();
    fixture.tenant.commit(&second).unwrap();
    let other = fixture.second_process();
    assert_eq!(
        other.steps(&[2, 77]).unwrap(),
        std::slice::from_ref(&second.step)
    );
    assert_eq!(
        other
            .conversation_state(ConversationId(u64::MAX))
            .unwrap()
            .conversation,
        Some(second.conversation)
    );
    assert_eq!(
        other
            .newest_step(ConversationId(u64::MAX))
            .unwrap()
            .unwrap(),
        second.step
    );
    assert_eq!(
        other.revisions(ViewId(8)).unwrap(),
        [first.revision.unwrap(), second.revision.unwrap()]
    );
    assert_eq!(other.revisions(ViewId(9)).unwrap(), []);
}

#[test]
fn of_racing_commits_one_wins_and_the_others_write_nothing() {
    let fixture = Fixture::new();
    let race = |view| {
        let tenant = fixture.second_process();
        std::thread::spawn(move || {
            loop {
                match tenant.commit(&commit(1, 5, None, view)) {
                    Err(StoreError::Busy) => continue,
                    outcome => {
                        return outcome
                            .unwrap()
                            .map_or(view, |winner| winner.view.unwrap().0);
                    }
                }
            }
        })
    };
    let racers: Vec<_> = (1..=6).map(race).collect();
    let sent: Vec<u64> = racers
        .into_iter()
        .map(|racer| racer.join().unwrap())
        .collect();
    assert_eq!(sent, [sent[0]; 6]);
    let stored: Vec<u64> = (1..=6)
        .filter(|view| !fixture.tenant.revisions(ViewId(*view)).unwrap().is_empty())
        .collect();
    assert_eq!(stored, [sent[0]]);
}

#[test]
fn a_decision_to_change_nothing_wins_a_race_too() {
    let fixture = Fixture::new();
    let first = Commit {
        is_first: true,
        ..commit(1, 5, None, 9)
    };
    assert_eq!(
        fixture
            .tenant
            .commit(&Commit {
                step: step(1, 5),
                revision: None,
                ..first.clone()
            })
            .unwrap(),
        None
    );
    assert_eq!(fixture.tenant.commit(&first).unwrap(), Some(step(1, 5)));
}

#[test]
fn a_late_entry_does_not_undo_a_commit() {
    let Fixture {
        tenant,
        folder: _folder,
        ..
    } = Fixture::new();
    tenant
        .write(&[
            Record::Conversation(conversation(1)),
            Record::Step(step(1, 5)),
        ])
        .unwrap();
    let mut cut = commit(1, 5, None, 9);
    cut.conversation = Conversation {
        started_at: 150.0,
        active_at: 200.0,
        ..cut.conversation
    };
    assert_eq!(tenant.commit(&cut).unwrap(), None);
    tenant
        .write(&[
            Record::Conversation(conversation(1)),
            Record::Step(step(1, 5)),
        ])
        .unwrap();
    assert_eq!(
        tenant.newest_step(ConversationId(1)).unwrap().unwrap(),
        cut.step
    );
    let stored = tenant
        .conversation_state(ConversationId(1))
        .unwrap()
        .conversation
        .unwrap();
    assert_eq!((stored.started_at, stored.active_at), (100.0, 200.0));

    let answered = Step {
        state: "{\"tokens\":9}".into(),
        at: 201.0,
        ..cut.step
    };
    tenant.write(&[Record::Step(answered.clone())]).unwrap();
    assert_eq!(tenant.steps(&[5]).unwrap(), [answered]);
}

#[test]
fn loose_keys_find_the_newest_few_among_thousands_of_keys() {
    let fixture = Fixture::new();
    let similar = |fingerprint| {
        Record::Step(Step {
            loose: 7,
            anchor: Some(fingerprint + 100),
            at: fingerprint as f64,
            ..step(1, fingerprint)
        })
    };
    let entries: Vec<_> = (1..=10)
        .map(similar)
        .chain([Record::Conversation(conversation(1))])
        .collect();
    fixture.tenant.write(&entries).unwrap();
    assert_eq!(
        fingerprints(fixture.tenant.similar_steps(&[7], &[]).unwrap()),
        [7, 8, 9, 10]
    );
    let many: Vec<u64> = (1000..50_000).chain([1]).collect();
    assert_eq!(fingerprints(fixture.tenant.steps(&many).unwrap()), [1]);
    assert_eq!(
        fingerprints(fixture.tenant.similar_steps(&many, &[102, 101]).unwrap()),
        [1, 2]
    );
}

#[test]
fn a_session_leads_to_its_newest_main_conversation() {
    let fixture = Fixture::new();
    for (id, agent, side) in [
        (1, None, false),
        (2, None, false),
        (3, None, true),
        (4, Some("scout"), false),
    ] {
        let (session, agent) = (Some("s".into()), agent.map(String::from));
        let conversation = Conversation {
            session,
            agent,
            side,
            active_at: id as f64,
            ..conversation(id)
        };
        fixture
            .tenant
            .write(&[
                Record::Conversation(conversation),
                Record::Step(step(id, id)),
            ])
            .unwrap();
    }
    let head = |session, agent| {
        fixture
            .tenant
            .conversation_of_session(session, agent)
            .unwrap()
            .map(|found| found.head)
    };
    assert_eq!(
        [head("s", None), head("s", Some("scout")), head("t", None)],
        [Some(2), Some(4), None]
    );
}

#[test]
fn controls_and_the_newest_usable_summary_come_with_a_conversation() {
    let fixture = Fixture::new();
    let (tenant, id) = (&fixture.tenant, ConversationId(1));
    tenant
        .update_controls(id, |controls| controls.paused = true)
        .unwrap();
    tenant.commit(&commit(1, 5, None, 9)).unwrap();
    let controls = tenant
        .update_controls(id, |controls| controls.pins.extend([3]))
        .unwrap();
    let attempts = [
        attempt(1, "old", true),
        attempt(1, "new", true),
        attempt(1, "bad", false),
    ];
    attempts
        .iter()
        .for_each(|attempt| tenant.add_summary(attempt).unwrap());
    let found = tenant.conversation_state(id).unwrap();
    assert!(controls.paused && controls.pins.contains(&3));
    assert_eq!(
        (found.controls, &found.summary),
        (controls, &attempts[1].summary)
    );
    assert_eq!(tenant.summaries(id).unwrap(), attempts);
}

#[test]
fn a_claim_has_one_holder_until_it_lapses_or_is_released() {
    let fixture = Fixture::new();
    let other = fixture.second_process();
    assert!(fixture.tenant.claim("summary", 10.0, 20.0).unwrap());
    assert!(!other.claim("summary", 19.0, 29.0).unwrap());
    assert!(other.claim("summary", 20.0, 30.0).unwrap());
    other.prolong("summary", 40.0).unwrap();
    assert_eq!(
        [39.0, 40.0].map(|now| fixture.tenant.is_claimed("summary", now).unwrap()),
        [true, false]
    );
    other.release("summary").unwrap();
    other.prolong("summary", 50.0).unwrap();
    assert!(fixture.tenant.claim("summary", 21.0, 31.0).unwrap());
}

#[test]
fn a_holder_that_has_stalled_cannot_touch_its_successors_claim() {
    let fixture = Fixture::new();
    let (stalled, successor) = (&fixture.tenant, fixture.second_process());
    assert!(
        stalled.claim("summary", 10.0, 20.0).unwrap()
            && successor.claim("summary", 25.0, 35.0).unwrap()
    );
    stalled.prolong("summary", 90.0).unwrap();
    stalled.release("summary").unwrap();
    assert_eq!(
        [34.0, 35.0].map(|now| successor.is_claimed("summary", now).unwrap()),
        [true, false]
    );
}

#[test]
fn tenants_share_nothing() {
    let fixture = Fixture::new();
    let path = fixture.spill(1, "out.txt", "private");
    let call = fixture.say(1, 100.0, &["private"]);
    fixture.tenant.set_fact("window", "1").unwrap();
    fixture.tenant.set_fact("window", "2").unwrap();
    let (same, other) = (
        fixture.second_process(),
        fixture.store.tenant("other").unwrap(),
    );
    assert_eq!(same.file(&path).unwrap().unwrap(), "private");
    assert_eq!(same.fact("window").unwrap().unwrap(), "2");
    assert_eq!(
        same.content_name(b"private"),
        fixture.tenant.content_name(b"private")
    );
    assert_ne!(
        other.content_name(b"private"),
        fixture.tenant.content_name(b"private")
    );
    assert!(other.steps(&[1]).unwrap().is_empty());
    assert!(
        other.similar_steps(&[!1], &[]).unwrap().is_empty()
            && other.revisions(ViewId(1)).unwrap().is_empty()
    );
    assert_eq!(
        (other.file(&path).unwrap(), other.fact("window").unwrap()),
        (None, None)
    );
    assert_eq!(
        (other.call(call).unwrap(), other.request(call).unwrap()),
        (None, None)
    );
    assert_eq!(
        (other.totals().unwrap(), other.conversations(9).unwrap()),
        (Totals::default(), vec![])
    );
}

#[test]
fn a_step_alone_is_added_once_and_only_to_a_conversation_that_is_kept() {
    let Fixture {
        tenant,
        folder: _folder,
        ..
    } = Fixture::new();
    assert!(!tenant.add_step(&step(1, 7)).unwrap());
    tenant
        .write(&[Record::Conversation(conversation(1))])
        .unwrap();
    assert!(tenant.add_step(&step(1, 7)).unwrap());
    assert!(
        !tenant
            .add_step(&Step {
                state: "later".into(),
                ..step(1, 7)
            })
            .unwrap()
    );
    assert_eq!(tenant.steps(&[7]).unwrap(), [step(1, 7)]);
    assert!(tenant.forget(ConversationId(1)).unwrap());
    assert!(!tenant.add_step(&step(1, 8)).unwrap());
    assert_eq!(tenant.steps(&[7, 8]).unwrap(), []);
}

#[test]
fn a_batch_may_hold_a_step_and_a_call_twice() {
    let Fixture {
        tenant,
        folder: _folder,
        ..
    } = Fixture::new();
    let (call, settled) = (
        entry(call(1, 100.0)),
        Step {
            state: "settled".into(),
            ..step(1, 7)
        },
    );
    let steps = [step(1, 7), step(1, 8), settled.clone()].map(Record::Step);
    tenant
        .write(
            &[
                &[Record::Conversation(conversation(1)), call.clone(), call][..],
                &steps,
            ]
            .concat(),
        )
        .unwrap();
    assert_eq!(tenant.steps(&[7]).unwrap(), [settled]);
    assert_eq!(tenant.totals().unwrap().total_usd, 0.25);
}

#[test]
fn a_panic_in_a_transaction_gives_its_connection_and_its_locks_back() {
    let fixture = Fixture::new();
    let id = ConversationId(1);
    for _ in 0..10 {
        let change = || {
            fixture
                .tenant
                .update_controls(id, |_| std::panic::resume_unwind(Box::new(())))
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(change)).is_err());
    }
    assert!(
        fixture
            .tenant
            .update_controls(id, |controls| controls.paused = true)
            .unwrap()
            .paused
    );
}
