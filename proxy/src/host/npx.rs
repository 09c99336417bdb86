//! `npx` starts a command with `sh -c`, and passes signals on to that shell. Debian's stays in between and dies of them.

use std::fs;

use rustix::process::{Signal, getppid, set_parent_process_death_signal};

/// If such a shell is this process's parent, its death becomes a SIGTERM. Children do not inherit that.
pub fn end_with_its_shell() {
    if std::env::var_os("npm_command").is_some_and(|command| command == "exec")
        && is_parent_its_shell() == Some(true)
    {
        let _ = set_parent_process_death_signal(Some(Signal::TERM));
    }
}

fn is_parent_its_shell() -> Option<bool> {
    let parent = getppid()?.as_raw_nonzero().to_string();
    let grandparent = status(&parent, "PPid:")?;
    if status(&parent, "Name:")? != "sh" {
        return Some(false);
    }
    Some(status(&grandparent, "Name:")?.starts_with("npm exec"))
}

fn status(process: &str, field: &str) -> Option<String> {
    let fields = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = fields.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim().to_owned())
}
