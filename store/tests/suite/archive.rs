use longhaul_store::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use crate::fixtures::*;

fn round_trip(tenant: &Tenant, request: Request) {
    let call = call(1, 100.0);
    tenant
        .write(&[Record::Call(call.clone().into(), Some(request.clone()))])
        .unwrap();
    assert!(tenant.request(call.id).unwrap().unwrap() == request.body);
}

/// Bytes that are rich in what the archive looks for, valid JSON or not.
fn awkward() -> impl Strategy<Value = Vec<u8>> {
    let long = "x".repeat(600);
    let atoms = [
        "\"", "\\", "\\\"", "\\n", "\\u00e9", "\\ud800", "\\/", "é", "},{\"", "\0", "1e2", &long,
    ];
    let atoms: Vec<Vec<u8>> = atoms
        .iter()
        .map(|atom| atom.as_bytes().to_vec())
        .chain([vec![0xff]])
        .collect();
    let soup =
        || vec(proptest::sample::select(atoms.clone()), 0..6).prop_map(|atoms| atoms.concat());
    prop_oneof![
        soup(),
        soup().prop_map(move |inner| [b"\"", long.as_bytes(), &inner, b"\""].concat())
    ]
}

#[test]
fn any_request_comes_back_byte_for_byte() {
    let fixture = Fixture::new();
    let config = Config {
        cases: 100,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = proptest::test_runner::TestRng::deterministic_rng(config.rng_algorithm);
    let requests = (awkward(), vec(awkward(), 0..40), awkward(), awkward());
    let check = |(head, items, separator, tail): (Vec<u8>, Vec<_>, Vec<u8>, Vec<u8>)| {
        round_trip(&fixture.tenant, framed(&head, &items, &separator, &tail));
        Ok(())
    };
    TestRunner::new_with_rng(config, rng)
        .run(&requests, check)
        .unwrap();
}

#[test]
fn spans_that_make_no_sense_cost_no_bytes() {
    let fixture = Fixture::new();
    let messages = vec![(2..6, 1), (4..8, 2), (8..99, 3)];
    round_trip(
        &fixture.tenant,
        Request {
            body: "0123456789".into(),
            messages,
            reply: None,
        },
    );
    round_trip(
        &fixture.tenant,
        Request {
            body: "".into(),
            messages: Vec::new(),
            reply: None,
        },
    );
}

#[test]
fn disk_grows_with_new_content_even_when_the_first_message_keeps_changing() {
    let Fixture {
        folder,
        tenant,
        store,
        ..
    } = Fixture::at(None);
    let outputs: Vec<String> = (0..200).map(|seed| noise(seed, 4000)).collect();
    for step in 1..=outputs.len() {
        let clock = format!("It is {step} o'clock");
        let texts: Vec<&str> = [&clock]
            .into_iter()
            .chain(&outputs[..step])
            .map(String::as_str)
            .collect();
        let request = request(&noise(999, 20_000), &texts);
        if step % 50 == 0 {
            round_trip(&tenant, request);
        } else {
            tenant
                .write(&[Record::Call(call(1, 100.0).into(), Some(request))])
                .unwrap();
        }
        let file = NamedFile {
            path: format!("/spill/{step}").into(),
            content: outputs[step - 1].clone().into(),
        };
        tenant
            .commit(&Commit {
                files: vec![file],
                ..commit(1, step as u64, None, step as u64)
            })
            .unwrap();
    }
    drop((tenant, store));
    let stored = std::fs::metadata(folder.path().join("longhaul.db"))
        .unwrap()
        .len();
    assert!(
        stored < 2 * 820_000,
        "{stored} bytes for 820,000 of content, sent as 85 million"
    );
}

#[test]
fn what_another_process_has_removed_is_archived_again() {
    let fixture = Fixture::new();
    let outputs: Vec<String> = (0..40).map(|seed| noise(seed, 600)).collect();
    let texts: Vec<&str> = outputs.iter().map(String::as_str).collect();
    fixture.say(1, 100.0, &texts[..39]);
    assert_eq!(expire(&fixture.second_process(), 500.0), 1);
    let back = fixture.say(1, 900.0, &texts);
    assert!(fixture.tenant.request(back).unwrap().unwrap() == request("", &texts).body);
}

#[test]
fn a_conversation_goes_on_in_another_process_and_outlives_one_with_the_same_texts() {
    let fixture = Fixture::new();
    let outputs: Vec<String> = (0..100).map(|seed| noise(seed, 600)).collect();
    let texts: Vec<&str> = outputs.iter().map(String::as_str).collect();
    fixture.say(2, 100.0, &texts);
    fixture.say(1, 900.0, &texts[..98]);
    round_trip(&fixture.second_process(), request("", &texts[..99]));
    let last = fixture.say(1, 900.0, &texts);
    assert_eq!(expire(&fixture.tenant, 500.0), 1);
    assert!(fixture.tenant.request(last).unwrap().unwrap() == request("", &texts).body);
}
