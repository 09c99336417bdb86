//! Kills longhaul at random moments while four agents work through it, and checks what each kill has left.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use longhaul_sim::{
    ClientMessage, ModelAnswer, ModelCall, RequestPurpose, ScriptStep, SeenCall, SeenPrompt,
    SimApi, SimClient, SimRequest, SimServer, WorkScript,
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
    let (folder, provider) = (tempfile::tempdir()?, SimServer::start()?);
    let (mut rng, mut tally, data) = (
        fastrand::Rng::with_seed(seed),
        Tally::default(),
        folder.path().join("data"),
    );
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
            tally.steps +=
                work_until_killed(server, &mut agents, rng.usize(..MOST_ANSWERS), delay).await?;
        }
        let check = async {
            let records = provider.take_records();
            let refusal = records.iter().find_map(|record| record.refusal.as_ref());
            ensure!(
                refusal.is_none(),
                "the provider refused a request: {refusal:?}"
            );
            for agent in &mut agents {
                agent.note_what_was_seen(&records);
                tally.files_checked += agent.check_files(&data)?;
            }
            // An observer replays what is stored and decides nothing, so it cannot make up for a lost edit.
            let observer = Server::longhaul(
                binary,
                folder.path(),
                provider.url(),
                SETTINGS,
                &["--observe"],
            )?;
            let client = Client::new(&observer.url())?;
            for agent in &agents {
                agent.check_replay(&client, &provider, &mut tally).await?;
            }
            let health = client.get("/_longhaul/health").await?;
            ensure!(
                health["status"] == "ok",
                "the store did not open cleanly: {health}"
            );
            Ok(())
        };
        check
            .await
            .with_context(|| format!("after kill {} with seed {seed}", kill + 1))?;
    }
    let store = rusqlite::Connection::open(data.join("longhaul.db"))?;
    let verdict: String = store.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "the store is damaged: {verdict}");
    Ok(tally)
}

/// Returns the number of steps that were answered.
async fn work_until_killed(
    server: Server,
    agents: &mut [Agent],
    answers: usize,
    delay: Duration,
) -> Result<usize> {
    let (client, answered) = (Client::new(&server.url())?, watch::Sender::new(0));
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
    tokio::time::timeout(Duration::from_secs(120), async {
        tokio::try_join!(work, kill)
    })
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
    /// It has been sent again since, with no sign of it at the provider.
    is_seen_retried: bool,
}

impl Agent {
    fn new(api: SimApi, seed: u64) -> Agent {
        let (conversation, steps) = (
            SimClient::new(api),
            WorkScript::new(seed).take(STEPS_PER_CONVERSATION),
        );
        Agent {
            seed,
            conversation,
            steps,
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
            let request = self
                .conversation
                .request()
                .with_header(TRY_HEADER, &fastrand::u64(..).to_string());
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
        step.user.iter().for_each(|task| {
            self.conversation
                .user(format!("Ticket {}: {task}", self.seed))
        });
        Some(step)
    }

    /// Keeps the thinking that the provider signed, and puts the script's words and calls after it.
    fn follow_script(&mut self, mut step: ScriptStep) {
        step.answer
            .calls
            .iter_mut()
            .for_each(|call| call.id = format!("call_{:016x}", fastrand::u64(..)));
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
            match record_of(&request, records) {
                Some(record) => {
                    (self.seen, self.is_seen_retried) = (Some((request, record)), false)
                }
                None => {
                    self.is_seen_retried |= self
                        .seen
                        .as_ref()
                        .is_some_and(|(seen, _)| seen.body == request.body)
                }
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
        for path in record
            .prompt
            .results()
            .into_iter()
            .flat_map(|result| paths_in(result, data))
        {
            let content = std::fs::read_to_string(&path)?;
            let holds_it = |message: &ClientMessage| match message {
                ClientMessage::Results(results) => {
                    results.iter().any(|(_, output)| output.text == content)
                }
                _ => false,
            };
            ensure!(
                self.conversation.messages.iter().any(holds_it),
                "{} holds no whole output",
                path.display()
            );
        }
        Ok(named.len())
    }

    async fn check_replay(
        &self,
        client: &Client,
        provider: &SimServer,
        tally: &mut Tally,
    ) -> Result<()> {
        let Some((request, seen)) = &self.seen else {
            return Ok(());
        };
        let request = request
            .clone()
            .with_header(TRY_HEADER, &fastrand::u64(..).to_string());
        send(client, &request).await?;
        let replayed = record_of(&request, &provider.records())
            .context("the replay did not reach the provider")?;
        let size = |prompt: &SeenPrompt| prompt.text().len();
        if replayed.prompt.extends(&seen.prompt) && seen.prompt.extends(&replayed.prompt) {
            tally.views_replayed += usize::from(seen.prompt.contains("[longhaul"));
            let has_left =
                |call: &ModelCall| !seen.prompt.calls().iter().any(|shown| shown.id == call.id);
            tally.checkpoints_replayed += usize::from(
                seen.prompt.calls().len() > 1 && self.first_call().is_some_and(has_left),
            );
        } else {
            let (before, after, api) = (
                size(&seen.prompt),
                size(&replayed.prompt),
                self.conversation.api,
            );
            ensure!(
                self.is_seen_retried && after < before,
                "{api:?}: a view of {before} bytes came back as {after}"
            );
            tally.cuts_ahead += 1;
        }
        Ok(())
    }
}

async fn send(client: &Client, request: &SimRequest) -> reqwest::Result<bytes::Bytes> {
    let post = client.post(&request.path, request.body.clone());
    request
        .headers
        .iter()
        .fold(post, |post, (name, value)| post.header(name, value))
        .send()
        .await?
        .bytes()
        .await
}

fn record_of(request: &SimRequest, records: &[Arc<SeenCall>]) -> Option<Arc<SeenCall>> {
    let is_it =
        |record: &&Arc<SeenCall>| record.request.header(TRY_HEADER) == request.header(TRY_HEADER);
    records
        .iter()
        .filter(is_it)
        .rfind(|record| record.purpose == RequestPurpose::Step)
        .cloned()
}

fn paths_in(text: &str, folder: &Path) -> Vec<PathBuf> {
    let path_at = |(start, _)| {
        text[start..]
            .split(|c: char| c.is_whitespace() || ",;)]".contains(c))
            .next()
    };
    let paths: Vec<&str> = text
        .match_indices(&*folder.to_string_lossy())
        .filter_map(path_at)
        .collect();
    paths
        .into_iter()
        .map(|path| path.trim_end_matches(['.', ':']).into())
        .collect()
}
