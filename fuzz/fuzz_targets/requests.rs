//! The span scan, the memo and the splice.
#![no_main]

#[expect(dead_code, reason = "each target uses its own checks")]
#[path = "../../providers/tests/suite/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    oracle::check_scan(body);
    let choices = longhaul_providers::hash(body).to_le_bytes();
    for api in longhaul_providers::Api::ALL {
        oracle::check_splice(api, body, &choices);
        let memo = oracle::MapMemo::default();
        (0..2).for_each(|_| oracle::check_memo(api, body, &memo));
    }
});
