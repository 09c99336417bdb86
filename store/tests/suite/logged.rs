use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn each_request_of_a_logged_history_comes_back_whole_over_several_writes() {
    let Fixture {
        tenant,
        folder: _folder,
        ..
    } = Fixture::new();
    let (mut excerpt, mut history) = (
        Excerpt::new(ConversationId(1), "messages"),
        LoggedHistory::default(),
    );
    let (mut messages, mut expected, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..150_u32 {
        let call = call(1, f64::from(number));
        excerpt.add_request(call.id, &history);
        expected.push((
            call.id,
            format!("{{\"messages\":[{}]}}", messages.join(",")),
        ));
        calls.push(entry(call));
        messages.push(format!("\"{}\"", noise(u64::from(number % 7), 700)));
        excerpt.add_message(&mut history, messages[messages.len() - 1].clone().into());
        if number % 50 == 49 {
            let start = [
                Record::Conversation(conversation(1)),
                Record::Excerpt(excerpt.take()),
            ];
            tenant
                .write(&Vec::from_iter(start.into_iter().chain(calls.drain(..))))
                .unwrap();
        }
    }
    for (id, body) in expected {
        assert!(tenant.request(id).unwrap().unwrap() == body.as_bytes());
    }
}

#[test]
fn a_proxied_call_is_offered_by_its_time_or_its_session_until_a_log_has_it() {
    let Fixture {
        tenant,
        folder: _folder,
        ..
    } = Fixture::new();
    let proxied = call(1, 100.0);
    let imported = Call {
        id: CallId(u64::MAX),
        logged_as: Some(u64::MAX),
        ..call(1, 100.0)
    };
    let known = Conversation {
        session: Some("one".into()),
        ..conversation(1)
    };
    tenant
        .write(&[
            Record::Conversation(known),
            entry(proxied.clone()),
            entry(imported),
        ])
        .unwrap();
    let offered = |period, session| {
        Vec::from_iter(
            tenant
                .proxied_calls(period, session)
                .unwrap()
                .iter()
                .map(|it| it.id),
        )
    };
    assert_eq!(offered(0.0..200.0, None), [proxied.id]);
    assert_eq!(offered(0.0..200.0, Some("one")), [proxied.id]);
    assert_eq!(offered(200.0..300.0, Some("one")), [proxied.id]);
    assert_eq!(offered(200.0..300.0, Some("two")), []);

    tenant.note_logged(&[(proxied.id, 7)]).unwrap();
    assert_eq!(offered(0.0..200.0, Some("one")), []);
    tenant.forget(ConversationId(1)).unwrap();
    let counted = tenant.ledger_statuses(&[7, 8, u64::MAX]).unwrap();
    assert_eq!(counted.len(), 2);
    assert!(counted[&7].is_proxied && counted[&7].is_forgotten && !counted[&u64::MAX].is_proxied);
}
