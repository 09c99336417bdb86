//! Finding words in stored conversations, with each database's own full-text search.

mod around;
mod earlier;
mod index;
mod passage;
mod term_matches;
mod words;

use std::collections::HashSet;

use longhaul_providers::{Api, Seconds};
use serde::Serialize;

pub use around::DatedPassage;
pub use earlier::DialoguePassage;
use passage::Passage;
pub use passage::Speaker;
pub use term_matches::TermMatches;

use crate::reports::Period;
use crate::sql::{Db, Row};
use crate::{ConversationId, Result, Tenant};

const MATCHES_SHOWN: usize = 3;

#[derive(Clone, Debug)]
pub struct Query {
    /// Any text. Its words match by their English stems, in any order and case, with or without accents.
    pub text: String,
    /// A passage needs only one of the words.
    pub any_word: bool,
    /// Empty for all.
    pub speakers: Vec<Speaker>,
    pub period: Period,
    /// `None` for all of the tenant's.
    pub conversations: Option<Vec<ConversationId>>,
    /// Orders conversations by their newest match, and not by their best.
    pub newest_first: bool,
    /// The most conversations to give.
    pub limit: usize,
}

impl Query {
    pub fn new(text: &str, limit: usize) -> Query {
        let text = text.to_owned();
        let speakers = Vec::new();
        Query {
            text,
            any_word: false,
            speakers,
            period: Period::ALL,
            conversations: None,
            newest_first: false,
            limit,
        }
    }
}

/// A conversation in which some messages hold the words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub conversation: ConversationId,
    pub title: String,
    pub active_at: Seconds,
    pub messages: u64,
    /// A line from each of a few of them, best first.
    pub excerpts: Vec<String>,
    pub project: Option<String>,
    /// The same lines, with what is known of each.
    pub matches: Vec<Match>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Match {
    /// Names the passage within its conversation, for [`Tenant::around`].
    pub passage: String,
    pub speaker: Speaker,
    /// When it was said.
    pub at: Seconds,
    pub excerpt: String,
    /// It is only on a branch that the conversation has left.
    pub rewound: bool,
}

/// A matching passage whose text has not been read yet.
struct Candidate {
    finding: Finding,
    hash: u64,
    piece: u64,
    api: Api,
    speaker: Speaker,
    at: Seconds,
}

impl Tenant {
    /// What the user and the assistant said ranks above all else, and then the database's own score decides.
    pub fn find_words(&self, query: &Query) -> Result<Vec<Finding>> {
        self.update_index()?;
        let wanted = words::wanted(&query.text);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        self.read(|db| {
            let mut findings: Vec<Finding> = Vec::new();
            let mut rewound_in = Vec::new();
            for Candidate {
                finding,
                hash,
                piece,
                api,
                speaker,
                at,
            } in self.candidates(db, query, &wanted)?
            {
                let id = finding.conversation;
                let place = findings
                    .iter()
                    .position(|known| known.conversation == id)
                    .unwrap_or(findings.len());
                if place >= query.limit {
                    continue;
                }
                let passages = self.passages_of(db, id, piece, api)?;
                let Some(passage) = passages.iter().find(|passage| passage.hash == hash) else {
                    continue;
                };
                if place == findings.len() {
                    findings.push(finding);
                    rewound_in.push(self.rewound_passages(db, id)?);
                }
                let rewound = rewound_in[place].contains(&hash);
                let excerpt = words::excerpt(&passage.text, &wanted);
                findings[place].excerpts.push(excerpt.clone());
                findings[place].matches.push(Match {
                    passage: around::name(hash),
                    speaker,
                    at,
                    excerpt,
                    rewound,
                });
            }
            Ok(findings)
        })
    }

    /// The same conversations in the same order, without a limit. It reads none of their text.
    pub fn conversations_saying(&self, query: &Query) -> Result<Vec<ConversationId>> {
        self.update_index()?;
        let wanted = words::wanted(&query.text);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let candidates = self.read(|db| self.candidates(db, query, &wanted))?;
        let mut seen = HashSet::new();
        Ok(candidates
            .iter()
            .map(|candidate| candidate.finding.conversation)
            .filter(|id| seen.insert(*id))
            .collect())
    }

    /// The first few of each conversation, in order. A title call only repeats the conversation that it served.
    fn candidates(&self, db: &mut Db, query: &Query, wanted: &[String]) -> Result<Vec<Candidate>> {
        let dialect = self.dialect();
        let order = if query.newest_first {
            "at DESC, tier, score DESC"
        } else {
            "tier, score DESC, at DESC"
        };
        let select = format!(
            "WITH scored AS MATERIALIZED ({}),
             found AS (
                 SELECT p.*, c.title, c.active_at, c.project, scored.score,
                        CASE WHEN p.speaker IN ('user', 'assistant') THEN 0 ELSE 1 END AS tier
                 FROM scored CROSS JOIN passages p CROSS JOIN conversations c
                 WHERE p.id = scored.id AND p.tenant = $1 AND c.tenant = $1 AND c.id = p.conversation AND c.erased = 0
                 AND p.at >= $3 AND p.at < $4 AND ($5 = '' OR $5 LIKE '%' || p.speaker || '%')
                 AND (CAST($6 AS BIGINT) = 0 OR c.id {})
                 AND (c.side = 0 OR c.parent IS NULL AND NOT EXISTS
                     (SELECT 1 FROM conversations WHERE tenant = $1 AND session = c.session AND side = 0))),
             placed AS (
                 SELECT *, COUNT(*) OVER (PARTITION BY conversation) AS messages,
                        ROW_NUMBER() OVER (PARTITION BY conversation ORDER BY {order}, id DESC) AS place
                 FROM found)
             SELECT conversation, title, active_at, messages, project, hash, piece, api, speaker, at
             FROM placed WHERE place <= {MATCHES_SHOWN} ORDER BY {order}, id DESC",
            dialect.select_scores(),
            dialect.in_list("$7")
        );
        let terms = wanted.join(if query.any_word {
            dialect.or()
        } else {
            dialect.and()
        });
        let speakers = query
            .speakers
            .iter()
            .map(|speaker| speaker.name())
            .collect::<Vec<_>>()
            .join(" ");
        let Period { from, to } = query.period;
        let is_limited = query.conversations.is_some();
        let ids: Vec<u64> = query
            .conversations
            .iter()
            .flatten()
            .map(|id| id.0)
            .collect();
        db.rows(
            &select,
            params![self.name(), terms, from, to, speakers, is_limited, ids],
            Candidate::read,
        )
    }

    /// Each kept conversation whose folder is known, with that folder.
    pub fn projects(&self) -> Result<Vec<(ConversationId, String)>> {
        let select = "SELECT id, project FROM conversations WHERE tenant = $1 AND erased = 0 AND project IS NOT NULL";
        self.read(|db| {
            db.rows(select, params![self.name()], |row| {
                Ok((row.take()?, row.take()?))
            })
        })
    }
}

impl Candidate {
    fn read(row: &mut Row) -> Result<Candidate> {
        let conversation = row.take()?;
        let title = row.take()?;
        let active_at = row.take()?;
        let messages = row.take()?;
        let project = row.take()?;
        let finding = Finding {
            conversation,
            title,
            active_at,
            messages,
            project,
            excerpts: Vec::new(),
            matches: Vec::new(),
        };
        let hash = row.take()?;
        let piece = row.take()?;
        let api = row.take()?;
        let speaker = row.take()?;
        let at = row.take()?;
        Ok(Candidate {
            finding,
            hash,
            piece,
            api,
            speaker,
            at,
        })
    }
}
