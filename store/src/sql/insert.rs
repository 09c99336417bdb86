//! Inserts of many rows, which a database across a network gets as one statement.

use super::value::Value;

pub(crate) struct Insert {
    /// The table, and its columns in brackets.
    pub into: String,
    /// What follows the values. It has no parameters, and may update a row only once.
    pub ending: String,
    pub rows: Vec<Vec<Value<'static>>>,
}

impl Insert {
    pub fn new(into: &str, ending: &str) -> Insert {
        Insert {
            into: into.to_owned(),
            ending: ending.to_owned(),
            rows: Vec::new(),
        }
    }

    /// Rows that are there already stay as they are.
    pub fn missing(into: &str) -> Insert {
        Insert::new(into, "ON CONFLICT DO NOTHING")
    }

    /// Rows are written, and so locked, in the order in which they are added.
    pub fn add(&mut self, values: &[Value]) {
        self.rows
            .push(values.iter().map(Value::to_static).collect());
    }

    pub fn width(&self) -> usize {
        self.into.split(',').count()
    }

    pub fn for_one_row(&self) -> String {
        format!(
            "INSERT INTO {} VALUES ({}) {}",
            self.into,
            placeholders(self.width()),
            self.ending
        )
    }
}

/// `$1, $2` and so on.
pub(crate) fn placeholders(count: usize) -> String {
    (1..=count)
        .map(|number| format!("${number}"))
        .collect::<Vec<_>>()
        .join(", ")
}
