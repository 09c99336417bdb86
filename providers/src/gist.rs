//! What a tool call does and what its output holds, as far as the conventions of coding agents tell.

use std::borrow::Cow;
use std::path::Path;

use crate::hash;
use crate::json::Node;

use crate::phrases::INTERJECTION;

/// Shorter lines recur by chance.
const DISTINCT_LINE_BYTES: usize = 24;
const PATH_KEYS: [&str; 5] = [
    "file_path",
    "path",
    "filePath",
    "absolute_path",
    "notebook_path",
];
const PATCH_HEADINGS: [&str; 3] = ["*** Update File: ", "*** Add File: ", "*** Delete File: "];
const EXIT_WORDS: [&str; 3] = [
    "exit code",
    "process exited with code",
    "command exited with code",
];
const READERS: [&str; 7] = ["cat", "sed", "nl", "head", "tail", "bat", "awk"];
const WRITERS: [&str; 3] = ["cat", "echo", "printf"];
const SEARCHERS: [&str; 7] = ["rg", "grep", "find", "ls", "fd", "tree", "wc"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// Shows a file's content.
    Read,
    /// Lists files or matching lines.
    Search,
    /// Changes a file.
    Edit,
    /// Runs any other command.
    Run,
    /// Sets the plan or the to-do list.
    Plan,
    /// Hands work to a sub-agent, or asks the user: the answer cannot be had again.
    Ask,
    /// Loads a skill.
    Skill,
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub struct Gist {
    pub action: Action,
    /// The files that a call reads or changes.
    pub files: Vec<String>,
    /// A call's command, pattern or path, on one line.
    pub subject: String,
    /// Hashes of its distinctive lines, without line numbers and diff signs. Sorted.
    pub lines: Vec<u32>,
    /// An output that reports a failure.
    pub failed: bool,
    /// How a command ended, where the harness says so on a line of its own.
    pub exit_code: Option<i32>,
    /// It is, or ends in, the reminder with which Claude Code passes on what the user typed in the middle of a turn.
    pub has_interjection: bool,
}

impl Gist {
    pub(crate) fn of_output(text: &str, is_error: bool) -> Gist {
        let exit_code = exit_code(text);
        Gist {
            lines: line_hashes([text]),
            failed: is_error || exit_code.is_some_and(|code| code != 0),
            exit_code,
            has_interjection: text.trim_end().ends_with("</system-reminder>")
                && text.contains(INTERJECTION),
            ..Gist::default()
        }
    }

    /// For a text that the harness has added.
    pub(crate) fn of_context(text: &str) -> Gist {
        let words = text
            .trim_start()
            .trim_start_matches("<system-reminder>")
            .trim_start();
        Gist {
            has_interjection: words.starts_with(INTERJECTION),
            ..Gist::default()
        }
    }

    pub(crate) fn of_call(name: &str, text: &str) -> Gist {
        let arguments = Node::root(text.as_bytes());
        let strings: Vec<Cow<str>> = if arguments.is_object() {
            arguments.strings().filter_map(Node::text).collect()
        } else {
            vec![text.into()]
        };
        let first = |keys: &[&str]| keys.iter().find_map(|key| arguments.get(key));
        let command = if arguments.is_object() {
            first(&["command", "cmd"]).map(|command| {
                command
                    .strings()
                    .filter_map(Node::text)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
        } else {
            embedded_command(text)
        };
        let path = first(&PATH_KEYS).and_then(Node::text).map(Cow::into_owned);
        let lines = || strings.iter().flat_map(|text| text.lines());
        let patched = lines().filter_map(|line| {
            PATCH_HEADINGS
                .iter()
                .find_map(|heading| line.strip_prefix(heading))
        });
        let patched: Vec<String> = patched.map(str::to_owned).collect();

        let (action, files) = match &command {
            _ if !patched.is_empty() => (Action::Edit, patched),
            Some(command) if path.is_none() => read_command(command),
            _ => (action_named(name), path.iter().cloned().collect()),
        };
        let pattern = first(&["pattern", "query", "url", "description"])
            .and_then(Node::text)
            .map(Cow::into_owned);
        let subject = match command {
            Some(command) if action != Action::Edit => command,
            _ => pattern.unwrap_or_else(|| files.join(" ")),
        };
        let subject = subject
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(400)
            .collect();
        Gist {
            action,
            files,
            subject,
            lines: line_hashes(strings.iter().map(|text| &**text)),
            ..Gist::default()
        }
    }
}

/// Whether two calls' paths name one file. One call may give the whole path, and another only its end.
pub fn is_same_file(one: &str, other: &str) -> bool {
    let one = Path::new(one.trim_start_matches("./"));
    let other = Path::new(other.trim_start_matches("./"));
    one.ends_with(other) || other.ends_with(one)
}

fn action_named(name: &str) -> Action {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&["todo", "plan"]) {
        Action::Plan
    } else if [
        "skill",
        "activate_skill",
        "use_skill",
        "load_skill",
        "read_skill",
        "skill_view",
    ]
    .contains(&name)
    {
        Action::Skill
    } else if name == "task" || has(&["agent", "ask", "question"]) && !has(&["task"]) {
        Action::Ask
    } else if has(&["stdin", "bash", "shell", "exec"]) {
        Action::Run
    } else if has(&["edit", "write", "patch", "replace"]) {
        Action::Edit
    } else if has(&["read", "view"]) {
        Action::Read
    } else if name == "ls" || has(&["grep", "glob", "find", "search", "list"]) {
        Action::Search
    } else {
        Action::Other
    }
}

/// Codex's script tool holds its shell command as `"cmd": "..."`.
fn embedded_command(script: &str) -> Option<String> {
    let rest = script
        .split_once("cmd")?
        .1
        .trim_start_matches(['"', ':', ' ']);
    let from_quote = script.get(script.len() - rest.len() - 1..)?;
    Some(
        Node::root(from_quote.as_bytes())
            .strings()
            .next()?
            .text()?
            .into_owned(),
    )
}

/// Judges a shell command by the first program of each pipeline.
fn read_command(command: &str) -> (Action, Vec<String>) {
    let mut action = Action::Run;
    let mut files = Vec::new();
    let mut changed = Vec::new();
    for pipeline in command.split(['&', ';', '\n']) {
        let stage = pipeline.split('|').next().unwrap_or_default();
        let mut words = stage
            .split_whitespace()
            .map(|word| word.trim_matches(['\'', '"']));
        let program = words
            .find(|word| !["bash", "sh", "zsh", "-c", "-lc"].contains(word))
            .unwrap_or_default();
        let redirection = stage.split_once(" > ").or(stage.split_once(" >> "));
        if WRITERS.contains(&program)
            && let Some((_, target)) = redirection
        {
            changed.extend(
                target
                    .split_whitespace()
                    .take(1)
                    .filter(is_path)
                    .map(str::to_owned),
            );
        } else if program == "sed" && stage.contains(" -i") {
            changed.extend(words.next_back().filter(is_path).map(str::to_owned));
        } else if READERS.contains(&program) && !stage.contains("<<") && !stage.contains(" > ") {
            action = Action::Read;
            files.extend(words.filter(is_path).map(str::to_owned));
        } else if SEARCHERS.contains(&program) && action == Action::Run {
            action = Action::Search;
        }
        // What follows is the text of a document.
        if stage.contains("<<") {
            break;
        }
    }
    if changed.is_empty() {
        (action, files)
    } else {
        (Action::Edit, changed)
    }
}

/// Not an option, a redirection, a pattern, a script or a device.
fn is_path(word: &&str) -> bool {
    let is_plain = word
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-~@+[]".contains(c));
    let has_name =
        word.contains(['.', '/']) && word.contains(char::is_alphabetic) && !word.ends_with('/');
    is_plain
        && has_name
        && !word.starts_with('-')
        && !word.starts_with("/dev/")
        && !word.ends_with("/p")
}

/// From the lines that a harness puts before or after a command's output. What the command printed does not count.
fn exit_code(output: &str) -> Option<i32> {
    let code = |line: &str| {
        let line = line.get(..line.len().min(60))?.to_ascii_lowercase();
        let number = EXIT_WORDS
            .iter()
            .find_map(|words| line.strip_prefix(words))?;
        number.trim_matches([':', ' ', '.']).parse().ok()
    };
    let heading = output.lines().take(6).take_while(|line| *line != "Output:");
    heading.chain(output.lines().rev().take(4)).find_map(code)
}

fn line_hashes<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<u32> {
    let is_margin = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-:|→".contains(c);
    let lines = texts
        .into_iter()
        .flat_map(str::lines)
        .map(|line| line.trim_start_matches(is_margin).trim_end());
    let mut hashes: Vec<u32> = lines
        .filter(|line| line.len() >= DISTINCT_LINE_BYTES)
        .map(|line| hash(line) as u32)
        .collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes.shrink_to_fit();
    hashes
}
