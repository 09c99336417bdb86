//! What `longhaul run` has registered. Each run is a private file, so it outlives a restart of the proxy.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use longhaul_config::{Config, Policy};
use longhaul_store::ConversationId;
use parking_lot::Mutex;
use reqwest::Url;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::host::private_file::{create_private, write_private};
use crate::host::random_hex;
use crate::upstream::egress::Egress;
use crate::upstream::names::upstream_of;

/// A harness's background agents may go on calling after it has exited.
const KEPT_AFTER_END: Duration = Duration::from_secs(30 * 86_400);

/// The calls of our own that the user has allowed, beyond what the settings allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub keep_warm: bool,
    pub subscription_summaries: bool,
}

impl Consent {
    pub fn widen(self, policy: &mut Policy) {
        policy.cache.keep_warm |= self.keep_warm;
        policy.compact.on_subscription |= self.subscription_summaries;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub harness: String,
    /// The name of the program that `longhaul run` started, and the folder that it did so in.
    pub program: Option<String>,
    pub folder: Option<String>,
    /// The conversation that it is to carry on.
    pub from: Option<ConversationId>,
    /// The `longhaul run` process. The standing run of `longhaul env` has none, and never ends.
    pub pid: Option<i32>,
    pub ended: bool,
    /// A request of its harness has reached the proxy.
    #[serde(default)]
    pub has_called: bool,
    pub consent: Consent,
    /// Base URLs by name, for places that the harness would have called by itself.
    pub upstreams: BTreeMap<String, String>,
    /// Its secrets are never written down: the proxy has them only in memory, and only until the run is over.
    #[serde(default)]
    pub egress: Egress,
}

#[derive(Debug, thiserror::Error)]
#[error("it is not an http:// or https:// URL, or it holds a password or a query")]
pub struct Unroutable;

impl Run {
    /// Also true when `longhaul run` was killed before it could say so.
    pub fn is_over(&self) -> bool {
        let pid = self.pid.and_then(Pid::from_raw);
        self.ended || pid.is_some_and(|pid| test_kill_process(pid).is_err())
    }

    /// The path on the proxy that leads to `url`. Adds an upstream to the run if it needs one.
    pub fn route(&mut self, url: &str, config: &Config, runs: &Runs) -> Result<String, Unroutable> {
        let parsed = Url::parse(url).map_err(|_| Unroutable)?;
        let is_plain =
            parsed.username().is_empty() && parsed.password().is_none() && parsed.query().is_none();
        if !is_plain || !matches!(parsed.scheme(), "http" | "https") {
            return Err(Unroutable);
        }
        let path = if is_own(&parsed, config.listen) {
            self.inherit_upstreams(parsed.path(), runs)
        } else {
            self.add_upstream(&parsed, config)
        };
        Ok(format!(
            "/_run/{}/{}{}",
            self.id,
            self.harness,
            path.trim_end_matches('/')
        ))
    }

    /// The harness already points at the proxy, through `longhaul env` or an enclosing run.
    fn inherit_upstreams(&mut self, path: &str, runs: &Runs) -> String {
        let ["", "_run", id, _harness, rest] = path.splitn(5, '/').collect::<Vec<_>>()[..] else {
            return path.to_owned();
        };
        if let Some(outer) = runs.get(id) {
            self.upstreams.extend(outer.upstreams);
        }
        format!("/{rest}")
    }

    fn add_upstream(&mut self, url: &Url, config: &Config) -> String {
        let (name, base, rest) = upstream_of(url, config);
        let path = format!("/{name}{rest}");
        self.upstreams.insert(name, base);
        path
    }
}

fn is_own(url: &Url, listen: SocketAddr) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_here =
        ["localhost", "127.0.0.1", "[::1]"].contains(&host) || host == listen.ip().to_string();
    is_here && url.port_or_known_default() == Some(listen.port())
}

pub struct Runs {
    folder: PathBuf,
    updating: Mutex<()>,
    /// The egress of each run that has secrets, by its id. These are kept only in memory.
    lent: Mutex<BTreeMap<String, Egress>>,
}

impl Runs {
    pub fn new(data_dir: &Path) -> Runs {
        Runs {
            folder: data_dir.join("runs"),
            updating: Mutex::new(()),
            lent: Mutex::default(),
        }
    }

    /// Holds the run's record and the files that its harness is given.
    pub fn folder(&self, id: &str) -> io::Result<PathBuf> {
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a run's id has only letters, digits and `-`",
            ));
        }
        Ok(self.folder.join(id))
    }

    pub fn get(&self, id: &str) -> Option<Run> {
        let json = fs::read(self.folder(id).ok()?.join("run.json")).ok()?;
        let mut run: Run = serde_json::from_slice(&json).ok()?;
        let lent = self.lent.lock().get(id).cloned();
        if let Some(egress) = lent
            && !run.is_over()
        {
            run.egress = egress;
        }
        Some(run)
    }

    /// The upstream's URL that a run's URL on the proxy leads to.
    pub fn destination(&self, routed: &str) -> Option<String> {
        let (_, path) = routed.split_once("/_run/")?;
        let [id, _harness, name, ref rest @ ..] = path.splitn(4, '/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let run = self.get(id)?;
        let base = run.upstreams.get(name)?.as_str();
        Some([&[base], rest].concat().join("/"))
    }

    pub fn save(&self, run: &Run) -> io::Result<()> {
        let written = Run {
            egress: run.egress.without_secrets(),
            ..run.clone()
        };
        let path = self.folder(&run.id)?.join("run.json");
        write_private(&path, &serde_json::to_vec(&written)?)?;
        if run.ended {
            self.lent.lock().remove(&run.id);
        } else if written != *run {
            self.lend(&run.id, run.egress.clone());
        }
        Ok(())
    }

    /// Gives a run its secrets, which a restart of the proxy loses.
    pub fn lend(&self, id: &str, egress: Egress) {
        self.lent.lock().insert(id.to_owned(), egress);
    }

    pub fn update<T>(&self, id: &str, change: impl FnOnce(&mut Run) -> T) -> io::Result<T> {
        let _updating = self.updating.lock();
        let before = self
            .get(id)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such run"))?;
        let mut run = before.clone();
        let outcome = change(&mut run);
        if run != before {
            self.save(&run)?;
        }
        Ok(outcome)
    }

    /// The runs whose harness is still running.
    pub fn live(&self) -> Vec<Run> {
        self.ids()
            .filter_map(|id| self.get(&id))
            .filter(|run| run.pid.is_some() && !run.is_over())
            .collect()
    }

    /// Whether `longhaul env` has set a harness up.
    pub fn has_standing(&self) -> bool {
        self.ids()
            .filter_map(|id| self.get(&id))
            .any(|run| run.pid.is_none())
    }

    /// Deletes what long-finished runs left behind. What cannot be deleted is tried again next time.
    pub fn sweep(&self) {
        let live = self.live();
        self.lent
            .lock()
            .retain(|id, _| live.iter().any(|run| run.id == *id));
        for id in self.ids() {
            let folder = self.folder.join(&id);
            let age = fs::metadata(&folder)
                .and_then(|folder| folder.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age > Some(KEPT_AFTER_END) && self.get(&id).is_none_or(|run| run.is_over()) {
                let _ = fs::remove_dir_all(folder);
            }
        }
    }

    fn ids(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
    }

    /// Whoever can read this file may register runs and stop the proxy.
    pub fn secret_file(&self) -> PathBuf {
        self.folder.with_file_name("control-secret")
    }

    /// Made on first use.
    pub fn secret(&self) -> io::Result<String> {
        let path = self.secret_file();
        if !path.exists() {
            create_private(&path, random_hex()?.as_bytes())?;
        }
        fs::read_to_string(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(id: &str) -> Run {
        Run {
            id: id.into(),
            harness: "pi".into(),
            ..Run::default()
        }
    }

    #[test]
    fn a_url_goes_to_a_built_in_a_configured_or_a_new_upstream() {
        let config =
            Config::from_toml("upstreams.router.url = 'https://openrouter.ai/api'").unwrap();
        let (mut run, runs) = (run("a"), Runs::new(Path::new("/nowhere")));
        for (url, path) in [
            ("https://api.anthropic.com", "/anthropic"),
            ("https://api.openai.com/v1/", "/openai/v1"),
            ("https://openrouter.ai/api/v1", "/router/v1"),
            ("https://openrouter.ai/apiary", "/openrouter.ai/apiary"),
            (
                "https://api.openai.com.example/v1",
                "/api.openai.com.example/v1",
            ),
            ("http://openai:4000/v1", "/openai.host-4000/v1"),
            ("http://localhost:7811/router/v1", "/router/v1"),
        ] {
            assert_eq!(
                run.route(url, &config, &runs).unwrap(),
                format!("/_run/a/pi{path}")
            );
        }
        assert_eq!(run.upstreams["openai.host-4000"], "http://openai:4000");
        for url in [
            "gateway:4000",
            "https://me:secret@gateway.example",
            "https://gateway.example/?key=1",
        ] {
            assert!(run.route(url, &config, &runs).is_err(), "{url}");
        }
    }

    #[test]
    fn a_run_inside_another_keeps_the_outer_gateway() {
        let (folder, config) = (tempfile::tempdir().unwrap(), Config::default());
        let (runs, mut outer, mut inner) = (Runs::new(folder.path()), run("outer"), run("inner"));
        let path = outer
            .route("https://gateway.example/llm", &config, &runs)
            .unwrap();
        runs.save(&outer).unwrap();
        let path = inner
            .route(&format!("http://127.0.0.1:7811{path}"), &config, &runs)
            .unwrap();
        assert_eq!(path, "/_run/inner/pi/gateway.example/llm");
        assert_eq!(inner.upstreams, outer.upstreams);
    }

    #[test]
    fn a_run_is_over_once_its_process_is_gone() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        assert!(
            Run {
                pid: Some(child.id() as i32),
                ..run("a")
            }
            .is_over()
        );
        assert!(
            !Run {
                pid: Some(std::process::id() as i32),
                ..run("a")
            }
            .is_over()
        );
    }
}
