use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn a_store_survives_a_copy_there_and_back() {
    let (first, middle, last) = (Fixture::at(None), Fixture::new(), Fixture::at(None));
    let texts: Vec<String> = (0..300)
        .map(|seed| noise(seed, 600))
        .chain(["a needle".into()])
        .collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let path = first.spill(1, "out", "spilled");
    let call = first.say(1, 100.0, &texts);
    first
        .tenant
        .add_summary(&attempt(1, "so far", true))
        .unwrap();
    first
        .tenant
        .update_controls(ConversationId(1), |controls| controls.paused = true)
        .unwrap();
    first
        .store
        .create_token("red", TokenRole::Agent, "ci", 1.0)
        .unwrap();

    let copied = first.store.copy_to(&middle.store).unwrap();
    assert_eq!((copied.conversations, copied.calls), (1, 1));
    assert_eq!(
        first.store.copy_to(&middle.store).unwrap(),
        Copied::default()
    );
    assert_eq!(middle.store.copy_to(&last.store).unwrap(), copied);

    let (before, after) = (&first.tenant, &last.tenant);
    let state = |tenant: &Tenant| {
        let step = tenant.steps(&[1]).unwrap().remove(0);
        let ConversationState {
            conversation,
            controls,
            summary,
            ..
        } = tenant.conversation_state(step.conversation).unwrap();
        let ledger = (
            tenant.call(call).unwrap(),
            tenant.totals().unwrap(),
            tenant.conversations(9).unwrap(),
        );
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
    assert_eq!(search(after, "needle").len(), 1);
    assert_eq!(last.store.tokens().unwrap(), first.store.tokens().unwrap());
    let name = |store: &Store| store.tenant("red").unwrap().content_name(b"x");
    assert_eq!(name(&last.store), name(&first.store));
}

#[test]
fn a_second_copy_adds_what_is_new_and_undoes_nothing() {
    let (source, target) = (Fixture::at(None), Fixture::new());
    let forgotten = source.say(1, 100.0, &["private"]);
    source.spill(1, "out", "private");
    let token = TokenHash::of(
        &source
            .store
            .create_token("local", TokenRole::Agent, "", 1.0)
            .unwrap(),
    );
    target.say(3, 100.0, &["the target's own"]);
    source.store.copy_to(&target.store).unwrap();
    target.tenant.forget(ConversationId(1)).unwrap();
    target.store.revoke_token(token, 2.0).unwrap();

    source.say(2, 200.0, &["later"]);
    assert_eq!(source.store.copy_to(&target.store).unwrap().calls, 1);
    assert_eq!(
        (
            target.tenant.totals().unwrap().total_usd,
            target.tenant.conversations(9).unwrap().len()
        ),
        (0.75, 2)
    );
    assert!(
        target.tenant.request(forgotten).unwrap().is_none()
            && target.tenant.revisions(ViewId(1)).unwrap().is_empty()
    );
    assert_eq!(
        target.store.token(token).unwrap().unwrap().revoked_at,
        Some(2.0)
    );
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
    target
        .tenant
        .purge(&Secret::new("a-secret-value").unwrap())
        .unwrap();
    target
        .tenant
        .tidy_files("desk", source.folder.path())
        .unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "KEY=[forgotten]");
}

fn steer(tenant: &Tenant, json: &str) {
    tenant
        .update_steering(ConversationId(1), |_| Ok(json.to_owned()))
        .unwrap();
}

#[test]
fn each_setting_is_the_newest_of_both_stores_whichever_way_it_is_copied() {
    let (live, folder) = (Fixture::new(), tempfile::tempdir().unwrap());
    let id = ConversationId(1);
    let state = |tenant: &Tenant| {
        let ConversationState {
            steering,
            controls,
            summary,
            ..
        } = tenant.conversation_state(id).unwrap();
        (
            steering.unwrap(),
            controls.paused,
            summary,
            tenant.daily_budget().unwrap(),
        )
    };
    let backup = Store::open(folder.path(), fresh_database().as_deref(), Access::Serve).unwrap();
    live.say(1, 100.0, &["Fix it."]);
    steer(&live.tenant, r#"["Deploy to db-1, as ever."]"#);
    live.tenant
        .add_summary(&attempt(1, "so far", true))
        .unwrap();
    live.tenant.set_daily_budget(Some(5.0)).unwrap();
    live.store.copy_to(&backup).unwrap();
    let backed_up = backup.tenant("local").unwrap();

    steer(&live.tenant, r#"["db-7"]"#);
    live.tenant.discard_summaries(id, 0).unwrap();
    live.tenant.set_daily_budget(None).unwrap();
    backed_up
        .update_controls(id, |controls| controls.paused = true)
        .unwrap();
    let newest = (r#"["db-7"]"#.to_owned(), true, None, None);
    backup.copy_to(&live.store).unwrap();
    assert_eq!(state(&live.tenant), newest);
    live.store.copy_to(&backup).unwrap();
    assert_eq!(state(&backed_up), newest);
    assert_eq!(live.store.copy_to(&backup).unwrap(), Copied::default());
}

#[test]
fn a_merged_store_leaves_the_budget_alone() {
    let (fleet, laptop) = (Fixture::new(), Fixture::at(None));
    fleet.tenant.set_daily_budget(Some(500.0)).unwrap();
    laptop.tenant.set_daily_budget(Some(5.0)).unwrap();
    laptop.store.copy_to(&fleet.store).unwrap();
    assert_eq!(fleet.tenant.daily_budget().unwrap(), Some(500.0));
}

#[test]
fn a_backup_keeps_what_retention_removed_and_restores_it_for_a_new_period() {
    let (live, backup) = (Fixture::new(), Fixture::at(None));
    let (id, long) = (ConversationId(1), noise(1, 2000));
    let path = live.spill(1, "out", "spilled");
    let call = live.say(1, 100.0, &["We chose zanzibar.", &long]);
    steer(&live.tenant, r#"["a note"]"#);
    live.store.copy_to(&backup.store).unwrap();
    live.say(1, 200.0, &["This came after the backup."]);
    assert_eq!(expire(&live.tenant, 500.0), 1);
    live.store.copy_to(&backup.store).unwrap();

    assert_eq!(backup.store.copy_to(&live.store).unwrap().conversations, 1);
    assert_eq!(expire(&live.tenant, 10.0 * DAY), 0);
    let tenant = &live.tenant;
    assert!(
        tenant.request(call).unwrap().unwrap() == request("", &["We chose zanzibar.", &long]).body
    );
    assert_eq!(search(tenant, "zanzibar")[0].title, "Mend the build");
    assert_eq!(
        tenant.conversation_state(id).unwrap().steering.unwrap(),
        r#"["a note"]"#
    );
    assert_eq!(
        tenant.newest_step(id).unwrap().unwrap().view,
        Some(ViewId(1))
    );
    assert_eq!(tenant.file(&path).unwrap().unwrap(), "spilled");
    assert_eq!(tenant.totals().unwrap().total_usd, 0.5);
    assert_eq!(expire(tenant, 92.0 * DAY), 1);
}

#[test]
fn a_forgotten_conversation_leaves_the_backup_and_comes_back_from_no_other() {
    let [live, nightly, old] = [(); 3].map(|()| Fixture::new());
    let (id, shared) = (ConversationId(1), noise(1, 2000));
    let path = live.spill(1, "out", "a private file");
    let private = live.say(1, 100.0, &["a private matter", &shared]);
    let public = live.say(2, 100.0, &[&shared]);
    steer(&live.tenant, r#"["a private note"]"#);
    live.tenant
        .add_summary(&attempt(1, "a private summary", true))
        .unwrap();
    live.store.copy_to(&nightly.store).unwrap();
    live.store.copy_to(&old.store).unwrap();
    old.say(1, 200.0, &["more of the private matter"]);

    live.tenant.forget(id).unwrap();
    live.tidy();
    live.store.copy_to(&nightly.store).unwrap();
    for Fixture { store, tenant, .. } in [&live, &nightly] {
        assert_eq!(tenant.request(private).unwrap(), None);
        old.store.copy_to(store).unwrap();
        steer(tenant, r#"["a late note"]"#);
        assert_eq!(
            (
                kept(tenant),
                tenant.request(private).unwrap(),
                tenant.file(&path).unwrap()
            ),
            (vec![2], None, None)
        );
        assert!(search(tenant, "private").is_empty() && tenant.summaries(id).unwrap().is_empty());
        assert_eq!(
            (
                tenant.conversation_state(id).unwrap().steering,
                tenant.totals().unwrap().total_usd
            ),
            (None, 0.75)
        );
        assert!(tenant.request(public).unwrap().unwrap() == request("", &[&shared]).body);
    }
    for fixture in [&live, &nightly] {
        assert_eq!(fixture.files_holding("private"), [""; 0]);
    }
}
