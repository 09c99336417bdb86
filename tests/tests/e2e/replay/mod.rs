//! `longhaul replay` and `longhaul import`. The harness suite also runs them on logs that the harnesses really write.

mod figures;
mod import;
mod logs;

use std::fs;

use longhaul_tests::Proxy;
use serde_json::Value;

const MODEL: &str = "claude-sonnet-4-6";

/// Writes a log under the scratch home.
fn write(proxy: &Proxy, path: &str, lines: &[Value]) {
    write_bytes(
        proxy,
        path,
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    );
}

fn write_bytes(proxy: &Proxy, path: &str, bytes: impl AsRef<[u8]>) {
    let path = proxy.home().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn replay(proxy: &Proxy, args: &[&str]) -> Value {
    serde_json::from_str(&proxy.cli(&[&["replay", "--json"], args].concat()).success()).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
