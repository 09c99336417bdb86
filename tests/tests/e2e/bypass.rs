//! A run whose calls go past the proxy is told so while its harness is still open.

use std::process::{Child, Stdio};

use longhaul_tests::Terminal;

use crate::launch::Machine;

/// Stands in for pi's extension, whose path is the second argument.
const CANNOT_ROUTE: &str = r#"echo bedrock > "$(dirname "$2")/unrouted.txt""#;

/// A harness that runs `script` with its errors on a terminal, and exits when its input ends.
fn start(machine: &Machine, program: &str, script: &str) -> (Child, Terminal) {
    machine.install(program, &format!("{script}\nread line\n"));
    let mut command = machine.command(&["run", program]);
    let terminal = Terminal::open();
    (
        command
            .stdin(Stdio::piped())
            .stderr(terminal.line())
            .spawn()
            .unwrap(),
        terminal,
    )
}

#[test]
fn a_provider_that_cannot_be_routed_is_named_at_once_and_only_once() {
    let machine = Machine::new();
    let (mut run, terminal) = start(&machine, "pi", CANNOT_ROUTE);
    let _open = terminal.line();
    terminal.read_until("longhaul: cannot route bedrock, so its calls go direct\r\n");
    run.wait().unwrap();
    assert!(!terminal.read_until("no model call").contains("bedrock"));
}

#[test]
fn a_harness_that_has_the_screen_gets_a_notification_and_no_text_until_it_exits() {
    let machine = Machine::new();
    let (mut run, terminal) = start(
        &machine,
        "pi",
        &format!("stty -icanon <&2; printf drawn >&2; {CANNOT_ROUTE}"),
    );
    let _open = terminal.line();
    let shown = terminal.read_until("\x1b\\");
    assert!(
        shown.ends_with("drawn\x1b]9;longhaul: cannot route bedrock, so its calls go direct\x1b\\"),
        "{shown:?}"
    );
    run.wait().unwrap();
    assert!(
        terminal
            .read_until("no model call")
            .starts_with("longhaul: cannot route bedrock")
    );
}

#[test]
fn a_run_that_stays_silent_gets_a_hint_and_one_that_has_called_or_waits_for_its_user_gets_none() {
    let machine = Machine::new();
    let calling = machine.agent("calling", machine.provider.url());
    calling.call();
    let (mut waiting, screen) = start(&machine, "editor", "stty -icanon <&2; printf drawn >&2");
    let _open = screen.line();
    screen.read_until("drawn");
    let (mut silent, lines) = start(&machine, "agent", "");
    let (mut unloaded, full_screen) = start(&machine, "pi", "stty -icanon <&2");

    lines.read_until(
        "no call has come through the proxy so far; if agent has called a model, that went direct",
    );
    full_screen.read_until("\x1b]9;longhaul: pi has not loaded longhaul's script");
    for run in [&mut waiting, &mut silent, &mut unloaded] {
        run.wait().unwrap();
    }
    assert!(!screen.read_until("no model call").contains("so far"));
    assert!(!calling.finish().contains("so far"));
}
