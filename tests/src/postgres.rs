//! A PostgreSQL server of a test's own, on loopback, with a password and TLS. Its programs must be on `PATH`.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Certificate, Finished, lasting_port};

/// Stopped when dropped.
pub struct Postgres {
    folder: TempDir,
    port: u16,
    pub certificate: Certificate,
}

impl Postgres {
    pub const PASSWORD: &str = "database-password-4711";

    pub fn start() -> Self {
        let server = Postgres {
            folder: TempDir::new().unwrap(),
            port: lasting_port(),
            certificate: Certificate::new(),
        };
        std::fs::write(server.path("password"), Self::PASSWORD).unwrap();
        if is_root() {
            run(Command::new("chown")
                .arg("postgres")
                .arg(server.folder.path()));
        }
        run(server
            .program("initdb")
            .args([
                "-U",
                "longhaul",
                "-E",
                "UTF8",
                "-A",
                "scram-sha-256",
                "--no-sync",
            ])
            .arg("--pwfile=password"));
        for (from, to) in [
            (server.certificate.chain(), "data/server.crt"),
            (server.certificate.key(), "data/server.key"),
        ] {
            run(Command::new("install")
                .args(["-m", "600"])
                .args(is_root().then_some("-opostgres"))
                .arg(from)
                .arg(server.path(to)));
        }
        server.resume();
        server
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://longhaul:{}@127.0.0.1:{}/postgres",
            Self::PASSWORD,
            self.port
        )
    }

    /// The answer to a query, with `|` between columns.
    pub fn query(&self, sql: &str) -> String {
        run(Command::new("psql").args(["-XAtc", sql, &self.url()]))
            .trim()
            .to_owned()
    }

    /// Everything in the database, as SQL.
    pub fn dump(&self) -> String {
        run(Command::new("pg_dump").arg(self.url()))
    }

    /// Stops at once, as in a crash.
    pub fn crash(&self) {
        run(self.program("pg_ctl").args(["stop", "-m", "immediate"]));
    }

    pub fn resume(&self) {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c ssl=on \
             -c shared_preload_libraries=pg_stat_statements",
            self.port
        );
        run(self
            .program("pg_ctl")
            .args(["start", "-l", "log", "-o", &options]));
    }

    /// The ids of the server's processes, starting with the parent of the others.
    pub fn pids(&self) -> Vec<String> {
        let lock_file = std::fs::read_to_string(self.path("data/postmaster.pid")).unwrap();
        let parent = lock_file.lines().next().unwrap();
        let children = run(Command::new("pgrep").args(["-P", parent]));
        [parent]
            .into_iter()
            .chain(children.lines())
            .map(String::from)
            .collect()
    }

    /// Meanwhile connections stay open and nothing is answered, as when a network fails.
    pub fn while_silent<T>(&self, work: impl FnOnce() -> T) -> T {
        // A child may end by itself at any time, which `kill` reports.
        let signal = |name: &str| drop(Command::new("kill").arg(name).args(self.pids()).output());
        // The second round gets those that the parent started during the first.
        ["-STOP"; 2].into_iter().for_each(signal);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        signal("-CONT");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// PostgreSQL refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(if is_root() { "setpriv" } else { "env" });
        command.args(
            is_root()
                .then_some(["--reuid=postgres", "--regid=postgres", "--clear-groups"])
                .into_iter()
                .flatten(),
        );
        command
            .args([name, "-D", "data"])
            .current_dir(self.folder.path());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .program("pg_ctl")
            .args(["stop", "-m", "immediate"])
            .output();
    }
}

fn is_root() -> bool {
    run(Command::new("id").arg("-u")).trim() == "0"
}

#[track_caller]
fn run(command: &mut Command) -> String {
    Finished::run(std::mem::replace(command, Command::new("")), "").success()
}
