//! Inserts of many rows, which a database across a network gets as one statement.

use super::{Value, places};

pub(crate) struct Insert<'a> {
    /// The table, and its columns in brackets.
    pub into: &'a str,
    /// What follows the values. It has no parameters, and may update a row only once.
    pub ending: &'a str,
    pub rows: Vec<Vec<Value<'static>>>,
}

impl<'a> Insert<'a> {
    pub fn new(into: &'a str, ending: &'a str) -> Insert<'a> {
        Insert { into, ending, rows: Vec::new() }
    }

    /// Rows that are there already stay as they are.
    pub fn missing(into: &'a str) -> Insert<'a> {
        Insert::new(into, "ON CONFLICT DO NOTHING")
    }

    /// Rows are written, and so locked, in the order of their adding.
    pub fn add(&mut self, values: &[Value]) {
        self.rows.push(values.iter().map(Value::to_static).collect());
    }

    pub fn width(&self) -> usize {
        self.into.split(',').count()
    }

    pub fn for_one_row(&self) -> String {
        format!("INSERT INTO {} VALUES ({}) {}", self.into, places(self.width()), self.ending)
    }
}
