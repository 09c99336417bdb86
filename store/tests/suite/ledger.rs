use longhaul_providers::Usd;
use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn a_call_reads_back_as_written() {
    let fixture = Fixture::new();
    let full = Call {
        quota: [("x-quota".into(), "7".into())].into(),
        login: Some("0a1b2c3d".into()),
        answered_at: Some(101.5),
        basis: Basis {
            charge: Some(Usd(123_456_789)),
            ..Basis::default()
        },
        carried_tokens: 80,
        follows_compaction: true,
        doubt_usd: Usd(7),
        split: Split {
            output: Usd(1),
            carried: Usd(2),
            pause: Usd(3),
            other_break: Usd(4),
            compaction: Usd(5),
            fees: Usd(6),
        },
        view: Some(ViewId(u64::MAX)),
        extras: Some("{}".into()),
        cut: Some(CutKind::Pruned),
        decision: Some("cold".into()),
        cache_break: Some(cache_break("-a\n+b")),
        ..call(1, 100.5)
    };
    let bare = Call {
        conversation: None,
        status: None,
        stop: None,
        usage: None,
        usd: None,
        ..call(1, 101.0)
    };
    for call in [full, bare] {
        fixture.tenant.write(&[entry(call.clone())]).unwrap();
        assert_eq!(fixture.tenant.call(call.id).unwrap(), Some(call));
    }
}

#[test]
fn awkward_values_do_not_hold_up_a_batch() {
    let fixture = Fixture::new();
    let conversation = Conversation {
        title: "a\0b".into(),
        project: Some(noise(1, 20_000)),
        ..conversation(1)
    };
    let call = Call {
        added_ms: f64::NAN,
        usd: Some(Usd(i64::MAX)),
        history_tokens: u64::MAX,
        ..call(1, 100.0)
    };
    fixture
        .tenant
        .write(&[Record::Conversation(conversation), entry(call)])
        .unwrap();
    assert_eq!(fixture.tenant.totals().unwrap().calls, 1);
}

#[test]
fn totals_count_a_call_once_and_keep_subscriptions_apart() {
    let fixture = Fixture::new();
    let entries = [
        Record::Conversation(conversation(1)),
        entry(call(1, 899.0)),
        entry(Call {
            usd: None,
            direct_usd: None,
            model: "small".into(),
            ..call(1, 1000.0)
        }),
        entry(Call {
            purpose: Purpose::Summary,
            direct_usd: Some(Usd::ZERO),
            ..call(1, 2000.0)
        }),
        entry(Call {
            purpose: Purpose::KeepWarm,
            subscription: true,
            usd: Some(4.0.into()),
            ..call(2, 2000.0)
        }),
    ];
    fixture.tenant.write(&entries).unwrap();
    fixture.tenant.write(&entries).unwrap();
    let subscription = Money {
        calls: 1,
        unpriced_calls: 0,
        total_usd: 4.0,
        direct_estimate_usd: 0.5,
    };
    let totals = Totals {
        calls: 3,
        unpriced_calls: 1,
        total_usd: 0.5,
        direct_estimate_usd: 0.5,
        subscription,
    };
    assert_eq!(fixture.tenant.totals().unwrap(), totals);

    let spent = |spend| fixture.tenant.spent(spend).unwrap().dollars();
    assert_eq!(
        [0.0, 899.0, 899.5, 2001.0].map(Spend::Since).map(spent),
        [0.5, 0.5, 0.25, 0.0]
    );
    assert_eq!(
        [1, 2]
            .map(ConversationId)
            .map(Spend::Conversation)
            .map(spent),
        [0.5, 0.0]
    );
    assert_eq!(spent(Spend::KeepWarmSince(1000.0)), 4.0);

    let [row] = &fixture.tenant.conversations(usize::MAX).unwrap()[..] else {
        panic!("one conversation")
    };
    assert_eq!(
        (
            row.requests,
            row.sums.calls,
            row.sums.usd.dollars(),
            row.sums.hit_rate()
        ),
        (2, 3, 0.5, Some(0.7))
    );
    assert_eq!(
        (row.model.as_deref(), row.prompt_tokens, row.window),
        (Some("small"), Some(100), Some(1000))
    );
    assert_eq!(serde_json::to_value(row).unwrap()["id"], "0000000000000001");
}

#[test]
fn a_new_price_reaches_the_calls_since_a_time_and_their_sums_once() {
    let fixture = Fixture::new();
    let unpriced = |_| {
        entry(Call {
            usd: None,
            direct_usd: None,
            ..call(1, 100.0)
        })
    };
    let entries = (0..650)
        .map(unpriced)
        .chain([entry(call(1, 99.0)), entry(call(1, 100.0))]);
    fixture.tenant.write(&entries.collect::<Vec<_>>()).unwrap();
    let price =
        |call: &mut Call| (call.usd, call.direct_usd) = (Some(0.1.into()), Some(2.0.into()));
    assert_eq!(fixture.tenant.reprice(100.0, price).unwrap(), 651);
    assert_eq!(fixture.tenant.reprice(100.0, price).unwrap(), 0);
    let totals = fixture.tenant.totals().unwrap();
    assert_eq!(
        (
            totals.unpriced_calls,
            totals.total_usd,
            totals.direct_estimate_usd
        ),
        (0, 65.35, 1302.5)
    );
}

#[test]
fn a_conversation_pays_for_its_sub_agents_at_any_depth_but_not_for_its_forks() {
    let fixture = Fixture::new();
    let child = |id, parent, agent: Option<&str>| Conversation {
        parent: Some(ConversationId(parent)),
        agent: agent.map(String::from),
        ..conversation(id)
    };
    let family = [
        conversation(1),
        child(2, 1, Some("a")),
        child(3, 2, Some("b")),
        child(4, 1, None),
    ];
    let calls = (1..=4).map(|id| entry(call(id, 100.0)));
    fixture
        .tenant
        .write(
            &family
                .map(Record::Conversation)
                .into_iter()
                .chain(calls)
                .collect::<Vec<_>>(),
        )
        .unwrap();
    let spent = |id| {
        fixture
            .tenant
            .spent(Spend::Conversation(ConversationId(id)))
            .unwrap()
            .dollars()
    };
    assert_eq!([1, 4].map(spent), [0.75, 0.25]);
}
