use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn an_idle_conversation_leaves_only_its_money() {
    let fixture = Fixture::new();
    let (tenant, own, shared) = (&fixture.tenant, noise(1, 2000), noise(2, 2000));
    let (own_file, shared_file) = (fixture.spill(1, "own", &own), fixture.spill(3, "shared", &shared));
    let many: Vec<String> = (0..700).map(|seed| noise(seed + 10, 600)).collect();
    let idle = fixture.say(1, 100.0, &many.iter().chain([&own, &shared]).map(String::as_str).collect::<Vec<_>>());
    let live = fixture.say(2, 900.0, &[&shared]);
    tenant.write(&[Entry::Step(step(2, 2))]).unwrap();
    tenant.add_summary(&attempt(1, "old", true)).unwrap();

    assert_eq!(tenant.expire(500.0).unwrap(), 2);
    assert_eq!(fixture.tidy(), 1);
    assert_eq!((own_file.exists(), tenant.file(&own_file).unwrap()), (false, None));
    assert!(shared_file.exists() && tenant.file(&shared_file).unwrap().is_some());
    assert_eq!(tenant.request(idle).unwrap(), None);
    assert!(tenant.request(live).unwrap().unwrap() == request("", &[&shared]).body);
    assert!(tenant.revisions(ViewId(1)).unwrap().is_empty() && tenant.summaries(ConversationId(1)).unwrap().is_empty());
    let [found] = &tenant.find(&[1, 2, 3], &[], &[]).unwrap()[..] else { panic!("one step") };
    assert!(found.step.print == 2 && found.generation > 0);
    assert_eq!((tenant.conversations(9).unwrap().len(), tenant.totals().unwrap().total_usd), (1, 0.5));
    assert_eq!(tenant.expire(500.0).unwrap(), 0);

    let back = fixture.say(1, 1000.0, &[&own]);
    assert!(tenant.request(back).unwrap().unwrap() == request("", &[&own]).body);
}

#[test]
fn a_fork_in_use_keeps_its_parent() {
    let fixture = Fixture::new();
    let segment = fixture.spill(1, "segment", "summarised history");
    let fork = Conversation { parent: Some(ConversationId(1)), active_at: 900.0, ..conversation(2) };
    fixture.tenant.write(&[Entry::Conversation(fork)]).unwrap();
    assert_eq!(fixture.tenant.expire(500.0).unwrap(), 0);
    assert!(segment.exists());
    assert_eq!(fixture.tenant.expire(1000.0).unwrap(), 2);
    assert_eq!(fixture.tidy(), 1);
}

#[test]
fn a_shared_store_touches_only_files_in_the_spill_folder() {
    let fixture = Fixture::new();
    let path = fixture.spill(1, "out", "text");
    assert!(fixture.tenant.forget(ConversationId(1)).unwrap());
    fixture.tenant.tidy_files("laptop", &fixture.folder.path().join("elsewhere")).unwrap();
    assert_eq!(path.exists(), fixture.store.is_shared());
    fixture.tidy();
    assert!(!path.exists() && !fixture.tenant.forget(ConversationId(1)).unwrap());
}

#[test]
fn calls_are_archived_whole_while_others_with_the_same_content_are_removed() {
    let (fixture, shared) = (Fixture::new(), noise(1, 2000));
    let sweeper = fixture.second_process();
    let long: Vec<String> = (0..200).map(|seed| noise(seed + 10, 600)).collect();
    let texts: Vec<&str> = long.iter().chain([&shared]).map(String::as_str).collect();
    for id in 1..=60 {
        fixture.say(id, 100.0, &[&shared]);
    }
    std::thread::scope(|scope| {
        let sweep = scope.spawn(|| sweeper.expire(500.0).unwrap());
        for id in 100..105 {
            let call = fixture.say(id, 900.0, &texts);
            assert!(fixture.tenant.request(call).unwrap().unwrap() == request("", &texts).body);
        }
        assert_eq!(sweep.join().unwrap(), 60);
    });
}
