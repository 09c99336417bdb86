CREATE TABLE tenants (
    name TEXT PRIMARY KEY,
    secret BLOB NOT NULL,
    generation BIGINT NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE tokens (
    hash BLOB PRIMARY KEY,
    tenant TEXT NOT NULL,
    role TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    revoked_at DOUBLE PRECISION
) WITHOUT ROWID;

-- Conversations and their edits.

CREATE TABLE conversations (
    tenant TEXT NOT NULL,
    id BIGINT NOT NULL,
    parent BIGINT,
    title TEXT NOT NULL,
    harness TEXT NOT NULL,
    project TEXT,
    session TEXT,
    agent TEXT,
    run TEXT,
    side BIGINT NOT NULL,
    head BIGINT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    active_at DOUBLE PRECISION NOT NULL,
    -- 0 while kept, 1 while its content is being removed, 2 once only the ledger is left.
    erased BIGINT NOT NULL DEFAULT 0,
    searchable BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX conversations_by_time ON conversations (tenant, erased, active_at);
CREATE INDEX conversations_by_session ON conversations (tenant, session) WHERE session IS NOT NULL;
CREATE INDEX conversations_by_parent ON conversations (tenant, parent) WHERE parent IS NOT NULL;

CREATE TABLE controls (
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    controls TEXT NOT NULL,
    PRIMARY KEY (tenant, conversation)
) WITHOUT ROWID;

CREATE TABLE steps (
    tenant TEXT NOT NULL,
    print BIGINT NOT NULL,
    loose BIGINT NOT NULL,
    anchor BIGINT,
    conversation BIGINT NOT NULL,
    view BIGINT,
    at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (tenant, print)
);
CREATE INDEX steps_by_loose ON steps (tenant, loose);
CREATE INDEX steps_by_anchor ON steps (tenant, anchor) WHERE anchor IS NOT NULL;
CREATE INDEX steps_by_conversation ON steps (tenant, conversation);

CREATE TABLE revisions (
    tenant TEXT NOT NULL,
    id BIGINT NOT NULL,
    parent BIGINT,
    conversation BIGINT NOT NULL,
    edits TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX revisions_by_conversation ON revisions (tenant, conversation);

CREATE TABLE summaries (
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    reason TEXT NOT NULL,
    method TEXT NOT NULL,
    verdict TEXT NOT NULL,
    findings TEXT NOT NULL,
    usd DOUBLE PRECISION,
    tokens_before BIGINT NOT NULL,
    tokens_after BIGINT NOT NULL,
    text TEXT NOT NULL,
    summary TEXT,
    PRIMARY KEY (tenant, conversation, number)
);

-- Content. Each long text is stored once, and lives while a conversation holds it.

CREATE TABLE contents (
    tenant TEXT NOT NULL,
    name BLOB NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE holds (
    tenant TEXT NOT NULL,
    content BLOB NOT NULL,
    conversation BIGINT NOT NULL,
    PRIMARY KEY (tenant, content, conversation)
) WITHOUT ROWID;
CREATE INDEX holds_by_conversation ON holds (tenant, conversation);

CREATE TABLE files (
    tenant TEXT NOT NULL,
    path TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (tenant, path)
) WITHOUT ROWID;
CREATE INDEX files_by_content ON files (tenant, content);

-- Files that were removed or purged, so that other machines can do the same to their copies.
CREATE TABLE file_changes (
    tenant TEXT NOT NULL,
    generation BIGINT NOT NULL,
    path TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, generation, path)
) WITHOUT ROWID;

-- Requests, as trees of pieces that a conversation's calls share.
CREATE TABLE pieces (
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    id BIGINT NOT NULL,
    -- 0 for a list of pieces, 1 for a part of the frame, 2 for a message.
    kind BIGINT NOT NULL,
    searchable BIGINT NOT NULL DEFAULT 0,
    data BLOB NOT NULL,
    PRIMARY KEY (tenant, conversation, id)
);

-- The ledger.

CREATE TABLE calls (
    tenant TEXT NOT NULL,
    id BIGINT NOT NULL,
    conversation BIGINT,
    at DOUBLE PRECISION NOT NULL,
    purpose TEXT NOT NULL,
    api TEXT NOT NULL,
    upstream TEXT NOT NULL,
    model TEXT NOT NULL,
    service_tier TEXT,
    harness TEXT NOT NULL,
    machine TEXT NOT NULL,
    run TEXT,
    subscription BIGINT NOT NULL,
    quota TEXT,
    status BIGINT,
    stop TEXT,
    input BIGINT,
    cache_read BIGINT,
    cache_write BIGINT,
    cache_write_long BIGINT,
    output BIGINT,
    estimated BIGINT NOT NULL,
    usd DOUBLE PRECISION,
    direct TEXT NOT NULL,
    direct_usd DOUBLE PRECISION,
    keep_warm_saved_usd DOUBLE PRECISION NOT NULL,
    keep_warm_forgone_usd DOUBLE PRECISION NOT NULL,
    history_tokens BIGINT NOT NULL,
    window_tokens BIGINT,
    first_byte_ms DOUBLE PRECISION,
    duration_ms DOUBLE PRECISION NOT NULL,
    added_ms DOUBLE PRECISION NOT NULL,
    view BIGINT,
    extras TEXT,
    spilled BIGINT NOT NULL,
    cut TEXT,
    decision TEXT,
    break_cause TEXT,
    break_by TEXT,
    break_place TEXT,
    break_diff TEXT,
    break_advice TEXT,
    break_tokens BIGINT,
    break_usd DOUBLE PRECISION,
    -- The conversation's project at the time, or ''.
    project TEXT NOT NULL,
    -- The root piece of the request.
    request BIGINT,
    -- Orders calls with equal times: the writer's clock in microseconds.
    serial BIGINT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX calls_by_time ON calls (tenant, at, serial);
CREATE INDEX calls_by_conversation ON calls (tenant, conversation, at, serial);
CREATE INDEX calls_with_breaks ON calls (tenant, at, serial) WHERE break_cause IS NOT NULL;
CREATE INDEX calls_with_quota ON calls (tenant, at, serial) WHERE quota IS NOT NULL;
CREATE INDEX calls_unpriced ON calls (tenant, model, id) WHERE usd IS NULL AND input IS NOT NULL;
CREATE INDEX calls_keeping_warm ON calls (tenant, at) WHERE purpose = 'keep_warm';
CREATE INDEX calls_by_run ON calls (tenant, run, at, serial) WHERE run IS NOT NULL;

-- Sums over quarter hours (`slot` is unix time / 900), of which every time zone's days are made.
CREATE TABLE slot_sums (
    tenant TEXT NOT NULL,
    slot BIGINT NOT NULL,
    model TEXT NOT NULL,
    harness TEXT NOT NULL,
    project TEXT NOT NULL,
    machine TEXT NOT NULL,
    purpose TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    estimated_calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cache_reported BIGINT NOT NULL,
    spilled BIGINT NOT NULL,
    cuts BIGINT NOT NULL,
    breaks BIGINT NOT NULL,
    break_usd DOUBLE PRECISION NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    direct_usd DOUBLE PRECISION NOT NULL,
    keep_warm_saved_usd DOUBLE PRECISION NOT NULL,
    keep_warm_forgone_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, slot, model, harness, project, machine, purpose, subscription)
) WITHOUT ROWID;

-- The same in a few rows a slot, however many projects and machines there are. Budgets read them on every call.
CREATE TABLE tenant_sums (
    tenant TEXT NOT NULL,
    slot BIGINT NOT NULL,
    lane BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    estimated_calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cache_reported BIGINT NOT NULL,
    spilled BIGINT NOT NULL,
    cuts BIGINT NOT NULL,
    breaks BIGINT NOT NULL,
    break_usd DOUBLE PRECISION NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    direct_usd DOUBLE PRECISION NOT NULL,
    keep_warm_saved_usd DOUBLE PRECISION NOT NULL,
    keep_warm_forgone_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, slot, lane, purpose, subscription)
) WITHOUT ROWID;

CREATE TABLE conversation_sums (
    tenant TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    purpose TEXT NOT NULL,
    subscription BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    unpriced_calls BIGINT NOT NULL,
    estimated_calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cache_reported BIGINT NOT NULL,
    spilled BIGINT NOT NULL,
    cuts BIGINT NOT NULL,
    breaks BIGINT NOT NULL,
    break_usd DOUBLE PRECISION NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    direct_usd DOUBLE PRECISION NOT NULL,
    keep_warm_saved_usd DOUBLE PRECISION NOT NULL,
    keep_warm_forgone_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, conversation, purpose, subscription)
) WITHOUT ROWID;

CREATE TABLE notices (
    tenant TEXT NOT NULL,
    -- A hash of the rest.
    id BIGINT NOT NULL,
    conversation BIGINT,
    at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX notices_by_time ON notices (tenant, at);
CREATE INDEX notices_by_conversation ON notices (tenant, conversation);

CREATE TABLE facts (
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (tenant, key)
) WITHOUT ROWID;

CREATE TABLE claims (
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    until DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, key)
) WITHOUT ROWID;
