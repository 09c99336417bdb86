//! What the agent works by, and what we do not understand, outlasts a cut.

use fastrand::Rng;
use longhaul_sim::{Answer, Api, Conversation, Request};
use longhaul_strategies::{Cut, PlanWarning};
use serde_json::{Value, json};

use crate::rig::{Call, Rig, filler};

fn small_rig() -> Rig {
    let mut rig = Rig::default();
    rig.policy.compact.limit_tokens = Some(40_000);
    rig
}

fn tool(rig: &mut Rig, harness: &mut Conversation, name: &str, arguments: Value, output: &str) -> Call {
    let call = rig.ask(harness, Answer::call(name, arguments));
    harness.results([output]);
    call
}

/// Works on, with a new request in the middle, through several compactions. Gives every call.
fn work_on(rig: &mut Rig, harness: &mut Conversation) -> Vec<Call> {
    let mut calls = Vec::new();
    for number in 0..24 {
        if number == 12 {
            calls.push(rig.ask(harness, Answer::text("That part is done.")));
            harness.user("continue");
        }
        calls.push(tool(rig, harness, "bash", json!({"command": format!("lint {number}")}), &filler(number, 12_000)));
    }
    assert!(calls.iter().filter(|call| call.cut == Some(Cut::Compacted)).count() >= 2);
    calls
}

fn started(api: Api) -> (Rig, Conversation) {
    let mut harness = Conversation::new(api);
    harness.user("Cut the release.");
    (small_rig(), harness)
}

fn last_view(rig: &mut Rig, harness: &mut Conversation) -> String {
    work_on(rig, harness).pop().unwrap().seen.prompt.text()
}

/// Adds blocks, items and fields of kinds that no API has, at the same places on every call. Gives their marks.
fn add_unknowns(request: &mut Request, api: Api, seed: u64) -> Vec<String> {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    let key = ["messages", "input", "contents"].into_iter().find(|key| body.get(key).is_some()).unwrap();
    let (mut history, mut marks) = (Vec::new(), Vec::new());
    for (index, mut message) in body[key].as_array().unwrap().clone().into_iter().enumerate() {
        let mark = format!("novel-{index}-");
        let block =
            if api == Api::Gemini { json!({"novelty": mark}) } else { json!({"type": "novelty", "data": mark}) };
        let content = if api == Api::Gemini { "parts" } else { "content" };
        let is_said = message["role"] == "user" && message[content].to_string().contains("Request ")
            || message[content].to_string().contains("Reply ");
        if let Some(text) = message[content].as_str().filter(|_| api != Api::Responses) {
            message[content] = json!([{"type": "text", "text": text}]);
        }
        let mut item = None;
        match (Rng::with_seed(seed * 1000 + index as u64).u8(..14), message[content].is_array()) {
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
    for (api, seed) in Api::ALL.into_iter().flat_map(|api| (0..4).map(move |seed| (api, seed))) {
        let (mut rig, mut harness) = started(api);
        rig.policy.compact.limit_tokens = Some(60_000);
        let (mut compactions, mut marks) = (0, Vec::new());
        for number in 0..48 {
            let mut request = harness.request();
            marks = add_unknowns(&mut request, api, seed);
            let ends_turn = number % 8 == 7;
            rig.provider.answer_next(match ends_turn {
                true => Answer::text(format!("Reply {number}")),
                false => Answer::call("bash", json!({"command": format!("lint {number}")})),
            });
            let call = rig.send(request, ends_turn, false);
            assert_eq!(call.seen.refusal, None, "{api:?}, seed {seed}");
            let shown = String::from_utf8_lossy(&call.seen.request.body).into_owned();
            assert_eq!(marks.iter().find(|mark| !shown.contains(*mark)), None, "{api:?}, seed {seed}, step {number}");
            compactions += usize::from(call.cut == Some(Cut::Compacted));
            harness.receive(&call.seen.reply.body()).unwrap();
            match ends_turn {
                true => harness.user(format!("Request {number}")),
                false => harness.results([filler(number, 7000)]),
            };
        }
        assert!(compactions > 0 && marks.len() > 8, "{api:?}, seed {seed}: {compactions} compactions, {marks:?}");
    }
}

#[test]
fn a_skill_stays_whole_however_it_was_loaded() {
    let loads = [
        ("skill", json!({"name": "release"})),
        ("read", json!({"path": "/home/u/.agents/skills/release/SKILL.md"})),
        ("bash", json!({"command": "sed -n 1,200p skills/release/SKILL.md"})),
    ];
    for (api, (name, arguments)) in Api::ALL.into_iter().zip(loads.into_iter().cycle()) {
        let ((mut rig, mut harness), skill) = (started(api), filler(900, 9000));
        tool(&mut rig, &mut harness, name, arguments, &skill);
        assert!(work_on(&mut rig, &mut harness).iter().all(|call| call.seen.prompt.contains(&skill)), "{name}");
    }
}

#[test]
fn a_skill_leaves_with_the_last_of_the_replies_of_its_time_and_is_still_named() {
    let ((mut rig, mut harness), skill) = (started(Api::Anthropic), filler(900, 3000));
    tool(&mut rig, &mut harness, "read", json!({"path": "/skills/release/SKILL.md"}), &skill);
    let mut view = String::new();
    for number in 0..60 {
        rig.ask(&mut harness, Answer::text(format!("Reply {number}. {}", filler(number, 1500))));
        harness.user(format!("Request {number}"));
        view = tool(&mut rig, &mut harness, "bash", json!({"command": "ls"}), &filler(number, 9000)).seen.prompt.text();
        assert!(view.contains(&skill) || !view.contains("Reply 0."), "at request {number}");
    }
    assert!(!view.contains(&skill));
    assert!(view.contains("Load one again before you work by it: release\n"), "{view}");
}

#[test]
fn past_their_room_the_oldest_are_filed_and_the_model_and_the_user_are_told() {
    let (mut rig, mut harness) = started(Api::Chat);
    let skills: Vec<String> = (900..906).map(|number| filler(number, 9000)).collect();
    for (number, skill) in skills.iter().enumerate() {
        tool(&mut rig, &mut harness, "skill", json!({"name": number}), skill);
    }
    let calls = work_on(&mut rig, &mut harness);
    let view = calls.last().unwrap().seen.prompt.text();
    let stays: Vec<bool> = skills.iter().map(|skill| view.contains(skill)).collect();
    assert_eq!(stays, [false, false, true, true, true, true]);
    assert!(view.contains("other input from steps 1, 2 are only in the files"), "{view}");
    assert_eq!(Vec::from_iter(calls.iter().flat_map(|call| call.warnings.clone())), [PlanWarning::LastingFiled(2)]);
    assert!(rig.folder.0.values().any(|file| String::from_utf8_lossy(file).contains(&skills[0])));
}

#[test]
fn open_tasks_outlast_the_request_that_made_them_and_closed_ones_do_not() {
    let (mut rig, mut harness) = started(Api::Anthropic);
    let plan = json!([{"step": "Read the notes", "status": "completed"}, {"step": "Tag it", "status": "in_progress"}]);
    tool(&mut rig, &mut harness, "update_plan", json!({"plan": plan}), "Plan updated");
    for (id, subject) in [(9, "Sign it"), (10, "Upload it")] {
        let arguments = json!({"subject": subject, "description": "with the new key"});
        tool(&mut rig, &mut harness, "TaskCreate", arguments, &format!("Task #{id} created successfully: {subject}"));
    }
    tool(&mut rig, &mut harness, "TaskUpdate", json!({"taskId": "9", "status": "completed"}), "Updated task #9");
    let view = last_view(&mut rig, &mut harness);
    assert!(view.contains(":\n- (in_progress) Tag it\n- (pending) #10 Upload it: with the new key\n"), "{view}");
}

#[test]
fn an_announcement_lasts_and_a_counter_leaves_only_its_newest_value() {
    let (mut rig, mut harness) = started(Api::Anthropic);
    let texts = ["These connectors are new: crm_lookup", "Budget left: 900", "Budget left: 850"];
    for text in texts {
        rig.ask(&mut harness, Answer::text("Yes."));
        harness.user(format!("<system-reminder>{text}</system-reminder>"));
    }
    let view = last_view(&mut rig, &mut harness);
    assert_eq!(texts.map(|text| view.contains(text)), [true, false, true]);
}

#[test]
fn a_long_paragraph_and_a_sub_agents_findings_stay_whole_while_there_is_room() {
    let (mut rig, mut harness) = started(Api::Responses);
    let paragraph = "We have moved the customers over one at a time, and they have not noticed. ".repeat(60);
    let findings = format!("<subagent_notification>{}</subagent_notification>", filler(900, 6000));
    for text in [&paragraph, &findings] {
        rig.ask(&mut harness, Answer::text("Yes."));
        harness.user(text);
    }
    let view = last_view(&mut rig, &mut harness);
    assert!(view.contains(&paragraph) && view.contains(&findings));
}

/// As Codex sends it: the parent's calls, each with a result of Codex's own, and then the task.
#[test]
fn a_sub_agents_task_needs_no_room_and_the_calls_before_it_keep_their_reasoning() {
    let (mut rig, mut harness) = started(Api::Responses);
    let spawning = Answer::call("spawn_agent", json!({})).and_call("wait_agent", json!({}));
    rig.ask(&mut harness, spawning.thinking("An audit comes first."));
    harness.results(["aborted", "aborted"]);
    let heading = json!({"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\n"});
    let sealed = json!({"type": "encrypted_content", "encrypted_content": "SEALED"});
    let fork = |body: &mut Value| {
        let input = body["input"].as_array_mut().unwrap();
        let result = input.iter().position(|item| item["output"] == "aborted").unwrap();
        input.swap(result - 1, result);
        input.insert(result + 2, json!({"type": "agent_message", "content": [heading, sealed]}));
    };
    let mut has_filed = false;
    for number in 0..20 {
        rig.provider.answer_next(Answer::call(if number < 6 { "skill" } else { "bash" }, json!({"name": number})));
        let call = rig.send(harness.request().edited(fork).unwrap(), false, false);
        assert_eq!(call.seen.refusal, None);
        assert!(call.seen.prompt.contains("SEALED"), "lost at step {number}");
        has_filed |= call.warnings.iter().any(|warning| matches!(warning, PlanWarning::LastingFiled(_)));
        harness.receive(&call.seen.reply.body()).unwrap();
        harness.results([filler(number, 9000)]);
    }
    assert!(has_filed, "the room was never full");
}
