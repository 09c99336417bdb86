//! Finds the program under test.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// The `longhaul` binary: the one that `E2E_BINARY` names, or else a build of the present sources.
pub fn binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::var_os("E2E_BINARY").map_or_else(build, PathBuf::from));
    &PATH
}

/// Cargo builds a package's binary only for that package's own tests, so this asks for it.
fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // Naming a test selects the same features as `cargo test`, so no dependency is built twice.
    cargo.args([
        "build",
        "--workspace",
        "--bin=longhaul",
        "--test=e2e",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // In a copy of a checkout and its build folder, the path that was compiled in is still the original's.
    cargo.current_dir(
        std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()),
    );
    // Build scripts that watch these would run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let output = cargo.stdin(Stdio::null()).output().expect("cargo runs");
    assert!(
        output.status.success(),
        "longhaul did not build:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .flatten();
    let mut built = messages.filter(|message| message["target"]["name"] == "longhaul");
    built
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the binary")
}
