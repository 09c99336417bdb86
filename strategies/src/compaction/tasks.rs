//! The agent's open tasks, read from the calls with which it keeps its list.

use std::collections::BTreeMap;

use longhaul_providers::Action;
use longhaul_providers::json::Node;

use crate::History;
use crate::words::opening;

/// Where the harnesses' lists have a task's words.
const WORD_KEYS: [&str; 5] = ["content", "step", "subject", "title", "description"];
const CLOSED: [&str; 5] = ["completed", "done", "cancelled", "canceled", "deleted"];
const TASK_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TodoItem {
    pub words: String,
    pub status: String,
    /// The step of the call that last gave its words.
    pub step: usize,
}

/// The tasks that are open at the end of the history.
pub(super) fn open_tasks(history: &History) -> Vec<TodoItem> {
    let mut listed = Vec::new();
    let mut numbered = BTreeMap::new();
    for output in 0..history.outputs.len() {
        let Some(gist) = history.successful_call(output) else {
            continue;
        };
        let Some(tool) = history.tool_of(output) else {
            continue;
        };
        if gist.action != Action::Plan && !tool.starts_with("Task") {
            continue;
        }
        let text = history
            .call_of(output)
            .map(|call| call.text())
            .unwrap_or_default();
        let arguments = Node::root(text.as_bytes());
        let step = history.outputs[output].step;
        match tool {
            "TaskCreate" => {
                numbered.extend(created(arguments, &history.output(output).text(), step))
            }
            "TaskUpdate" => update(&mut numbered, arguments),
            _ => listed = whole_list(arguments, step).unwrap_or(listed),
        }
    }
    let numbered = numbered.into_iter().map(|(id, task)| TodoItem {
        words: format!("#{id} {}", task.words),
        ..task
    });
    listed
        .into_iter()
        .chain(numbered)
        .filter(|task| !CLOSED.contains(&task.status.as_str()))
        .collect()
}

/// `None` for a call that sets no list, as when it only enters a mode.
fn whole_list(arguments: Node, step: usize) -> Option<Vec<TodoItem>> {
    let (_, list) = arguments.members().find(|(_, value)| value.is_array())?;
    let task = |item: Node| {
        let words = WORD_KEYS.iter().find_map(|key| item.get(key)?.text())?;
        Some(TodoItem {
            words: opening(&words, TASK_BYTES),
            status: opening(&item.get("status")?.text()?, 20),
            step,
        })
    };
    list.elements().map(task).collect()
}

/// Claude Code gives the task's number in the result.
fn created(arguments: Node, result: &str, step: usize) -> Option<(u64, TodoItem)> {
    let (_, after) = result.split_once('#')?;
    let id = after
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    let words = format!(
        "{}: {}",
        arguments.word("subject"),
        arguments.word("description")
    );
    Some((
        id,
        TodoItem {
            words: opening(&words, TASK_BYTES),
            status: "pending".to_owned(),
            step,
        },
    ))
}

fn update(tasks: &mut BTreeMap<u64, TodoItem>, arguments: Node) {
    let id = arguments
        .get("taskId")
        .and_then(|id| id.text_or_raw().parse().ok());
    let Some(task) = id.and_then(|id| tasks.get_mut(&id)) else {
        return;
    };
    if let Some(status) = arguments.get("status").and_then(Node::text) {
        task.status = opening(&status, 20);
    }
    if let Some(subject) = arguments.get("subject").and_then(Node::text) {
        task.words = opening(&subject, TASK_BYTES);
    }
}
