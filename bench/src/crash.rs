//! Kills longhaul at random moments while four agents work through it, and checks what each kill has left.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use longhaul_sim::{
    ClientMessage, ModelAnswer, ModelCall, RequestPurpose, ScriptStep, SeenCall, SimApi, SimClient,
    SimRequest, SimServer, WorkScript,
};
use tokio::sync::watch;

use crate::client::Client;
use crate::server::Server;

/// Small limits, so that spills, prunes, summaries and checkpoints come every few steps.
const SETTINGS: &str =
    "spill.above_bytes = 4096\ncompact.limit_tokens = 20000\nprune.keep_recent_tokens = 2000\n";
/// Names a request, since the provider's record of it may come late.
const TRY_HEADER: &str = "x-crash-try";
const STEPS_PER_CONVERSATION: usize = 60;
/// A kill comes after at most this many answers, and a few milliseconds more.
const MOST_ANSWERS: usize = 24;
/// One start in this many is killed before it can listen.
const EARLY_KILLS: u32 = 20;

#[derive(Debug, Default)]
pub struct Tally {
    pub steps: usize,
    /// Views with edits that the provider had seen before a kill, and got again after it.
    pub views_replayed: usize,
    pub checkpoints_replayed: usize,
    /// Retries whose further cut was stored, but not yet seen by the provider.
    pub cuts_ahead: usize,
    pub files_checked: usize,
}

/// Fails at the first edit that is forgotten, file that is missing, request that is refused or store that is damaged.
pub async fn run(binary: &Path, kills: usize, seed: u64) -> Result<Tally> {
    let folder = tempfile::tempdir()?;
    let provider = SimServer::start()?;
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut tally = Tally::default();
    let mut agents = SimApi::ALL.map(|api| Agent::new(api, rng.u64(..)));
    provider.set_model(|_| {
        ModelAnswer::text("Done.").thinking("The provider signs this against all that came before.")
    });
    for kill in 0..kills {
        let delay = Duration::from_micros(rng.u64(..6000));
        if kill == 0 || rng.u32(..EARLY_KILLS) == 0 {
            let _server =
                Server::spawn_longhaul(binary, folder.path(), provider.url(), SETTINGS, &[])?;
            std::thread::sleep(delay);
        } else {
            let server = Server::longhaul(binary, folder.path(), provider.url(), SETTINGS, &[])?;
            let answers = rng.usize(..MOST_ANSWERS);
            tally.steps += work_until_killed(server, &mut agents, answers, delay).await?;
        }
        check_after_kill(binary, folder.path(), &provider, &mut agents, &mut tally)
            .await
            .with_context(|| format!("after kill {} with seed {seed}", kill + 1))?;
    }
    let store = rusqlite::Connection::open(folder.path().join("data/longhaul.db"))?;
    let verdict: String = store.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "the store is damaged: {verdict}");
    Ok(tally)
}

async fn check_after_kill(
    binary: &Path,
    folder: &Path,
    provider: &SimServer,
    agents: &mut [Agent],
    tally: &mut Tally,
) -> Result<()> {
    let records = provider.take_records();
    let refusal = records.iter().find_map(|record| record.refusal.as_ref());
    ensure!(
        refusal.is_none(),
        "the provider refused a request: {refusal:?}"
    );
    for agent in agents.iter_mut() {
        agent.note_what_was_seen(&records);
        tally.files_checked += agent.check_files(&folder.join("data"))?;
    }
    // An observer replays what is stored and decides nothing, so it cannot make up for a lost edit.
    let observer = Server::longhaul(binary, folder, provider.url(), SETTINGS, &["--observe"])?;
    let client = Client::new(&observer.url(), SimApi::Anthropic)?;
    for agent in agents {
        agent.check_replay(&client, provider, tally).await?;
    }
    let health = client.get("/_longhaul/health").await?;
    ensure!(
        health["status"] == "ok",
        "the store did not open cleanly: {health}"
    );
    Ok(())
}

/// Returns the number of steps that were answered.
async fn work_until_killed(
    server: Server,
    agents: &mut [Agent],
    answers: usize,
    delay: Duration,
) -> Result<usize> {
    let client = Client::new(&server.url(), SimApi::Anthropic)?;
    let answered = watch::Sender::new(0);
    let work = try_join_all(
        agents
            .iter_mut()
            .map(|agent| agent.work(&client, &answered)),
    );
    let kill = async {
        answered
            .subscribe()
            .wait_for(|count| *count >= answers)
            .await?;
        let killer = move || {
            std::thread::sleep(delay);
            drop(server);
        };
        anyhow::Ok(tokio::task::spawn_blocking(killer).await?)
    };
    let both = async { tokio::try_join!(work, kill) };
    tokio::time::timeout(Duration::from_secs(120), both)
        .await
        .context("longhaul stopped answering before it was killed")??;
    Ok(*answered.borrow())
}

struct Agent {
    seed: u64,
    conversation: SimClient,
    steps: std::iter::Take<WorkScript>,
    /// The step whose request has yet to be answered.
    pending: Option<ScriptStep>,
    /// The requests sent since the last check.
    tries: Vec<SimRequest>,
    /// The newest request that the provider got: as the agent sent it, and as it arrived.
    seen: Option<(SimRequest, Arc<SeenCall>)>,
    /// That request has been sent again since, and the provider has no record of the retry.
    is_seen_retried: bool,
}

impl Agent {
    fn new(api: SimApi, seed: u64) -> Agent {
        Agent {
            seed,
            conversation: SimClient::new(api),
            steps: WorkScript::new(seed).take(STEPS_PER_CONVERSATION),
            pending: None,
            tries: Vec::new(),
            seen: None,
            is_seen_retried: false,
        }
    }

    /// Goes on until the connection breaks.
    async fn work(&mut self, client: &Client, answered: &watch::Sender<usize>) -> Result<()> {
        loop {
            let Some(step) = self.pending.take().or_else(|| self.begin_step()) else {
                *self = Agent::new(self.conversation.api, self.seed.wrapping_add(1));
                continue;
            };
            let request = with_try_id(self.conversation.request());
            self.tries.push(request.clone());
            let Ok(reply) = send(client, &request).await else {
                self.pending = Some(step);
                return Ok(());
            };
            self.conversation
                .receive(&reply)
                .map_err(anyhow::Error::msg)
                .context("an agent got an error")?;
            self.follow_script(step);
            answered.send_modify(|count| *count += 1);
        }
    }

    fn begin_step(&mut self) -> Option<ScriptStep> {
        let step = self.steps.next()?;
        if let Some(task) = &step.user {
            self.conversation
                .user(format!("Ticket {}: {task}", self.seed));
        }
        Some(step)
    }

    /// Keeps the thinking that the provider signed, and puts the script's words and calls after it.
    fn follow_script(&mut self, mut step: ScriptStep) {
        for call in &mut step.answer.calls {
            call.id = format!("call_{:016x}", fastrand::u64(..));
        }
        if let Some(ClientMessage::Assistant(turn)) = self.conversation.messages.last_mut() {
            turn.answer = ModelAnswer {
                thinking: turn.answer.thinking.take(),
                ..step.answer.clone()
            };
        }
        step.finish(&mut self.conversation);
    }

    fn first_call(&self) -> Option<&ModelCall> {
        self.conversation
            .messages
            .iter()
            .find_map(|message| match message {
                ClientMessage::Assistant(turn) => turn.answer.calls.first(),
                _ => None,
            })
    }

    fn note_what_was_seen(&mut self, records: &[Arc<SeenCall>]) {
        for request in self.tries.drain(..) {
            if let Some(record) = record_of(&request, records) {
                self.seen = Some((request, record));
                self.is_seen_retried = false;
            } else if let Some((seen, _)) = &self.seen
                && seen.body == request.body
            {
                self.is_seen_retried = true;
            }
        }
    }

    /// Every path in the view exists, and the file of a shortened output holds that output. Returns their number.
    fn check_files(&self, data: &Path) -> Result<usize> {
        let Some((_, record)) = &self.seen else {
            return Ok(0);
        };
        let named = paths_in(&record.prompt.text(), data);
        for path in &named {
            ensure!(path.exists(), "{} is named and missing", path.display());
        }
        for result in record.prompt.results() {
            for path in paths_in(result, data) {
                let content = std::fs::read_to_string(&path)?;
                ensure!(
                    self.has_output(&content),
                    "{} holds no whole output",
                    path.display()
                );
            }
        }
        Ok(named.len())
    }

    fn has_output(&self, text: &str) -> bool {
        self.conversation
            .messages
            .iter()
            .any(|message| match message {
                ClientMessage::Results(results) => {
                    results.iter().any(|(_, output)| output.text == text)
                }
                _ => false,
            })
    }

    /// Sends again the newest request that the provider saw. It must arrive as it did then, unless
    /// a retry has cut it further.
    async fn check_replay(
        &self,
        client: &Client,
        provider: &SimServer,
        tally: &mut Tally,
    ) -> Result<()> {
        let Some((request, seen)) = &self.seen else {
            return Ok(());
        };
        let request = with_try_id(request.clone());
        send(client, &request).await?;
        let replayed = record_of(&request, &provider.records())
            .context("the replay did not reach the provider")?;
        if replayed.prompt.extends(&seen.prompt) && seen.prompt.extends(&replayed.prompt) {
            tally.views_replayed += usize::from(seen.prompt.contains("[longhaul"));
            let shown_calls = seen.prompt.calls();
            let has_left = |call: &ModelCall| !shown_calls.iter().any(|shown| shown.id == call.id);
            let has_checkpoint = shown_calls.len() > 1 && self.first_call().is_some_and(has_left);
            tally.checkpoints_replayed += usize::from(has_checkpoint);
        } else {
            let before = seen.prompt.text().len();
            let after = replayed.prompt.text().len();
            let api = self.conversation.api;
            ensure!(
                self.is_seen_retried && after < before,
                "{api:?}: a view of {before} bytes came back as {after}"
            );
            tally.cuts_ahead += 1;
        }
        Ok(())
    }
}

fn with_try_id(request: SimRequest) -> SimRequest {
    request.with_header(TRY_HEADER, &fastrand::u64(..).to_string())
}

async fn send(client: &Client, request: &SimRequest) -> reqwest::Result<bytes::Bytes> {
    let mut post = client.post(&request.path, request.body.clone());
    for (name, value) in &request.headers {
        post = post.header(name, value);
    }
    post.send().await?.bytes().await
}

/// The provider's newest record of this try as a step.
fn record_of(request: &SimRequest, records: &[Arc<SeenCall>]) -> Option<Arc<SeenCall>> {
    let try_id = request.header(TRY_HEADER);
    records
        .iter()
        .filter(|record| record.request.header(TRY_HEADER) == try_id)
        .rfind(|record| record.purpose == RequestPurpose::Step)
        .cloned()
}

/// The paths under `folder` that `text` names.
fn paths_in(text: &str, folder: &Path) -> Vec<PathBuf> {
    let ends_path = |c: char| c.is_whitespace() || ",;)]".contains(c);
    let mut paths = Vec::new();
    for (start, _) in text.match_indices(&*folder.to_string_lossy()) {
        let path = text[start..].split(ends_path).next().unwrap_or_default();
        paths.push(path.trim_end_matches(['.', ':']).into());
    }
    paths
}
