//! What the agent works by, and what we do not understand, outlasts a cut.

use fastrand::Rng;
use longhaul_config::Policy;
use longhaul_sim::{ModelAnswer, SimApi, SimRequest};
use longhaul_strategies::{Cut, PlanWarning};
use serde_json::{Value, json};

use crate::agent::{Agent, filler};
use crate::world::{Trip, World};

/// Works on, with a new request in the middle, through several compactions. Gives every trip.
fn work_on(world: &mut World, agent: &mut Agent) -> Vec<Trip> {
    let mut trips = Vec::new();
    for number in 0..24 {
        if number == 12 {
            trips.push(agent.ask(world, ModelAnswer::text("That part is done.")));
            agent.conversation.user("continue");
        }
        trips.push(agent.call(
            world,
            "bash",
            json!({"command": format!("lint {number}")}),
            &filler(number, 12_000),
        ));
    }
    assert!(
        trips
            .iter()
            .filter(|trip| trip.cut == Some(Cut::Compacted))
            .count()
            >= 2
    );
    trips
}

fn started(api: SimApi) -> (World, Agent) {
    let mut world = World::new(1, Policy::default());
    world.policy.compact.limit_tokens = Some(40_000);
    (world, Agent::new(api, "Cut the release."))
}

fn last_view(world: &mut World, agent: &mut Agent) -> String {
    work_on(world, agent).pop().unwrap().prompt().text()
}

/// Adds blocks, items and fields of kinds that no API has, at the same places on every trip. Gives their marks.
fn add_unknowns(request: &mut SimRequest, api: SimApi, seed: u64) -> Vec<String> {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    let key = ["messages", "input", "contents"]
        .into_iter()
        .find(|key| body.get(key).is_some())
        .unwrap();
    let (mut history, mut marks) = (Vec::new(), Vec::new());
    for (index, mut message) in body[key]
        .as_array()
        .unwrap()
        .clone()
        .into_iter()
        .enumerate()
    {
        let mark = format!("novel-{index}-");
        let block = if api == SimApi::Gemini {
            json!({"novelty": mark})
        } else {
            json!({"type": "novelty", "data": mark})
        };
        let content = if api == SimApi::Gemini {
            "parts"
        } else {
            "content"
        };
        let is_said = message["role"] == "user"
            && message[content].to_string().contains("Request ")
            || message[content].to_string().contains("Reply ");
        if api != SimApi::Responses
            && let Some(text) = message[content].as_str()
        {
            message[content] = json!([{"type": "text", "text": text}]);
        }
        let mut item = None;
        match (
            Rng::with_seed((seed * 4 + api as u64) * 1000 + index as u64).u8(..14),
            message[content].is_array(),
        ) {
            _ if message["role"] == "system" || message["role"] == "developer" => {}
            (0, true) => message[content].as_array_mut().unwrap().push(block),
            (0 | 1, _) if message["type"] == "function_call_output" => item = Some(block),
            (2..8, true) if is_said => message["novelty"] = json!(mark),
            (8.., true) if is_said => message[content][0]["novelty"] = json!(mark),
            _ => {}
        }
        if message.to_string().contains(&mark) || item.is_some() {
            marks.push(mark);
        }
        history.extend([message].into_iter().chain(item));
    }
    body[key] = history.into();
    request.body = body.to_string().into();
    marks
}

#[test]
fn unknown_blocks_items_and_fields_are_in_a_valid_view_after_compactions() {
    for (api, seed) in SimApi::ALL
        .into_iter()
        .flat_map(|api| (0..2).map(move |seed| (api, seed)))
    {
        let (mut world, mut agent) = started(api);
        world.policy.compact.limit_tokens = Some(60_000);
        let (mut compactions, mut marks) = (0, Vec::new());
        for number in 0..48 {
            let mut request = agent.conversation.request();
            marks = add_unknowns(&mut request, api, seed);
            let ends_turn = number % 8 == 7;
            let answer = if ends_turn {
                ModelAnswer::text(format!("Reply {number}"))
            } else {
                ModelAnswer::call("bash", json!({"command": format!("lint {number}")}))
            };
            let trip = agent.ask_with(&mut world, request, answer);
            let shown = String::from_utf8_lossy(&trip.last().request.body).into_owned();
            assert_eq!(
                marks.iter().find(|mark| !shown.contains(*mark)),
                None,
                "{api:?}, seed {seed}, step {number}"
            );
            compactions += usize::from(trip.cut == Some(Cut::Compacted));
            if ends_turn {
                agent.conversation.user(format!("Request {number}"));
            } else {
                agent.conversation.results([filler(number, 7000)]);
            }
        }
        assert!(
            compactions > 0 && marks.len() > 8,
            "{api:?}, seed {seed}: {compactions} compactions, {marks:?}"
        );
    }
}

#[test]
fn a_skill_stays_whole_however_it_was_loaded() {
    let loads = [
        ("skill", json!({"name": "release"})),
        (
            "read",
            json!({"path": "/home/u/.agents/skills/release/SKILL.md"}),
        ),
        (
            "bash",
            json!({"command": "sed -n 1,200p skills/release/SKILL.md"}),
        ),
    ];
    for (api, (name, arguments)) in SimApi::ALL.into_iter().zip(loads.into_iter().cycle()) {
        let (mut world, mut agent) = started(api);
        let skill = filler(900, 9000);
        agent.call(&mut world, name, arguments, &skill);
        assert!(
            work_on(&mut world, &mut agent)
                .iter()
                .all(|trip| trip.prompt().contains(&skill)),
            "{name}"
        );
    }
}

#[test]
fn a_skill_leaves_with_the_last_of_the_replies_of_its_time_and_is_still_named() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    let skill = filler(900, 3000);
    agent.call(
        &mut world,
        "read",
        json!({"path": "/skills/release/SKILL.md"}),
        &skill,
    );
    let mut view = String::new();
    for number in 0..60 {
        agent.ask(
            &mut world,
            ModelAnswer::text(format!("Reply {number}. {}", filler(number, 1500))),
        );
        agent.conversation.user(format!("Request {number}"));
        view = agent
            .call(
                &mut world,
                "bash",
                json!({"command": "ls"}),
                &filler(number, 9000),
            )
            .prompt()
            .text();
        assert!(
            view.contains(&skill) || !view.contains("Reply 0."),
            "at request {number}"
        );
    }
    assert!(!view.contains(&skill));
    assert!(
        view.contains("Load one again before you work by it: release\n"),
        "{view}"
    );
}

#[test]
fn past_their_room_the_oldest_are_filed_and_the_model_and_the_user_are_told() {
    let (mut world, mut agent) = started(SimApi::Chat);
    let skills: Vec<String> = (900..906).map(|number| filler(number, 9000)).collect();
    for (number, skill) in skills.iter().enumerate() {
        agent.call(&mut world, "skill", json!({"name": number}), skill);
    }
    let trips = work_on(&mut world, &mut agent);
    let view = trips.last().unwrap().prompt().text();
    let stays: Vec<bool> = skills.iter().map(|skill| view.contains(skill)).collect();
    assert_eq!(stays, [false, false, true, true, true, true]);
    assert!(
        view.contains("other input from steps 1, 2 are only in the files"),
        "{view}"
    );
    assert_eq!(
        world.planner_warnings(),
        [PlanWarning::LastingFiled(2).to_string()]
    );
    assert!(
        world
            .machine
            .state
            .lock()
            .files
            .values()
            .any(|file| String::from_utf8_lossy(file).contains(&skills[0]))
    );
}

#[test]
fn open_tasks_outlast_the_request_that_made_them_and_closed_ones_do_not() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    let plan = json!([{"step": "Read the notes", "status": "completed"}, {"step": "Tag it", "status": "in_progress"}]);
    agent.call(
        &mut world,
        "update_plan",
        json!({"plan": plan}),
        "Plan updated",
    );
    for (id, subject) in [(9, "Sign it"), (10, "Upload it")] {
        let arguments = json!({"subject": subject, "description": "with the new key"});
        agent.call(
            &mut world,
            "TaskCreate",
            arguments,
            &format!("Task #{id} created successfully: {subject}"),
        );
    }
    agent.call(
        &mut world,
        "TaskUpdate",
        json!({"taskId": "9", "status": "completed"}),
        "Updated task #9",
    );
    let view = last_view(&mut world, &mut agent);
    assert!(
        view.contains(":\n- (in_progress) Tag it\n- (pending) #10 Upload it: with the new key\n"),
        "{view}"
    );
}

#[test]
fn an_announcement_lasts_and_a_counter_leaves_only_its_newest_value() {
    let (mut world, mut agent) = started(SimApi::Anthropic);
    let texts = [
        "These connectors are new: crm_lookup",
        "Budget left: 900",
        "Budget left: 850",
    ];
    for text in texts {
        agent.ask(&mut world, ModelAnswer::text("Yes."));
        agent
            .conversation
            .user(format!("<system-reminder>{text}</system-reminder>"));
    }
    let view = last_view(&mut world, &mut agent);
    assert_eq!(texts.map(|text| view.contains(text)), [true, false, true]);
}

#[test]
fn a_long_paragraph_and_a_sub_agents_findings_stay_whole_while_there_is_room() {
    let (mut world, mut agent) = started(SimApi::Responses);
    let paragraph =
        "We have moved the customers over one at a time, and they have not noticed. ".repeat(60);
    let findings = format!(
        "<subagent_notification>{}</subagent_notification>",
        filler(900, 6000)
    );
    for text in [&paragraph, &findings] {
        agent.ask(&mut world, ModelAnswer::text("Yes."));
        agent.conversation.user(text);
    }
    let view = last_view(&mut world, &mut agent);
    assert!(view.contains(&paragraph) && view.contains(&findings));
}

/// As Codex sends it: the parent's calls, each with a result of Codex's own, and then the task.
#[test]
fn a_sub_agents_task_needs_no_room_and_the_calls_before_it_keep_their_reasoning() {
    let (mut world, mut agent) = started(SimApi::Responses);
    let spawning = ModelAnswer::call("spawn_agent", json!({})).and_call("wait_agent", json!({}));
    agent.ask(&mut world, spawning.thinking("An audit comes first."));
    agent.conversation.results(["aborted", "aborted"]);
    let heading = json!({"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\n"});
    let sealed = json!({"type": "encrypted_content", "encrypted_content": "SEALED"});
    let fork = |body: &mut Value| {
        let input = body["input"].as_array_mut().unwrap();
        let result = input
            .iter()
            .position(|item| item["output"] == "aborted")
            .unwrap();
        input.swap(result - 1, result);
        input.insert(
            result + 2,
            json!({"type": "agent_message", "content": [heading, sealed]}),
        );
    };

    for number in 0..20 {
        let answer = ModelAnswer::call(
            if number < 6 { "skill" } else { "bash" },
            json!({"name": number}),
        );
        let request = agent.conversation.request().edited(fork).unwrap();
        let trip = agent.ask_with(&mut world, request, answer);
        assert!(trip.prompt().contains("SEALED"), "lost at step {number}");
        agent.conversation.results([filler(number, 9000)]);
    }
    assert!(
        world
            .planner_warnings()
            .iter()
            .any(|warning| warning.contains("outgrown their room")),
        "the room was never full"
    );
}
