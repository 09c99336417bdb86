//! One `longhaul serve` process, and the result of any other command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use rustix::process::{Pid, Signal, kill_process};

use crate::{PATIENCE, eventually};

/// Killed when dropped.
pub struct Process {
    child: Child,
    /// `http://127.0.0.1:PORT`
    pub url: String,
}

impl Process {
    /// Returns once it listens. What it writes to stderr is added to `log`.
    pub(crate) fn start(mut command: Command, log: &Arc<Mutex<String>>) -> Self {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("longhaul starts");
        let stderr = BufReader::new(child.stderr.take().expect("stderr is piped"));
        let mut process = Process {
            child,
            url: String::new(),
        };
        let (announce, announced) = mpsc::channel();
        let sink = log.clone();
        std::thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                *sink.lock().unwrap() += &format!("{line}\n");
                if let Some((_, rest)) = line
                    .replace("https:", "http:")
                    .split_once("listening on http://127.0.0.1:")
                {
                    let _ = announce.send(
                        rest.chars()
                            .take_while(char::is_ascii_digit)
                            .collect::<String>(),
                    );
                }
            }
        });
        let port = announced.recv_timeout(PATIENCE);
        let port =
            port.unwrap_or_else(|_| panic!("longhaul did not listen:\n{}", log.lock().unwrap()));
        process.url = format!("http://127.0.0.1:{port}");
        process
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).expect("the process runs");
    }

    /// Its exit code, once it has ended by itself.
    pub(crate) fn wait(&mut self) -> Option<i32> {
        eventually("the process ends", || {
            self.child.try_wait().is_ok_and(|status| status.is_some())
        });
        self.child.wait().ok()?.code()
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn run(mut command: Command, stdin: &str) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().expect("the command starts");
        // A command need not read its input.
        let _ = child
            .stdin
            .take()
            .expect("stdin is piped")
            .write_all(stdin.as_bytes());
        let output = child.wait_with_output().expect("the command ends");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}
