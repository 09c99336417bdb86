//! The tables that a copy carries, and when the source's value is the newer.

use crate::scan::Table;
use crate::sql::placeholders;

pub(super) struct TableCopy {
    pub table: Table,
    /// Those after the key.
    others: &'static str,
    /// Columns, and the condition under which they replace those of a stored row.
    updates: &'static [(&'static str, &'static str)],
}

/// What a row refers to comes before it.
pub(super) const TABLES: [TableCopy; 11] = [
    TableCopy {
        table: Table::TOKENS,
        others: "role, label, created_at, revoked_at",
        updates: &[(
            "revoked_at",
            "tokens.revoked_at IS NULL AND excluded.revoked_at > 0",
        )],
    },
    TableCopy {
        table: Table::CONTENTS,
        others: "data",
        updates: &[],
    },
    TableCopy {
        table: Table::HOLDS,
        others: "",
        updates: &[],
    },
    TableCopy {
        table: Table::FILES,
        others: "content",
        updates: &[],
    },
    TableCopy {
        table: Table::PIECES,
        others: "kind, data",
        updates: &[],
    },
    TableCopy {
        table: Table::REVISIONS,
        others: "parent, conversation, edits",
        updates: &[],
    },
    // `kept_from` is not read, so it becomes null, and retention counts afresh.
    TableCopy {
        table: Table::CONVERSATIONS,
        others: "parent, title, harness, project, session, agent, run, side, head, started_at, active_at, erased",
        updates: &[(
            "parent, title, harness, project, session, agent, run, side, head, active_at, erased, kept_from",
            "excluded.erased = 0 AND (conversations.erased > 0 OR conversations.active_at < excluded.active_at)",
        )],
    },
    TableCopy {
        table: Table::CONTROLS,
        others: "controls, controls_version, steering, steering_version",
        updates: &[
            (
                "controls, controls_version",
                "controls.controls_version < excluded.controls_version",
            ),
            (
                "steering, steering_version",
                "controls.steering_version < excluded.steering_version",
            ),
        ],
    },
    TableCopy {
        table: Table::STEPS,
        others: "loose, anchor, conversation, view, at, state, packed_state",
        updates: &[(
            "loose, anchor, conversation, view, at, state, packed_state",
            "steps.at < excluded.at",
        )],
    },
    // A summary that was discarded stays so.
    TableCopy {
        table: Table::SUMMARIES,
        others: "at, reason, method, verdict, findings, usd, tokens_before, tokens_after, text, summary",
        updates: &[(
            "summary",
            "summaries.summary IS NOT NULL AND excluded.summary IS NULL AND summaries.at = excluded.at",
        )],
    },
    TableCopy {
        table: Table::NOTICES,
        others: "conversation, at, kind, text",
        updates: &[],
    },
];

/// Between a store and its backup.
pub(super) const FACTS: TableCopy = TableCopy {
    table: Table::FACTS,
    others: "value, version",
    updates: &[("value, version", "facts.version < excluded.version")],
};

/// A store that is merged into another must not change that one's budget.
pub(super) const MERGED_FACTS: TableCopy = TableCopy {
    updates: &[],
    ..FACTS
};

impl TableCopy {
    pub fn columns(&self) -> Vec<&'static str> {
        ["tenant"]
            .into_iter()
            .chain(self.table.key.iter().copied())
            .chain(self.others.split_terminator(", "))
            .collect()
    }

    /// Takes the values of [`TableCopy::columns`].
    pub fn insert(&self) -> String {
        let columns = self.columns();
        let names = columns.join(", ");
        let placeholders = placeholders(columns.len());
        format!(
            "INSERT INTO {} ({names}) VALUES ({placeholders}) ON CONFLICT {}",
            self.table.name,
            self.on_conflict()
        )
    }

    fn on_conflict(&self) -> String {
        if self.updates.is_empty() {
            return "DO NOTHING".into();
        }
        let table = self.table.name;
        let mut assignments = Vec::new();
        for (columns, condition) in self.updates {
            let assign = |it| {
                format!("{it} = CASE WHEN {condition} THEN excluded.{it} ELSE {table}.{it} END")
            };
            assignments.extend(columns.split(", ").map(assign));
        }
        let conditions: Vec<&str> = self
            .updates
            .iter()
            .map(|(_, condition)| *condition)
            .collect();
        let tenant = if table == Table::TOKENS.name {
            ""
        } else {
            "tenant, "
        };
        let key = self.table.key.join(", ");
        format!(
            "({tenant}{key}) DO UPDATE SET {} WHERE {}",
            assignments.join(", "),
            conditions.join(" OR ")
        )
    }
}
