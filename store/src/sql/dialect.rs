//! The SQL that differs between the databases: lists of numbers, and full-text search.

#[derive(Clone, Copy)]
pub(crate) enum Dialect {
    Sqlite,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Postgres,
}

impl Dialect {
    /// Follows a column, and tests whether it is in the list of numbers in this parameter.
    pub fn in_list(self, parameter: &str) -> String {
        match self {
            Dialect::Sqlite => format!("IN (SELECT value FROM json_each({parameter}))"),
            Dialect::Postgres => format!("= ANY ({parameter})"),
        }
    }

    /// The list of numbers in this parameter, as a table with the column `value`.
    pub fn list_table(self, parameter: &str) -> String {
        match self {
            Dialect::Sqlite => format!("json_each({parameter})"),
            Dialect::Postgres => format!("list({parameter})"),
        }
    }

    /// What follows `FROM` to give the rows of `table` that meet `scope`, and whose `key` is in the list of numbers in
    /// this parameter. Each is looked up by itself. With [`Self::in_list`], PostgreSQL before 17 reads the whole scope
    /// if its statistics take that for small, as they do for a new conversation or tenant.
    pub fn rows_by_key(self, table: &str, scope: &str, key: &str, parameter: &str) -> String {
        match self {
            Dialect::Sqlite => {
                format!(
                    "{table} WHERE {scope} AND {key} {}",
                    self.in_list(parameter)
                )
            }
            Dialect::Postgres => format!(
                "(SELECT DISTINCT value FROM list({parameter})) AS wanted CROSS JOIN LATERAL
                 (SELECT * FROM {table} WHERE {scope} AND {key} = wanted.value OFFSET 0) AS {table}"
            ),
        }
    }

    /// Gives passage `$1` the words in `$2`. Words are letters and digits in lower case.
    pub fn insert_words(self) -> &'static str {
        match self {
            Dialect::Sqlite => "INSERT INTO passage_words (rowid, words) VALUES ($1, $2)",
            Dialect::Postgres => {
                "INSERT INTO passage_words (rowid, words) VALUES ($1, to_tsvector('longhaul_words', $2))"
            }
        }
    }

    /// Selects the `id` and `score` of each passage that matches `$2`. A higher score is better.
    pub fn select_scores(self) -> &'static str {
        match self {
            Dialect::Sqlite => {
                "SELECT rowid AS id, -bm25(passage_words) AS score FROM passage_words WHERE passage_words MATCH $2"
            }
            Dialect::Postgres => {
                "SELECT rowid AS id, ts_rank(words, query, 1) AS score
                 FROM passage_words, to_tsquery('longhaul_words', $2) AS query WHERE words @@ query"
            }
        }
    }

    /// Selects the ids of at most `$2` passages that match `$1`.
    pub fn select_matches(self) -> &'static str {
        match self {
            Dialect::Sqlite => {
                "SELECT rowid FROM passage_words WHERE passage_words MATCH $1 LIMIT $2"
            }
            Dialect::Postgres => {
                "SELECT rowid FROM passage_words WHERE words @@ to_tsquery('longhaul_words', $1) LIMIT $2"
            }
        }
    }

    /// Joins the words of a search that needs them all.
    pub fn and(self) -> &'static str {
        match self {
            Dialect::Sqlite => " AND ",
            Dialect::Postgres => " & ",
        }
    }

    /// Joins the words of a search that needs one of them.
    pub fn or(self) -> &'static str {
        match self {
            Dialect::Sqlite => " OR ",
            Dialect::Postgres => " | ",
        }
    }
}
