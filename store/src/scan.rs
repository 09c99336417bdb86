//! Reading all of a tenant's rows in a table, a page at a time and with no lock in between.

use crate::sql::{Row, Value};
use crate::{Result, Tenant};

/// A table, and its key after the tenant.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub name: &'static str,
    pub key: &'static [&'static str],
}

impl Table {
    pub const CALLS: Table = Table {
        name: "calls",
        key: &["id"],
    };
    pub const CONTENTS: Table = Table {
        name: "contents",
        key: &["name"],
    };
    pub const CONTROLS: Table = Table {
        name: "controls",
        key: &["conversation"],
    };
    pub const CONVERSATIONS: Table = Table {
        name: "conversations",
        key: &["id"],
    };
    pub const FACTS: Table = Table {
        name: "facts",
        key: &["key"],
    };
    pub const FILES: Table = Table {
        name: "files",
        key: &["path"],
    };
    pub const HOLDS: Table = Table {
        name: "holds",
        key: &["content", "conversation"],
    };
    pub const NOTICES: Table = Table {
        name: "notices",
        key: &["id"],
    };
    pub const PIECES: Table = Table {
        name: "pieces",
        key: &["conversation", "id"],
    };
    pub const REVISIONS: Table = Table {
        name: "revisions",
        key: &["id"],
    };
    pub const STEPS: Table = Table {
        name: "steps",
        key: &["print"],
    };
    pub const SUMMARIES: Table = Table {
        name: "summaries",
        key: &["conversation", "number"],
    };
    pub const TOKENS: Table = Table {
        name: "tokens",
        key: &["hash"],
    };

    /// Compares the key with the parameters from `$2` on.
    pub fn key_is(&self, operator: &str) -> String {
        let places: Vec<String> = (2..self.key.len() + 2)
            .map(|number| format!("${number}"))
            .collect();
        format!(
            "({}) {operator} ({})",
            self.key.join(", "),
            places.join(", ")
        )
    }
}

/// A row's tenant and key, and then its other columns.
pub(crate) type Keyed = (Vec<Value<'static>>, Row);

/// A row's values, in order, each with the name of its column.
pub(crate) struct Fields<'a> {
    pub names: &'a [&'a str],
    pub values: Vec<Value<'static>>,
}

impl Fields<'_> {
    pub fn get(&self, column: &str) -> Option<&Value<'static>> {
        self.values
            .get(self.names.iter().position(|name| *name == column)?)
    }

    pub fn set(&mut self, column: &str, value: Value<'static>) {
        if let Some(place) = self.names.iter().position(|name| *name == column) {
            self.values[place] = value;
        }
    }
}

impl Tenant {
    pub(crate) fn scan(
        &self,
        table: Table,
        columns: &str,
        mut each: impl FnMut(Vec<Keyed>) -> Result<()>,
    ) -> Result<()> {
        let key = table.key.join(", ");
        let select = |after: &str| {
            format!(
                "SELECT tenant, {key}, {columns} FROM {} WHERE tenant = $1 {after} ORDER BY {key} LIMIT 200",
                table.name
            )
        };
        let mut sql = select("");
        let mut last = vec![Value::Text(self.name().to_owned().into())];
        loop {
            let rows = self.read(|db| db.query(&sql, &last))?;
            let split = |mut row: Row| (row.values().take(table.key.len() + 1).collect(), row);
            let page: Vec<Keyed> = rows.into_iter().map(split).collect();
            let Some((newest, _)) = page.last() else {
                return Ok(());
            };
            sql = select(&format!("AND {}", table.key_is(">")));
            last = newest.clone();
            each(page)?;
        }
    }
}
