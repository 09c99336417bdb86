-- The search index gets stems, ranks, speakers and dates. It is built again from the archive.
DROP TABLE passage_words;
DROP TABLE passages;
UPDATE pieces SET searchable = 0 WHERE searchable = 1;
UPDATE conversations SET searchable = 0;

-- From here on, a piece of kind 3 is the reply to the call that has its id.

-- What the harness changed during a pause that outlasted the cache.
CREATE TABLE second_causes (
    tenant TEXT NOT NULL,
    call BIGINT NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (tenant, call)
) WITHOUT ROWID;

-- The user's notes, retired lines and guidance, as JSON.
ALTER TABLE controls ADD COLUMN steering TEXT;

-- A step that has this has an empty `state`.
ALTER TABLE steps ADD COLUMN packed_state BLOB;
