-- One row for each distinct thing that one speaker said in a conversation, with the call that first had it.
CREATE TABLE passages (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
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
CREATE TABLE passage_words (
    rowid BIGINT PRIMARY KEY REFERENCES passages ON DELETE CASCADE,
    words TSVECTOR NOT NULL
);
CREATE INDEX passages_by_word ON passage_words USING gin (words);

-- English stems with no stop words, since `if`, `not` and `where` mean something in code.
CREATE TEXT SEARCH DICTIONARY longhaul_stems (TEMPLATE = snowball, LANGUAGE = english);
CREATE TEXT SEARCH CONFIGURATION longhaul_words (COPY = simple);
ALTER TEXT SEARCH CONFIGURATION longhaul_words ALTER MAPPING FOR asciiword, word WITH longhaul_stems;
