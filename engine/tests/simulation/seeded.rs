//! Seeded worlds: interleaved conversations, forks and rewinds, slow summaries, store errors, restarts, two replicas
//! and every kind of refusal. The promises are checked on each request, and this one above all: none fails because of
//! our edits, or for a size that a permitted cut would mend.
//!
//! `SEEDS=0..500 cargo test --release --test simulation seeded` tries more of them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::RefUnwindSafe;

use fastrand::Rng;
use longhaul_config::{Policy, Preset};
use longhaul_sim::{Lifetime, ModelAnswer, ScriptStep, SeenPrompt, SimApi, SimClient, WorkScript};
use longhaul_store::ConversationId;

use crate::machine::Outage;
use crate::promises::{check_invisible, check_lossless, extends_but_for_thinking};
use crate::upstream::Quirk;
use crate::world::{Flight, Trip, World};

const REQUESTS: usize = 50;
const FIRST_RULE: &str = "Never edit anything under vendor/.";
const AWKWARD: &str = "\"quoted\" \\ back\u{0}\r\n日本語 🎉 </script> {\"role\":\"user\"}\n";
const STORMS: [(u16, &str); 5] = [
    (400, "Output blocked by content filtering policy"),
    (400, "Your credit balance is too low"),
    (401, "OAuth token has expired"),
    (429, "Rate limited"),
    (529, "Overloaded"),
];

/// What a world is like, besides what its seed draws.
#[derive(Clone, Copy, PartialEq)]
enum Climate {
    /// Nothing fails but some summaries, so each request's first try must be accepted.
    Calm { compacts: bool },
    /// There are crashes, outages and passing errors, and the server may have a quirk.
    Rough(Option<Quirk>),
}

/// Seeds take them in turn. A quirk is left out on an API that lacks what it refuses.
fn climates(api: SimApi) -> Vec<Climate> {
    let mut quirks = vec![Quirk::Rewords, Quirk::BytesAbove(90_000), Quirk::Edits];
    quirks.extend(match api {
        SimApi::Anthropic => &[Quirk::Markers, Quirk::DropBlock][..],
        SimApi::Chat => &[Quirk::Markers, Quirk::StreamOptions],
        SimApi::Responses => &[Quirk::Markers],
        SimApi::Gemini => &[],
    });
    // With compaction on, a cut that only prunes is rare.
    let mut climates = vec![
        Climate::Rough(None),
        Climate::Calm { compacts: true },
        Climate::Calm { compacts: false },
    ];
    climates.extend(quirks.into_iter().map(|quirk| Climate::Rough(Some(quirk))));
    climates
}

struct Run {
    rng: Rng,
    climate: Climate,
    world: World,
    actors: Vec<Actor>,
    /// The prompts that carried a cut, oldest first.
    cuts: Vec<SeenPrompt>,
    /// Goes up at the start and the end of each outage.
    era: u32,
    has_lost_rows: bool,
    /// What has happened at least once.
    seen: BTreeSet<String>,
}

struct Actor {
    place: ActorHistory,
    script: WorkScript,
    /// Only this actor's user says it.
    task: String,
    step: ScriptStep,
    flight: Option<Flight>,
    marks: Vec<ActorHistory>,
    conversation: Option<ConversationId>,
}

/// A history that is ready to be sent, and what the model saw of it last.
#[derive(Clone)]
struct ActorHistory {
    harness: SimClient,
    before: Option<SeenPrompt>,
    /// How many cuts there had been by then, and the era.
    cuts: usize,
    era: u32,
}

fn any_policy(climate: Climate, rng: &mut Rng) -> Policy {
    let preset = rng
        .choice([Preset::Careful, Preset::Balanced, Preset::Thrifty])
        .unwrap();
    let mut policy = Policy {
        preset,
        ..Policy::default()
    };
    policy.spill.above_bytes = rng.choice([None, Some(2000), Some(8000)]).unwrap();
    policy.prune.enabled = rng.u8(..3) > 0;
    policy.prune.floor_tokens = Some(rng.u64(2000..20_000));
    policy.prune.keep_recent_tokens = Some(rng.u64(0..4000));
    policy.compact.limit_tokens = rng.bool().then(|| rng.u64(14_000..30_000));
    policy.cache.keep_warm = rng.bool();
    if let Climate::Calm { compacts } = climate {
        policy.compact.limit_tokens = Some(rng.u64(14_000..30_000));
        policy.compact.enabled = compacts;
        policy.prune.enabled |= !compacts;
    }
    policy
}

impl Actor {
    fn new(number: usize, api: SimApi, quirk: Option<Quirk>, rng: &mut Rng) -> Actor {
        let markers = rng
            .choice([None, Some(Lifetime::Short), Some(Lifetime::Long)])
            .unwrap();
        let mut harness = SimClient {
            markers: if quirk == Some(Quirk::Markers) {
                None
            } else {
                markers
            },
            include_usage: rng.bool() && quirk != Some(Quirk::StreamOptions),
            gemini_ids: rng.bool(),
            ..SimClient::new(api)
        };
        harness.headers.extend(
            rng.bool()
                .then(|| ("x-session-id".to_owned(), format!("session-{number}"))),
        );
        let task = format!("This is task {}.", rng.u64(..));
        let mut script = WorkScript::new(rng.u64(..));
        let mut step = script.next().unwrap();
        step.user = step.user.map(|words| format!("{task} {words}"));
        // Some conversations began without the proxy.
        for _ in 0..rng.choice([0, 0, 20]).unwrap() {
            std::mem::replace(&mut step, script.next().unwrap()).append_to(&mut harness);
        }
        if let Some(words) = step.user.take() {
            harness.user(words);
        }
        let place = ActorHistory {
            harness,
            before: None,
            cuts: 0,
            era: 0,
        };
        Actor {
            place,
            script,
            task,
            step,
            flight: None,
            marks: Vec::new(),
            conversation: None,
        }
    }

    fn fork(&self, number: usize) -> Actor {
        let mut place = self.place.clone();
        place
            .harness
            .headers
            .iter_mut()
            .for_each(|(_, session)| *session = format!("session-{number}"));
        let script = self.script.clone();
        let task = self.task.clone();
        let step = self.step.clone();
        Actor {
            place,
            script,
            task,
            step,
            flight: None,
            marks: Vec::new(),
            conversation: None,
        }
    }

    fn go_on(&mut self, reply: &[u8], rng: &mut Rng) {
        self.marks.push(self.place.clone());
        self.place.harness.receive(reply).unwrap();
        for output in &mut self.step.outputs {
            match rng.u8(..25) {
                0 => output.text = AWKWARD.repeat(rng.usize(1..400)),
                1 => output.text.clear(),
                2 => output.text = "x".repeat(rng.usize(1..40_000)),
                _ => {}
            }
        }
        self.step.finish(&mut self.place.harness);
        self.step = self.script.next().unwrap();
        if let Some(words) = self.step.user.take() {
            self.place.harness.user(words);
        }
    }
}

impl Run {
    fn new(api: SimApi, seed: u64) -> Run {
        let mut rng = Rng::with_seed(seed * 4 + api as u64);
        fastrand::seed(seed);
        let climates = climates(api);
        let climate = climates[seed as usize % climates.len()];
        let quirk = match climate {
            Climate::Rough(quirk) => quirk,
            Climate::Calm { .. } => None,
        };
        let mut world = World::new(rng.usize(1..=2), any_policy(climate, &mut rng));
        world.upstream.quirk = quirk;
        if seed % 2 == 1 {
            // The first replica leaves most held bodies to the archive.
            world.held_bytes = 512 << 10;
            world.restart(0);
        }
        if let Climate::Calm { .. } = climate {
            let mut luck = rng.fork();
            world.upstream.provider.set_summariser(move |prompt| {
                if luck.u8(..4) == 0 {
                    ModelAnswer::text("I cannot do that.")
                } else {
                    ModelAnswer::summary(prompt)
                }
            });
        } else if quirk != Some(Quirk::Edits) {
            // Where no edit is accepted, no cut is permitted, so that world keeps its large window.
            world.set_window(rng.u64(24_000..32_000), rng.bool());
        }
        let other = rng.choice([api, SimApi::ALL[seed as usize % 4]]).unwrap();
        let actors = vec![
            Actor::new(0, api, quirk, &mut rng),
            Actor::new(1, other, quirk, &mut rng),
        ];
        Run {
            rng,
            climate,
            world,
            actors,
            cuts: Vec::new(),
            era: 0,
            has_lost_rows: false,
            seen: BTreeSet::new(),
        }
    }

    fn play(mut self) -> BTreeSet<String> {
        let may_crash = self.is_rough() && self.rng.bool();
        for _ in 0..2 * REQUESTS {
            self.meet_a_mishap(may_crash);
            self.world.wait(self.rng.u64(1..10));
            let actor = self.rng.usize(..self.actors.len());
            match self.actors[actor].flight.take() {
                Some(flight) => self.land(actor, flight),
                None => self.send(actor),
            }
            self.world.start_jobs();
            if self.rng.u8(..3) == 0 {
                self.world.answer_a_job();
            }
            if self.rng.bool() {
                self.world.write();
            }
        }
        self.set_outage(None);
        self.drain();
        for replica in &self.world.replicas {
            replica.engine.recheck();
            assert_eq!(replica.engine.backlog().rows, 0);
            let problems = replica.health.problems();
            assert!(
                problems
                    .iter()
                    .all(|problem| problem.contains("spill files")),
                "{problems:?}"
            );
        }
        if !self.has_lost_rows {
            self.world.assert_billed_truly();
        }
        self.seen
    }

    fn is_rough(&self) -> bool {
        matches!(self.climate, Climate::Rough(_))
    }

    fn meet_a_mishap(&mut self, may_crash: bool) {
        let actor = self.rng.usize(..self.actors.len());
        let replica = self.rng.usize(..self.world.replicas.len());
        let is_idle = self.actors[actor].flight.is_none();
        if self.era % 2 == 1 && self.rng.u8(..6) == 0 {
            self.set_outage(None);
        }
        match self.rng.u8(..100) {
            0..3 if may_crash => {
                self.actors
                    .iter_mut()
                    .for_each(|it| drop(it.flight.take_if(|flight| flight.replica == replica)));
                self.world.restart(replica);
                self.has_lost_rows = true;
            }
            0..3 if self.era.is_multiple_of(2) => {
                self.drain();
                self.world.restart(replica);
            }
            3..5 if self.is_rough() => {
                let outages = [
                    Outage::Store,
                    Outage::EveryNthUse(self.rng.u32(2..12)),
                    Outage::Folder,
                ];
                let outage = self.rng.choice(outages);
                self.set_outage(outage);
            }
            5..9 if self.is_rough() => {
                let (status, words) = self.rng.choice(STORMS).unwrap();
                self.world
                    .upstream
                    .brew(status, words, self.rng.choice([1, 1, 3, 8]).unwrap());
            }
            9..13 => self.pause(),
            13 => self.world.policy = any_policy(self.climate, &mut self.rng),
            14 => self.world.is_impatient ^= true,
            15 if is_idle && self.actors.len() < 3 => {
                self.actors.push(self.actors[actor].fork(self.actors.len()))
            }
            16 if is_idle && !self.actors[actor].marks.is_empty() => {
                let actor = &mut self.actors[actor];
                actor.place = actor
                    .marks
                    .drain(self.rng.usize(..actor.marks.len())..)
                    .next()
                    .unwrap();
            }
            17..19 if let Some(id) = self.actors[actor].conversation => {
                let pins = self
                    .rng
                    .bool()
                    .then(|| self.rng.usize(..20))
                    .into_iter()
                    .collect();
                self.world
                    .machine
                    .store
                    .update_controls(id, |controls| controls.pins = pins)
                    .unwrap();
            }
            _ => {}
        }
    }

    fn set_outage(&mut self, outage: Option<Outage>) {
        self.era += u32::from(self.world.set_outage(outage).is_some() != outage.is_some());
    }

    /// Long enough for a cache to expire, with the timers that fall due meanwhile.
    fn pause(&mut self) {
        for _ in 0..self.rng.usize(2..8) {
            let next = self.world.next_timer();
            self.world
                .wait(next.map_or(600, |due| (due - self.world.now()).ceil() as u64));
            self.world.settle();
        }
    }

    fn drain(&mut self) {
        for actor in 0..self.actors.len() {
            if let Some(flight) = self.actors[actor].flight.take() {
                self.land(actor, flight);
            }
        }
        self.world.settle();
    }

    fn send(&mut self, number: usize) {
        let replica = self.rng.usize(..self.world.replicas.len());
        let actor = &self.actors[number];
        self.world
            .upstream
            .provider
            .answer_next(actor.step.answer.clone());
        let flight = self
            .world
            .send(replica, actor.place.harness.request())
            .unwrap();
        let trip = &flight.trip;
        let length = actor.place.harness.messages.len();
        let outage = self.world.machine.state.lock().outage;
        eprintln!(
            "actor {number} sends {length} messages to replica {replica}: {:?}, cut {:?}, {} edits, outage {outage:?}",
            trip.statuses(),
            trip.cut,
            trip.view.edits.len(),
        );
        assert!(
            self.is_rough() || trip.statuses() == [200],
            "refused: {}",
            trip.tries[0].reply.text()
        );
        if trip.last().record.is_some() {
            self.check(actor, trip);
            self.seen.extend(trip.cut.map(|cut| format!("{cut:?}")));
            self.seen
                .extend((trip.tries.len() > 1).then(|| "Recovered".to_owned()));
            self.cuts.extend(trip.cut.map(|_| trip.prompt().clone()));
        } else {
            let statuses = trip.statuses();
            let words = trip.last().reply.text();
            assert!(
                trip.tries.iter().any(|served| served.met_storm),
                "a request failed: {statuses:?} {words}"
            );
        }
        let place = &mut self.actors[number].place;
        let cuts = self.cuts.len();
        if let Some(record) = &trip.last().record {
            place.before = Some(record.prompt.clone());
            place.cuts = cuts;
            place.era = self.era;
        }
        self.actors[number].flight = Some(flight);
    }

    fn land(&mut self, number: usize, flight: Flight) {
        let trip = self.world.land(flight);
        let actor = &mut self.actors[number];
        if trip.last().record.is_some() {
            actor.conversation = Some(trip.conversation);
            actor.go_on(&trip.last().reply.body(), &mut self.rng);
        }
    }

    fn check(&self, Actor { place, task, .. }: &Actor, trip: &Trip) {
        let prompt = trip.prompt();
        check_invisible(&place.harness, trip);
        assert!(
            prompt.contains(task) && prompt.contains(FIRST_RULE),
            "the user's first message is lost"
        );
        let mut other_tasks = self
            .actors
            .iter()
            .map(|actor| &actor.task)
            .filter(|other| *other != task);
        assert!(
            !other_tasks.any(|other| prompt.contains(other)),
            "another conversation's words are shown"
        );
        if self.world.machine.state.lock().outage != Some(Outage::Folder) {
            check_lossless(&place.harness, trip, &self.world.machine);
        }
        // Without the store, edits may be out of reach, or made and not kept.
        let is_excused = trip.cut.is_some() || place.era != self.era || self.era % 2 == 1;
        if let Some(before) = place.before.as_ref().filter(|_| !is_excused) {
            // A fork that has not parted yet shares its twin's cuts.
            let mut earlier = self.cuts[place.cuts..].iter().chain([before]);
            let extends = if trip.tries.len() > 1 {
                extends_but_for_thinking
            } else {
                SeenPrompt::extends
            };
            let mut texts = before
                .units
                .iter()
                .zip(&prompt.units)
                .map(|(a, b)| (a.content.text(), b.content.text()));
            let (was, is) = texts.find(|(was, is)| was != is).unwrap_or_default();
            assert!(
                earlier.any(|earlier| extends(prompt, earlier)),
                "with no cut, {was:.200}\nbecame {is:.200}",
            );
        }
    }
}

fn seeds(usual_count: usize) -> Range<u64> {
    let given = std::env::var("SEEDS").unwrap_or(format!("0..{usual_count}"));
    let (start, end) = given.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

fn promises_hold(api: SimApi) {
    check_seeds(
        climates(api).len(),
        &["Pruned", "Compacted", "Recovered"],
        |seed| Run::new(api, seed).play(),
    );
}

/// `play` gives what has happened in one seed's world. All that is `wanted` must have happened in some.
pub fn check_seeds(
    usual_count: usize,
    wanted: &[&str],
    play: impl Fn(u64) -> BTreeSet<String> + RefUnwindSafe,
) {
    let mut seen = BTreeSet::new();
    let mut failed = Vec::new();
    for seed in seeds(usual_count) {
        eprintln!("seed {seed}");
        match std::panic::catch_unwind(|| play(seed)) {
            Ok(events) => seen.extend(events),
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    assert!(
        wanted.iter().all(|it| seen.contains(*it)),
        "too little happened: {seen:?}"
    );
}

#[test]
fn on_anthropic() {
    promises_hold(SimApi::Anthropic);
}

#[test]
fn on_chat() {
    promises_hold(SimApi::Chat);
}

#[test]
fn on_responses() {
    promises_hold(SimApi::Responses);
}

#[test]
fn on_gemini() {
    promises_hold(SimApi::Gemini);
}
