-- One row for each distinct message of a conversation, and its words.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    hash BIGINT NOT NULL,
    piece BIGINT NOT NULL,
    UNIQUE (tenant, conversation, hash)
);
CREATE VIRTUAL TABLE passage_words USING fts5 (
    words, content = '', contentless_delete = 1, detail = none, tokenize = ascii
);
CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
    DELETE FROM passage_words WHERE rowid = old.id;
END;
