//! The proxy in a scratch home, in front of a simulated provider.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use longhaul_sim::{SimApi, SimClient, SimReply, SimRequest, SimServer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Agent, Finished, Process, Stream, binary, eventually, http};

#[derive(Clone, Default)]
pub struct Setup {
    /// The settings file, where `{provider}` stands for the provider's URL and `{home}` for the scratch home.
    pub config: String,
    /// More arguments for `serve`.
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Without this, summaries, keep-warm calls and ledger writes are only sure to be done once the clock is moved.
    pub real_clock: bool,
}

impl Setup {
    pub fn config(config: &str) -> Self {
        Setup {
            config: config.into(),
            ..Setup::default()
        }
    }

    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn start(self) -> Proxy {
        self.start_before(Arc::new(SimServer::start().expect("the provider starts")))
    }

    /// A proxy with a home and data of its own, in front of a provider that others may use too.
    pub fn start_before(self, provider: Arc<SimServer>) -> Proxy {
        let proxy = Proxy {
            process: Mutex::default(),
            provider,
            home: tempfile::Builder::new()
                .prefix("longhaul-")
                .tempdir()
                .expect("a scratch folder"),
            setup: Mutex::new(self.clone()),
            log: Arc::default(),
            operator_token: OnceLock::new(),
        };
        proxy.restart_with(self);
        proxy
    }
}

/// A test that fails prints the end of the log.
pub struct Proxy {
    process: Mutex<Option<Process>>,
    pub provider: Arc<SimServer>,
    home: TempDir,
    setup: Mutex<Setup>,
    log: Arc<Mutex<String>>,
    /// For the kit's own calls, once the proxy has asked for a token.
    operator_token: OnceLock<String>,
}

impl Proxy {
    pub fn start() -> Self {
        Setup::default().start()
    }

    pub fn with_config(config: &str) -> Self {
        Setup::config(config).start()
    }

    /// An agent whose user has said "Fix the build."
    pub fn agent(&self, api: SimApi) -> Agent<'_> {
        let mut conversation = SimClient::new(api);
        conversation.user("Fix the build.");
        Agent::new(self, conversation)
    }

    /// Changes at each restart.
    pub fn url(&self) -> String {
        self.process().as_ref().expect("the proxy runs").url.clone()
    }

    pub fn pid(&self) -> u32 {
        self.process().as_ref().expect("the proxy runs").id()
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home().join("data")
    }

    /// The paths under the scratch home that a text names.
    pub fn paths_in(&self, text: &str) -> Vec<PathBuf> {
        let path_at = |(start, _)| {
            text[start..]
                .split(|c: char| c.is_whitespace() || "\"'`,;)]>".contains(c))
                .next()
        };
        let paths = text
            .match_indices(&*self.home().to_string_lossy())
            .filter_map(path_at)
            .collect::<Vec<_>>();
        paths
            .into_iter()
            .map(|path| path.trim_end_matches(['.', ':']).into())
            .collect()
    }

    /// All that every `serve` so far wrote to stderr.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        eventually(&format!("the log has {words:?}"), || {
            self.log().contains(words)
        });
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        self.process().as_ref().expect("the proxy runs").terminate();
    }

    pub fn wait_for_exit(&self) -> Option<i32> {
        self.process().take().expect("the proxy was started").wait()
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process().take();
    }

    /// `kill -9`, then a new process on the same data.
    pub fn restart(&self) {
        self.kill();
        let process = self.another_process();
        *self.process() = Some(process);
    }

    pub fn restart_with(&self, setup: Setup) {
        let config = setup.config.replace("{provider}", self.provider.url());
        let config = config.replace("{home}", &self.home().to_string_lossy());
        std::fs::write(self.home().join("config.toml"), config).expect("the settings are written");
        *self.setup.lock().unwrap() = setup;
        self.restart();
    }

    /// A further `serve` on the same data and settings.
    pub fn another_process(&self) -> Process {
        let setup = self.setup.lock().unwrap().clone();
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        command.args(&setup.args).args(
            (!setup.real_clock)
                .then_some(["--clock", "manual"])
                .into_iter()
                .flatten(),
        );
        let process = Process::start(command, &self.log);
        if !setup.real_clock {
            self.set_clock(&process.url);
        }
        process
    }

    /// `longhaul ARGS` with no environment but this proxy's home, settings, data, upstream and address.
    pub fn command(&self, args: &[&str]) -> Command {
        let listen = self
            .process()
            .as_ref()
            .map_or("127.0.0.1:0".into(), |process| {
                process.url.replace("http://", "")
            });
        let mut command = Command::new(binary());
        command
            .args(args)
            .current_dir(self.home())
            .env_clear()
            .env("HOME", self.home());
        command
            .env("LONGHAUL_CONFIG", self.home().join("config.toml"))
            .env("LONGHAUL_DATA_DIR", self.data_dir());
        command
            .env("LONGHAUL_UPSTREAM", self.provider.url())
            .env("LONGHAUL_LISTEN", listen);
        let setup = self.setup.lock().unwrap();
        if !setup.real_clock {
            command.env("LONGHAUL_NOW", self.provider.now().to_string());
        }
        command.envs(setup.env.clone());
        command
    }

    pub fn cli(&self, args: &[&str]) -> Finished {
        Finished::run(self.command(args), "")
    }

    /// Makes an access token.
    pub fn token(&self, tenant: &str, role: &str) -> String {
        self.cli(&["token", "create", "--tenant", tenant, "--role", role])
            .success()
            .trim()
            .to_owned()
    }

    pub fn send(&self, request: &SimRequest) -> SimReply {
        http::send(&self.url(), request).expect("the proxy answers")
    }

    pub fn open(&self, request: &SimRequest) -> Stream {
        http::open(&self.url(), request).expect("the proxy answers")
    }

    pub fn get(&self, path: &str) -> SimReply {
        self.send(&SimRequest {
            method: "GET".into(),
            headers: Vec::new(),
            ..SimRequest::post(path, "")
        })
    }

    /// Settles, then gets `/_longhaul/api/NAME`.
    #[track_caller]
    pub fn api(&self, name: &str) -> Value {
        self.settle();
        let reply = self.get(&format!("/_longhaul/api/{name}"));
        assert_eq!(reply.status, 200, "{}", reply.text());
        serde_json::from_slice(&reply.body()).expect("the API answers in JSON")
    }

    /// Finishes the background work that is due, and gives the time of the next timer.
    pub fn settle(&self) -> Option<u64> {
        let is_manual = !self.setup.lock().unwrap().real_clock;
        is_manual.then(|| self.set_clock(&self.url())).flatten()
    }

    /// Moves the proxy's and the provider's clocks, stopping at each of the proxy's timers on the way.
    pub fn advance_to(&self, unix_seconds: u64) {
        let mut next = self.settle();
        while self.provider.now() < unix_seconds {
            self.provider.set_now(
                next.unwrap_or(unix_seconds)
                    .clamp(self.provider.now() + 1, unix_seconds),
            );
            next = self.settle();
        }
    }

    pub fn advance(&self, seconds: u64) {
        self.advance_to(self.provider.now() + seconds);
    }

    fn set_clock(&self, origin: &str) -> Option<u64> {
        let request = SimRequest::post(
            "/_longhaul/clock",
            json!({"now": self.provider.now()}).to_string(),
        );
        let mut reply = http::send(origin, &request).expect("the clock answers");
        if reply.status == 401 {
            let token = self
                .operator_token
                .get_or_init(|| self.token("local", "admin"));
            reply = http::send(origin, &request.with_header("x-longhaul-token", token))
                .expect("the clock answers");
        }
        assert_eq!(reply.status, 200, "{}", reply.text());
        let answer: Value =
            serde_json::from_slice(&reply.body()).expect("the clock answers in JSON");
        answer["next"].as_f64().map(|next| next.ceil() as u64)
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(log) = self.log.lock().ok().filter(|_| std::thread::panicking()) {
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "The end of longhaul's log:\n{}",
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
        }
    }
}
