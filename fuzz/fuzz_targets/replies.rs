//! The stream taps, the usage filter and the reading of errors.
#![no_main]

#[expect(dead_code, reason = "each target uses its own checks")]
#[path = "../../providers/tests/suite/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    for api in longhaul_providers::Api::ALL {
        oracle::check_tap(api, reply, reply.len() % 61);
    }
});
