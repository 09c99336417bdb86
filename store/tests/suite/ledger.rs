use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn a_call_reads_back_as_written() {
    let fixture = Fixture::new();
    let full = Call {
        quota: [("x-quota".into(), "7".into())].into(),
        view: Some(ViewId(u64::MAX)),
        extras: Some("{}".into()),
        cut: Some(CutKind::Pruned),
        decision: Some("cold".into()),
        cache_break: Some(cache_break("-a\n+b")),
        ..call(1, 100.5)
    };
    let bare = Call { conversation: None, status: None, stop: None, usage: None, usd: None, ..call(1, 101.0) };
    for call in [full, bare] {
        fixture.tenant.write(&[entry(call.clone())]).unwrap();
        assert_eq!(fixture.tenant.call(call.id).unwrap(), Some(call));
    }
}

#[test]
fn awkward_values_do_not_hold_up_a_batch() {
    let fixture = Fixture::new();
    let conversation = Conversation { title: "a\0b".into(), project: Some(noise(1, 20_000)), ..conversation(1) };
    let call = Call { keep_warm_saved_usd: f64::NAN, history_tokens: u64::MAX, ..call(1, 100.0) };
    fixture.tenant.write(&[Entry::Conversation(conversation), entry(call)]).unwrap();
    assert_eq!(fixture.tenant.totals().unwrap().calls, 1);
}

#[test]
fn totals_count_a_call_once_and_keep_subscriptions_apart() {
    let fixture = Fixture::new();
    let entries = [
        Entry::Conversation(conversation(1)),
        entry(call(1, 899.0)),
        entry(Call { usd: None, direct_usd: None, model: "small".into(), ..call(1, 1000.0) }),
        entry(Call { purpose: Purpose::Summary, direct_usd: Some(0.0), ..call(1, 2000.0) }),
        entry(Call { purpose: Purpose::KeepWarm, subscription: true, usd: Some(4.0), ..call(2, 2000.0) }),
    ];
    fixture.tenant.write(&entries).unwrap();
    fixture.tenant.write(&entries).unwrap();
    let subscription = Money { calls: 1, unpriced_calls: 0, total_usd: 4.0, direct_estimate_usd: 0.5 };
    let totals = Totals { calls: 3, unpriced_calls: 1, total_usd: 0.5, direct_estimate_usd: 0.5, subscription };
    assert_eq!(fixture.tenant.totals().unwrap(), totals);

    let spent = |spend| fixture.tenant.spent(spend).unwrap();
    assert_eq!([0.0, 899.0, 899.5, 2001.0].map(Spend::Since).map(spent), [0.5, 0.5, 0.25, 0.0]);
    assert_eq!([1, 2].map(ConversationId).map(Spend::Conversation).map(spent), [0.5, 0.0]);
    assert_eq!(spent(Spend::KeepWarmSince(1000.0)), 4.0);

    let [row] = &fixture.tenant.conversations(usize::MAX).unwrap()[..] else { panic!("one conversation") };
    assert_eq!((row.requests, row.sums.calls, row.sums.usd, row.sums.hit_rate()), (2, 3, 0.5, Some(0.7)));
    assert_eq!((row.model.as_deref(), row.prompt_tokens, row.window), (Some("small"), Some(100), Some(1000)));
    assert_eq!(serde_json::to_value(row).unwrap()["id"], "0000000000000001");
}

#[test]
fn a_price_that_comes_later_reaches_the_unpriced_calls_only() {
    let fixture = Fixture::new();
    let unpriced = |_| entry(Call { usd: None, direct_usd: None, ..call(1, 100.0) });
    fixture.tenant.write(&(0..450).map(unpriced).chain([entry(call(1, 100.0))]).collect::<Vec<_>>()).unwrap();
    assert_eq!(fixture.tenant.reprice("large", |_| (None, None)).unwrap(), 0);
    assert_eq!(fixture.tenant.unpriced_models().unwrap(), ["large"]);
    assert_eq!(fixture.tenant.reprice("large", |_| (Some(1.0), Some(2.0))).unwrap(), 450);
    let totals = fixture.tenant.totals().unwrap();
    assert_eq!((totals.unpriced_calls, totals.total_usd, totals.direct_estimate_usd), (0, 450.25, 900.5));
    assert!(fixture.tenant.unpriced_models().unwrap().is_empty());
}
