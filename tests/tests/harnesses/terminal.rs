//! A harness on a terminal of its own.

use longhaul_tests::eventually;
use serde_json::json;

use crate::stage::Stage;

pub struct Terminal<'a>(&'a Stage);

impl Terminal<'_> {
    pub fn open<'a>(stage: &'a Stage, command: &[&str]) -> Terminal<'a> {
        stage.write(
            ".local/share/longhaul/answers.json",
            json!({"keep_warm": false}),
        );
        let terminal = Terminal(stage);
        terminal.tmux(
            &[
                &[
                    "new-session",
                    "-d",
                    "-x",
                    "200",
                    "-y",
                    "50",
                    "longhaul",
                    "run",
                ],
                command,
            ]
            .concat(),
        );
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        self.0
            .execute(&[&["tmux", "-u", "-S", "../tmux"], words].concat())
            .stdout
    }

    pub fn wait_for(&self, words: &str) {
        eventually(&format!("the screen shows {words:?}"), || {
            self.tmux(&["capture-pane", "-p"]).contains(words)
        });
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        eprintln!("{}", self.tmux(&["capture-pane", "-p"]).trim_end());
        self.tmux(&["kill-server"]);
    }
}
