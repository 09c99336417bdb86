-- One row for each distinct thing that one speaker said in a conversation, with the call that first had it.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    hash BIGINT NOT NULL,
    piece BIGINT NOT NULL,
    call BIGINT NOT NULL,
    api TEXT NOT NULL,
    speaker TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    UNIQUE (tenant, conversation, hash)
);
CREATE VIRTUAL TABLE passage_words USING fts5 (
    words, content = '', contentless_delete = 1, tokenize = 'porter ascii'
);
CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
    DELETE FROM passage_words WHERE rowid = old.id;
END;
