//! The readers of the harnesses' logs.
#![no_main]

use std::collections::HashSet;

use longhaul_harnesses::logs::{self, LogEvent};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let Some(transcript) = logs::parse(log) else {
        return;
    };
    let mut called = HashSet::new();
    for (at, event) in &transcript.events {
        assert!((0.0..1e10).contains(at));
        match event {
            LogEvent::Assistant { calls, .. } => called.extend(calls.iter().map(|call| &call.id)),
            LogEvent::Output { id, .. } => {
                assert!(called.contains(id), "an output comes before its call")
            }
            LogEvent::User(text) => assert!(!text.is_empty()),
        }
    }
    let from_windows = format!(
        "\u{feff}{}",
        String::from_utf8_lossy(log).replace('\n', "\r\n\r\n")
    );
    assert_eq!(logs::parse(from_windows.as_bytes()), Some(transcript));
});
