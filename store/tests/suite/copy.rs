use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn a_store_survives_a_copy_there_and_back() {
    let (first, middle, last) = (Fixture::at(None), Fixture::new(), Fixture::at(None));
    let texts: Vec<String> = (0..300).map(|seed| noise(seed, 600)).chain(["a needle".into()]).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let path = first.spill(1, "out", "spilled");
    let call = first.say(1, 100.0, &texts);
    first.tenant.add_summary(&attempt(1, "so far", true)).unwrap();
    first.tenant.update_controls(ConversationId(1), |controls| controls.paused = true).unwrap();
    first.store.create_token("red", Role::Agent, "ci", 1.0).unwrap();

    let copied = first.store.copy_to(&middle.store).unwrap();
    assert_eq!((copied.conversations, copied.calls), (1, 1));
    assert_eq!(first.store.copy_to(&middle.store).unwrap(), Copied::default());
    assert_eq!(middle.store.copy_to(&last.store).unwrap(), copied);

    let (before, after) = (&first.tenant, &last.tenant);
    let state = |tenant: &Tenant| {
        let Found { step, conversation, controls, summary, .. } = tenant.find(&[1], &[], &[]).unwrap().remove(0);
        let ledger = (tenant.call(call).unwrap(), tenant.totals().unwrap(), tenant.conversations(9).unwrap());
        (
            step,
            conversation,
            controls,
            summary,
            tenant.revisions(ViewId(1)).unwrap(),
            tenant.file(&path).unwrap(),
            ledger,
        )
    };
    assert_eq!(state(after), state(before));
    assert!(after.request(call).unwrap().unwrap() == request("", &texts).body);
    assert_eq!(after.search("needle", 9).unwrap().len(), 1);
    assert_eq!(last.store.tokens().unwrap(), first.store.tokens().unwrap());
    let name = |store: &Store| store.tenant("red").unwrap().content_name(b"x");
    assert_eq!(name(&last.store), name(&first.store));
}

#[test]
fn a_second_copy_adds_what_is_new_and_undoes_nothing() {
    let (source, target) = (Fixture::at(None), Fixture::new());
    let forgotten = source.say(1, 100.0, &["private"]);
    source.spill(1, "out", "private");
    let token = TokenHash::of(&source.store.create_token("local", Role::Agent, "", 1.0).unwrap());
    target.say(3, 100.0, &["the target's own"]);
    source.store.copy_to(&target.store).unwrap();
    target.tenant.forget(ConversationId(1)).unwrap();
    target.store.revoke_token(token, 2.0).unwrap();

    source.say(2, 200.0, &["later"]);
    assert_eq!(source.store.copy_to(&target.store).unwrap().calls, 1);
    assert_eq!((target.tenant.totals().unwrap().total_usd, target.tenant.conversations(9).unwrap().len()), (0.75, 2));
    assert!(
        target.tenant.request(forgotten).unwrap().is_none() && target.tenant.revisions(ViewId(1)).unwrap().is_empty()
    );
    assert_eq!(target.store.token(token).unwrap().unwrap().revoked_at, Some(2.0));
}

#[test]
fn files_still_follow_a_purge_after_a_copy() {
    let (source, target) = (Fixture::at(None), Fixture::new());
    for id in 1..5 {
        source.spill(id, "old", "gone before the copy");
        source.tenant.forget(ConversationId(id)).unwrap();
    }
    source.tidy();
    let path = source.spill(5, "env", "KEY=a-secret-value");
    source.store.copy_to(&target.store).unwrap();
    target.tenant.purge(&Secret::new("a-secret-value").unwrap()).unwrap();
    target.tenant.tidy_files("desk", source.folder.path()).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "KEY=[forgotten]");
}
