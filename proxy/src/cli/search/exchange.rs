//! `longhaul show`: the exchange around a message that a search has found.

use std::process::ExitCode;

use anyhow::Context;
use longhaul_store::{Conversation, ConversationId, DatedPassage, Speaker, Tenant};
use longhaul_strategies::words::abridged;

use super::{heading, message_id, minute, rewound_mark};
use crate::cli::output::{counted, print};
use longhaul_reports::find;

/// How many messages on either side of the wanted one are shown, besides the user's and the assistant's.
const NEIGHBOURS: usize = 2;
const DIALOGUE_BYTES: usize = 4000;
const OTHER_BYTES: usize = 400;

#[derive(clap::Args)]
pub struct Args {
    /// A message's id as `longhaul search` prints it, such as 3fa9c2d1/7c1e05ab
    id: String,
    /// How many more exchanges to show before and after
    #[arg(short = 'C', long, value_name = "N", default_value_t = 0)]
    around: usize,
    /// Leave nothing out of them
    #[arg(long)]
    full: bool,
}

pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<ExitCode> {
    let (name, passage) = split(&args.id)?;
    let exchange = Exchange::around(tenant, find(tenant, name)?, passage)?;
    print(exchange.text(args.around, args.full))?;
    Ok(ExitCode::SUCCESS)
}

/// The conversation's part of a message's id, and the passage's.
pub fn split(id: &str) -> anyhow::Result<(&str, &str)> {
    id.trim().rsplit_once('/').with_context(|| {
        format!("{id:?} is no message's id; a search gives ids like 3fa9c2d1/7c1e05ab")
    })
}

pub struct Exchange {
    conversation: Conversation,
    history: Vec<DatedPassage>,
    wanted: usize,
}

impl Exchange {
    pub fn around(
        tenant: &Tenant,
        conversation: Conversation,
        passage: &str,
    ) -> anyhow::Result<Exchange> {
        let found = tenant.around(conversation.id, passage)?;
        let (history, wanted) =
            found.with_context(|| format!("that conversation has no message {passage:?}"))?;
        Ok(Exchange {
            conversation,
            history,
            wanted,
        })
    }

    /// From the user's message up to their next, with `more` exchanges on either side.
    pub fn text(&self, more: usize, is_full: bool) -> String {
        let Conversation {
            id, title, project, ..
        } = &self.conversation;
        let history = &self.history;
        let wanted = self.wanted;
        let is_users = |at: &usize| history[*at].speaker == Speaker::User;
        let start = (0..=wanted).rev().filter(is_users).nth(more).unwrap_or(0);
        let end = (wanted + 1..history.len())
            .filter(is_users)
            .nth(more)
            .unwrap_or(history.len());
        let is_dialogue =
            |at: usize| matches!(history[at].speaker, Speaker::User | Speaker::Assistant);
        let is_shown =
            |at: &usize| is_full || is_dialogue(*at) || at.abs_diff(wanted) <= NEIGHBOURS;

        let mut blocks = vec![heading(*id, title, project.as_deref())];
        for run in Vec::from_iter(start..end).chunk_by(|a, b| !is_shown(a) && !is_shown(b)) {
            let at = run[0];
            if !is_shown(&at) {
                let count = counted(run.len() as u64, "message");
                blocks.push(format!(
                    "[{count} of tools, thinking or the harness left out]"
                ));
                continue;
            }
            let bytes = if is_full || at == wanted {
                usize::MAX
            } else if is_dialogue(at) {
                DIALOGUE_BYTES
            } else {
                OTHER_BYTES
            };
            blocks.push(block(*id, &history[at], bytes, at == wanted));
        }
        blocks.join("\n\n")
    }
}

/// The text is indented, so that none of its lines can pass for a heading.
fn block(
    conversation: ConversationId,
    message: &DatedPassage,
    bytes: usize,
    is_wanted: bool,
) -> String {
    let lines: String = abridged(&message.text, bytes)
        .lines()
        .map(|line| format!("\n    {line}"))
        .collect();
    let at = message.at.map(minute).unwrap_or_default();
    let id = message_id(conversation, &message.name);
    let wanted = if is_wanted { "  (the match)" } else { "" };
    format!(
        "{at}  {}  {id}{}{wanted}{lines}",
        message.speaker,
        rewound_mark(message.rewound)
    )
}
