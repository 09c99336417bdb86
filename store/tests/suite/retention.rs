use longhaul_store::*;

use crate::fixtures::*;

#[test]
fn an_idle_conversation_leaves_only_its_money() {
    let fixture = Fixture::new();
    let (tenant, own, shared) = (&fixture.tenant, noise(1, 2000), noise(2, 2000));
    let (own_file, shared_file) = (
        fixture.spill(1, "own", &own),
        fixture.spill(3, "shared", &shared),
    );
    let many: Vec<String> = (0..700).map(|seed| noise(seed + 10, 600)).collect();
    let idle = fixture.say(
        1,
        100.0,
        &many
            .iter()
            .chain([&own, &shared])
            .map(String::as_str)
            .collect::<Vec<_>>(),
    );
    let live = fixture.say(2, 900.0, &[&shared]);
    tenant.write(&[Record::Step(step(2, 2))]).unwrap();
    tenant.add_summary(&attempt(1, "old", true)).unwrap();

    assert_eq!(expire(tenant, 500.0), 2);
    assert_eq!(fixture.tidy(), 1);
    assert_eq!(
        (own_file.exists(), tenant.file(&own_file).unwrap()),
        (false, None)
    );
    assert!(shared_file.exists() && tenant.file(&shared_file).unwrap().is_some());
    assert_eq!(tenant.request(idle).unwrap(), None);
    assert!(tenant.request(live).unwrap().unwrap() == request("", &[&shared]).body);
    assert!(
        tenant.revisions(ViewId(1)).unwrap().is_empty()
            && tenant.summaries(ConversationId(1)).unwrap().is_empty()
    );
    let [step] = &tenant.steps(&[1, 2, 3]).unwrap()[..] else {
        panic!("one step")
    };
    assert!(
        step.fingerprint == 2
            && tenant
                .conversation_state(step.conversation)
                .unwrap()
                .generation
                > 0
    );
    assert_eq!(
        (
            tenant.conversations(9).unwrap().len(),
            tenant.totals().unwrap().total_usd
        ),
        (1, 0.5)
    );
    assert_eq!(expire(tenant, 500.0), 0);

    let back = fixture.say(1, 1000.0, &[&own]);
    assert!(tenant.request(back).unwrap().unwrap() == request("", &[&own]).body);
}

#[test]
fn a_fork_in_use_keeps_its_parent() {
    let fixture = Fixture::new();
    let segment = fixture.spill(1, "segment", "summarised history");
    let fork = Conversation {
        parent: Some(ConversationId(1)),
        active_at: 900.0,
        ..conversation(2)
    };
    fixture.tenant.write(&[Record::Conversation(fork)]).unwrap();
    assert_eq!(expire(&fixture.tenant, 500.0), 0);
    assert!(segment.exists());
    assert_eq!(expire(&fixture.tenant, 1000.0), 2);
    assert_eq!(fixture.tidy(), 1);
}

#[test]
fn a_shared_store_touches_only_files_in_the_spill_folder() {
    let fixture = Fixture::new();
    let path = fixture.spill(1, "out", "text");
    assert!(fixture.tenant.forget(ConversationId(1)).unwrap());
    fixture
        .tenant
        .tidy_files("laptop", &fixture.folder.path().join("elsewhere"))
        .unwrap();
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
        let sweep = scope.spawn(|| expire(&sweeper, 500.0));
        for id in 100..105 {
            let call = fixture.say(id, 900.0, &texts);
            assert!(fixture.tenant.request(call).unwrap().unwrap() == request("", &texts).body);
        }
        assert_eq!(sweep.join().unwrap(), 60);
    });
}

#[test]
fn a_conversation_in_use_keeps_all_its_ancestors_even_past_a_forgotten_one() {
    let fixture = Fixture::new();
    let child = |id, parent, active_at| {
        Record::Conversation(Conversation {
            parent: Some(ConversationId(parent)),
            active_at,
            ..conversation(id)
        })
    };
    fixture.say(1, 100.0, &["the root"]);
    let family = [
        child(2, 1, 100.0),
        child(3, 2, 100.0),
        child(4, 3, 100.0),
        child(5, 4, 900.0),
        child(6, 1, 100.0),
    ];
    fixture.tenant.write(&family).unwrap();
    fixture.tenant.forget(ConversationId(3)).unwrap();
    assert_eq!(expire(&fixture.tenant, 500.0), 1);
    assert_eq!(kept(&fixture.tenant), [1, 2, 4, 5]);
}

/// Commits a view with one file in a folder of its own, and returns the file's path.
fn spill_into(fixture: &Fixture, id: u64, folder: &str, text: &str) -> String {
    let path = fixture.folder.path().join(folder).join("out.txt");
    let mut commit = commit(id, id, None, id);
    commit.revision.as_mut().unwrap().edits = serde_json::json!({ "folder": folder }).to_string();
    commit.files = vec![NamedFile {
        path: path.clone(),
        content: text.to_owned().into(),
    }];
    fixture.tenant.commit(&commit).unwrap();
    path.display().to_string()
}

#[test]
fn a_conversation_in_use_keeps_what_it_names_and_what_that_names() {
    let fixture = Fixture::new();
    let oldest = spill_into(&fixture, 1, "1e5077a0c3", "the first log");
    let older = spill_into(&fixture, 2, "0123456789", "the second log");
    fixture.say(2, 100.0, &[&format!("The log is in {oldest}.")]);
    fixture.say(0xabc, 100.0, &["handed over"]);
    let unnamed = spill_into(&fixture, 4, "beef00aa11", "the second log");
    fixture.say(
        5,
        100.0,
        &[&format!("Nobody uses this one, which names {unnamed}")],
    );
    fixture.say(
        6,
        900.0,
        &[&format!(
            "See\n{older}\nand /data/hand-over/{}.history.txt",
            ConversationId(0xabc)
        )],
    );

    assert_eq!(expire(&fixture.tenant, 500.0), 2);
    assert_eq!(kept(&fixture.tenant), [1, 2, 6, 0xabc]);
    assert_eq!(expire(&fixture.tenant, 1000.0), 4);
}

#[test]
fn a_clock_that_is_ahead_for_hours_erases_nothing_and_holds_no_later_sweep_up() {
    let (fixture, period) = (Fixture::new(), Some(7.0 * DAY));
    fixture.say(1, DAY, &["before"]);
    sweep(&fixture.tenant, DAY, period);
    for hour in 0..24 {
        let now = 400.0 * DAY + f64::from(hour) * HOUR;
        fixture.say(2, now, &["meanwhile"]);
        assert_eq!(sweep(&fixture.second_process(), now, period), 0);
    }
    let removed = [2.0, 3.0, 8.5, 9.5].map(|day| sweep(&fixture.tenant, day * DAY, period));
    assert_eq!((removed, kept(&fixture.tenant)), ([0, 0, 0, 1], vec![2]));
}

#[test]
fn a_replica_whose_clock_stays_ahead_erases_nothing() {
    let (fixture, period) = (Fixture::new(), Some(7.0 * DAY));
    let other = fixture.second_process();
    fixture.say(1, DAY, &["in use"]);
    for hour in 0..72 {
        let now = DAY + f64::from(hour) * HOUR;
        assert_eq!(
            sweep(&fixture.tenant, now, period) + sweep(&other, now + 400.0 * DAY, period),
            0
        );
    }
}

#[test]
fn what_is_said_while_the_clock_is_behind_has_its_whole_period() {
    let (fixture, period) = (Fixture::new(), Some(7.0 * DAY));
    let sweeps = |days: &[f64]| {
        days.iter()
            .map(|day| sweep(&fixture.tenant, day * DAY, period))
            .sum::<u64>()
    };
    sweeps(&[400.0, 401.0]);
    fixture.say(1, DAY, &["long ago, it seems"]);
    assert_eq!(sweeps(&[1.0, 2.0, 3.0, 403.0, 404.0, 406.0, 407.5]), 0);
    assert_eq!(sweeps(&[408.5]), 1);
}

#[test]
fn without_a_period_nothing_goes() {
    let fixture = Fixture::new();
    fixture.say(1, 100.0, &["for good"]);
    assert_eq!(
        [1000.0, 2000.0, 3000.0].map(|day| sweep(&fixture.tenant, day * DAY, None)),
        [0; 3]
    );
    assert_eq!(
        sweep(&fixture.tenant, 3001.0 * DAY, Some(90.0 * DAY)),
        1,
        "a period counts from the last use"
    );
}
