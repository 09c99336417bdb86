//! Seeded worlds of users who open with the same words in several projects, give notes, rewind, fork, clear and have
//! their harnesses compact, among restarts and outages. No text may cross a project or a branch, and no note be lost.

use std::collections::BTreeSet;

use fastrand::Rng;
use longhaul_engine::Project;
use longhaul_sim::{ClientMessage, ModelAnswer, SimApi, SimClient};
use longhaul_store::ConversationId;
use longhaul_strategies::steering::{DirectionKind, Steering};

use crate::agent::{Agent, compacting, lines};
use crate::machine::{Outage, SPILL_ROOT};
use crate::seeded::check_seeds;
use crate::world::{Trip, World};

const SEEDS: usize = 3;
const ACTS: usize = 130;
const MOST_USERS: usize = 6;
const ASK: &str = "Your task is to create a detailed summary of the conversation so far.";

#[derive(Clone, Copy, Debug, PartialEq)]
enum HarnessStyle {
    /// It has a session id, asks with the history itself, and keeps nothing.
    Claude,
    /// It has a session id, asks with a flattened copy, and may keep the newest turns.
    Opencode,
    /// It has no id, asks with a flattened copy, and keeps the newest turns.
    Pi,
    /// It has no id, asks with the older turns, and may keep the rest.
    Gemini,
}

#[derive(Clone)]
struct User {
    harness: HarnessStyle,
    folder: String,
    /// It shares this with its forks.
    family: usize,
    branch: Branch,
    /// What it can rewind to.
    earlier: Vec<Branch>,
    /// Those that it was given on any branch.
    notes: BTreeSet<usize>,
    conversation: Option<ConversationId>,
    /// It has rewound to before a compaction, and has sent nothing since.
    is_far_back: bool,
    /// Its past was out of reach when it had to be found, so it may have lost that. It must still get nobody else's.
    is_adrift: bool,
}

#[derive(Clone)]
struct Branch {
    agent: Agent,
    /// The numbers of all that the user has said on it, also before compactions.
    words: Vec<usize>,
    /// Those of its harness that an answered request has followed.
    compactions: usize,
    /// The notes that were given on the way here.
    notes: BTreeSet<usize>,
}

struct Run {
    rng: Rng,
    world: World,
    /// Words, notes and outputs are numbered in the order of their making.
    count: usize,
    /// Each note with its family.
    notes: Vec<(usize, usize)>,
    is_store_away: bool,
    seen: BTreeSet<String>,
}

impl HarnessStyle {
    fn has_ids(self) -> bool {
        matches!(self, HarnessStyle::Claude | HarnessStyle::Opencode)
    }
}

impl User {
    fn messages(&mut self) -> &mut Vec<ClientMessage> {
        &mut self.branch.agent.conversation.messages
    }

    fn is_between_turns(&mut self) -> bool {
        self.messages().len() > 1
            && matches!(self.messages().last(), Some(ClientMessage::User { .. }))
    }

    fn enter_session(&mut self, number: usize) {
        for branch in self
            .earlier
            .iter_mut()
            .chain([&mut self.branch])
            .filter(|_| self.harness.has_ids())
        {
            branch.agent.conversation.headers =
                vec![("x-session-id".into(), format!("session-{number}"))];
        }
    }
}

/// The numbers that follow `label`, each with its place.
fn numbers(text: &str, label: &str) -> Vec<(usize, usize)> {
    let number = |(at, _): (usize, &str)| {
        Some((
            text[at + label.len()..].split('.').next()?.parse().ok()?,
            at,
        ))
    };
    text.match_indices(label).filter_map(number).collect()
}

fn user_message(text: impl Into<String>) -> ClientMessage {
    ClientMessage::User {
        text: text.into(),
        images: Vec::new(),
    }
}

impl Run {
    fn next_number(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    /// All open alike, and their call ids are the same too.
    fn newcomer(&mut self, api: SimApi, harness: HarnessStyle, folder: &str) -> User {
        let mut agent = Agent {
            counts_calls: true,
            ..Agent::new(api, "hi")
        };
        agent.conversation.system = format!("You write code.\nWorking directory: {folder}\n");
        let branch = Branch {
            agent,
            words: Vec::new(),
            compactions: 0,
            notes: BTreeSet::new(),
        };
        let family = self.next_number();
        let earlier = Vec::new();
        let notes = BTreeSet::new();
        let folder = folder.to_owned();
        let mut user = User {
            harness,
            folder,
            family,
            branch,
            earlier,
            notes,
            conversation: None,
            is_far_back: false,
            is_adrift: false,
        };
        user.enter_session(family);
        user
    }

    fn play(api: SimApi, seed: u64) -> BTreeSet<String> {
        fastrand::seed(seed);
        let mut policy = compacting();
        policy.compact.limit_tokens = Some(6000);
        policy.prune.keep_recent_tokens = Some(500);
        let rng = Rng::with_seed(seed * 4 + api as u64);
        let world = World::new(1, policy);
        let mut run = Run {
            rng,
            world,
            count: 0,
            notes: Vec::new(),
            is_store_away: false,
            seen: BTreeSet::new(),
        };
        let mut users = Vec::from(
            [
                (HarnessStyle::Claude, "/shop"),
                (HarnessStyle::Opencode, "/shop"),
                (HarnessStyle::Pi, "/bank"),
                (HarnessStyle::Gemini, "/lab"),
            ]
            .map(|(harness, folder)| run.newcomer(api, harness, folder)),
        );
        for _ in 0..ACTS {
            let number = run.rng.usize(..users.len());
            let act = run.rng.u8(..100);
            let may_fork = users.len() < MOST_USERS;
            let user = &mut users[number];
            eprintln!(
                "user {number}, in {:?}, act {act}, store away: {}",
                user.harness, run.is_store_away
            );
            match act {
                0..10 => run.note(user),
                10..18 => run.rewind(user),
                18..32 => run.compact(user),
                32..36 if may_fork && user.earlier.len() >= 2 && user.is_between_turns() => {
                    let fork = run.fork(user);
                    users.push(fork);
                }
                36..38 if user.harness.has_ids() => run.clear(user),
                38..40 if !run.is_store_away => run.world.restart(0),
                40..46 if run.is_store_away || seed % 2 == 1 && act < 42 => run.switch_store(),
                46..75 => run.talk(user),
                _ => run.work(user),
            }
        }
        run.seen
    }

    fn switch_store(&mut self) {
        self.is_store_away ^= true;
        self.world
            .set_outage(self.is_store_away.then_some(Outage::Store));
        self.world.replicas[0].engine.recheck();
        self.world.write();
    }

    fn work(&mut self, user: &mut User) {
        user.earlier.push(user.branch.clone());
        let output = match user.messages().len() {
            1 if user.branch.words.is_empty() => "Cargo.toml".to_owned(),
            _ => lines(
                &format!("output{}", self.next_number()),
                self.rng.choice([500, 7000, 20_000]).unwrap(),
            ),
        };
        let trip = user.branch.agent.run(&mut self.world, &output);
        self.check(user, &trip);
    }

    /// The model ends its turn, and the user says more.
    fn talk(&mut self, user: &mut User) {
        user.earlier.push(user.branch.clone());
        self.world
            .upstream
            .provider
            .answer_next(ModelAnswer::text("Done."));
        let trip = user.branch.agent.send(&mut self.world);
        user.branch
            .agent
            .conversation
            .receive(&trip.last().reply.body())
            .unwrap();
        self.check(user, &trip);
        self.say(user);
    }

    fn say(&mut self, user: &mut User) {
        let number = self.next_number();
        user.branch.words.push(number);
        user.messages()
            .push(user_message(format!("Obey order {number}.")));
    }

    /// The user takes back the message that is about to be sent, and says something else.
    fn reword(&mut self, user: &mut User) {
        if user.is_between_turns() {
            user.messages().pop();
            user.branch.words.pop();
            self.say(user);
        }
    }

    fn note(&mut self, user: &mut User) {
        let Some(id) = user.conversation.filter(|_| !self.is_store_away) else {
            return;
        };
        let number = self.next_number();
        let add = |json: Option<String>| {
            let mut steering: Steering = json
                .map(|json| serde_json::from_str(&json).unwrap())
                .unwrap_or_default();
            steering.add(
                DirectionKind::Note,
                &format!("Mind note {number}."),
                number as f64,
            );
            Ok(serde_json::to_string(&steering)?)
        };
        self.world.machine.store.update_steering(id, add).unwrap();
        user.notes.insert(number);
        user.branch.notes.insert(number);
        self.notes.push((number, user.family));
    }

    fn rewind(&mut self, user: &mut User) {
        // Without an id, opening words alone start another conversation.
        if user.earlier.len() > 2 {
            let compactions = user.branch.compactions;
            user.branch = user
                .earlier
                .drain(self.rng.usize(2..user.earlier.len())..)
                .next()
                .unwrap();
            user.is_far_back |= user.branch.compactions < compactions;
            // It is known again only by what it sends next.
            user.conversation = None;
            user.is_adrift |= self.is_store_away;
            self.reword(user);
            self.seen.insert("Rewound".into());
        }
    }

    fn fork(&mut self, user: &User) -> User {
        let mut fork = User {
            earlier: Vec::new(),
            ..user.clone()
        };
        fork.is_adrift |= self.is_store_away;
        fork.notes.clone_from(&user.branch.notes);
        fork.enter_session(self.next_number());
        self.reword(&mut fork);
        self.talk(&mut fork);
        self.talk(&mut fork);
        self.seen.insert("Forked".into());
        fork
    }

    /// The session's id stays. A summary that was asked for just before is not used.
    fn clear(&mut self, user: &mut User) {
        if user.is_between_turns() {
            self.ask_for_summary(user, usize::MAX);
        }
        user.earlier = Vec::new();
        user.notes = BTreeSet::new();
        user.conversation = None;
        user.branch.words = Vec::new();
        user.branch.notes = BTreeSet::new();
        user.family = self.next_number();
        user.messages().clear();
        self.say(user);
        self.talk(user);
        self.seen.insert("Cleared".into());
    }

    fn compact(&mut self, user: &mut User) {
        if !user.is_between_turns() || user.messages().len() < 5 {
            return;
        }
        let harness = user.harness;
        let messages = user.messages().clone();
        let last = messages.len() - 1;
        let turns = Vec::from_iter(
            (3..last).filter(|&at| matches!(messages[at], ClientMessage::User { .. })),
        );
        let kept_from = match self.rng.choice(turns) {
            None if harness == HarnessStyle::Pi => return,
            Some(turn)
                if harness == HarnessStyle::Pi
                    || harness != HarnessStyle::Claude && self.rng.bool() =>
            {
                turn
            }
            _ => last,
        };
        let summary = self.ask_for_summary(user, kept_from);
        // Only a request that is the history itself is found that far back.
        user.is_adrift |= self.is_store_away || user.is_far_back && harness != HarnessStyle::Claude;
        // The kept calls have the low numbers already.
        user.branch.agent.counts_calls &= kept_from == last;
        let conversation = &mut user.branch.agent.conversation;
        conversation.messages = vec![user_message(match harness {
            HarnessStyle::Claude => {
                format!("This session is being continued from a previous conversation. {summary}")
            }
            HarnessStyle::Opencode => "What did we do so far?".to_owned(),
            HarnessStyle::Pi => {
                format!("The conversation history before this point was compacted: {summary}")
            }
            HarnessStyle::Gemini => format!("<state_snapshot>{summary}</state_snapshot>"),
        })];
        match harness {
            HarnessStyle::Opencode => conversation.assistant(ModelAnswer::text(summary)),
            HarnessStyle::Gemini => conversation.assistant(ModelAnswer::text(
                "Got it. Thanks for the additional context!",
            )),
            HarnessStyle::Claude | HarnessStyle::Pi => {}
        }
        for mut message in messages.into_iter().skip(kept_from) {
            if let ClientMessage::Assistant(turn) = &mut message {
                turn.origin = None;
            }
            conversation.messages.push(message);
        }
        self.talk(user);
        user.branch.compactions += 1;
        self.seen.insert(format!("{harness:?}"));
    }

    /// For the messages before `kept_from`, and before the one that is about to be sent.
    fn ask_for_summary(&mut self, user: &User, kept_from: usize) -> String {
        let mut agent = user.branch.agent.clone();
        let SimClient {
            messages,
            tools,
            system,
            ..
        } = &mut agent.conversation;
        messages.truncate(kept_from.min(messages.len() - 1));
        if matches!(user.harness, HarnessStyle::Opencode | HarnessStyle::Pi) {
            let text = |message: &ClientMessage| match message {
                ClientMessage::User { text, .. } => format!("[User]: {text}\n"),
                ClientMessage::Assistant(turn) => format!("[Assistant]: {}\n", turn.answer.text),
                _ => String::new(),
            };
            *messages = vec![user_message(messages.iter().map(text).collect::<String>())];
            *tools = Vec::new();
            *system = "You are a context summarization assistant.".to_owned();
        } else {
            messages.push(user_message(ASK));
        }
        let summary = format!(
            "The work went on for a while, and has now come to stage {}",
            self.next_number()
        );
        self.world
            .upstream
            .provider
            .answer_next(ModelAnswer::text(&summary));
        let trip = agent.send(&mut self.world);
        self.check_words(user, &trip.prompt().text());
        summary
    }

    fn check_words(&self, user: &User, text: &str) {
        for (number, _) in numbers(text, "Obey order ") {
            assert!(
                user.branch.words.contains(&number),
                "order {number} is from another branch or project"
            );
        }
        for (number, _) in numbers(text, "Mind note ") {
            assert!(
                self.notes.contains(&(number, user.family)),
                "note {number} is another conversation's"
            );
        }
    }

    fn check(&mut self, user: &mut User, trip: &Trip) {
        self.world.settle();
        let text = trip.prompt().text();
        self.check_words(user, &text);
        let own_folder = format!(
            "{SPILL_ROOT}/{}",
            Project::of(Some(&user.folder)).spill_folder("")
        );
        for path in trip.view.files() {
            assert!(
                path.starts_with(&own_folder),
                "{path:?} is not in {own_folder}"
            );
            self.check_words(
                user,
                &String::from_utf8_lossy(&self.world.machine.state.lock().files[path]),
            );
        }
        self.seen.extend(trip.cut.map(|cut| format!("{cut:?}")));
        user.is_adrift |= self.is_store_away;
        user.conversation = Some(trip.conversation);
        user.is_far_back = false;
        if user.is_adrift {
            return;
        }
        let words = numbers(&text, "Obey order ");
        let notes = numbers(&text, "Mind note ");
        for number in &user.branch.words {
            assert!(
                words.iter().any(|(shown, _)| shown == number),
                "order {number} is lost"
            );
        }
        // Without an id, a rewind may lead out of the conversation that a note was given to.
        for number in if user.harness.has_ids() {
            &user.notes
        } else {
            &user.branch.notes
        } {
            let places = Vec::from_iter(
                notes
                    .iter()
                    .filter(|(shown, _)| shown == number)
                    .map(|(_, at)| *at),
            );
            let [place] = places[..] else {
                panic!("note {number} is shown {} times", places.len())
            };
            let overtaken = words
                .iter()
                .find(|(order, at)| order > number && *at < place);
            assert_eq!(
                overtaken, None,
                "note {number} has moved behind later words"
            );
            self.seen.insert("Noted".into());
        }
    }
}

fn pasts_stay_apart(api: SimApi) {
    let wanted = [
        "Noted",
        "Rewound",
        "Forked",
        "Cleared",
        "Compacted",
        "Claude",
        "Opencode",
        "Pi",
        "Gemini",
    ];
    check_seeds(SEEDS, &wanted, |seed| Run::play(api, seed));
}

#[test]
fn on_anthropic() {
    pasts_stay_apart(SimApi::Anthropic);
}

#[test]
fn on_chat() {
    pasts_stay_apart(SimApi::Chat);
}

#[test]
fn on_responses() {
    pasts_stay_apart(SimApi::Responses);
}

#[test]
fn on_gemini() {
    pasts_stay_apart(SimApi::Gemini);
}
