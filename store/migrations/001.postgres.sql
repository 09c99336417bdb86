CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version VALUES (0);

CREATE FUNCTION list(BIGINT[]) RETURNS TABLE (value BIGINT) LANGUAGE sql IMMUTABLE AS 'SELECT unnest($1)';

-- One row for each distinct message of a conversation, and its words.
CREATE TABLE passages (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    hash BIGINT NOT NULL,
    piece BIGINT NOT NULL,
    UNIQUE (tenant, conversation, hash)
);
CREATE TABLE passage_words (
    rowid BIGINT PRIMARY KEY REFERENCES passages ON DELETE CASCADE,
    words TEXT NOT NULL
);
CREATE INDEX passages_by_word ON passage_words USING gin (string_to_array(words, ' '));

-- These are compressed already.
ALTER TABLE contents ALTER data SET STORAGE EXTERNAL;
ALTER TABLE pieces ALTER data SET STORAGE EXTERNAL;
