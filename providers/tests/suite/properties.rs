//! The oracle's checks, on generated JSON and on damaged samples.

use longhaul_providers::Api;
use longhaul_providers::json::Node;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::oracle::{MapMemo, check_memo, check_scan, check_splice, check_tap};
use crate::samples;

/// Valid JSON, with odd white space and with strings full of what looks like structure.
fn spelled_json() -> impl Strategy<Value = String> {
    let pieces = select(
        &[
            "a",
            "é",
            "\\\\",
            "\\\"",
            "\\n",
            "\\u0022",
            "\\ud83d\\ude00",
            "{",
            "]",
            ",",
            ":",
            " ",
        ][..],
    );
    let string = vec(pieces, 0..40)
        .prop_map(|pieces| format!("\"{}\"", pieces.concat()))
        .boxed();
    let scalar = select(&["null", "true", "-0.5e+3", "1E2", "12345678901234567890123"][..])
        .prop_map(String::from);
    prop_oneof![scalar, string.clone()].prop_recursive(4, 40, 5, move |inner| {
        let space = || select(&["", " ", "\r\n\t"][..]);
        let value = (space(), inner, space())
            .prop_map(|(before, value, after)| format!("{before}{value}{after}"));
        let member = (space(), string.clone(), space(), value.clone());
        let member =
            member.prop_map(|(before, key, after, value)| format!("{before}{key}{after}:{value}"));
        prop_oneof![
            vec(value, 0..5).prop_map(|values| format!("[{} ]", values.join(","))),
            vec(member, 0..5).prop_map(|members| format!("{{ {}}}", members.join(","))),
        ]
    })
}

fn damage() -> impl Strategy<Value = Vec<(Index, u8)>> {
    vec((any::<Index>(), select(&b"\"\\{}[],:\n0\xff"[..])), 0..3)
}

fn damaged(text: String, damage: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    damage
        .iter()
        .for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_scan_agrees_with_serde_json(json in spelled_json(), damage in damage()) {
        prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok());
        check_scan(json.as_bytes());
        check_scan(&damaged(json, &damage));
    }

    #[test]
    fn a_canonical_hash_ignores_key_order(one in spelled_json(), other in spelled_json()) {
        let hash = |json: String| Node::root(json.as_bytes()).canonical_hash(&["c"]);
        let ordered = hash(format!(r#"{{"a":{one},"b":{other}}}"#));
        prop_assert_eq!(ordered, hash(format!(r#"{{ "b": {other}, "c": 1, "a": {one} }}"#)));
    }

    #[test]
    fn any_edits_leave_valid_json(api in select(&Api::ALL[..]), damage in damage(), choices in vec(any::<u8>(), 8)) {
        let (body, memo) = (damaged(samples::request(api), &damage), MapMemo::default());
        check_splice(api, samples::request(api).as_bytes(), &choices);
        check_splice(api, &body, &choices);
        check_memo(api, samples::request(api).as_bytes(), &memo);
        check_memo(api, &body, &memo);
    }

    #[test]
    fn a_damaged_stream_reads_alike_in_any_chunks(api in select(&Api::ALL[..]), damage in damage(), chunk in 1..200usize) {
        check_tap(api, &damaged(samples::stream(api), &damage), chunk);
    }
}
