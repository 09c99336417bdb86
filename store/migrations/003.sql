-- The time from which retention counts. It is null from each use until the next sweep.
ALTER TABLE conversations ADD COLUMN kept_from DOUBLE PRECISION;
UPDATE conversations SET kept_from = active_at;

-- These go up with each change, so that a copy can tell the newer value. Steering has so far only grown.
ALTER TABLE controls ADD COLUMN controls_version BIGINT NOT NULL DEFAULT 0;
ALTER TABLE controls ADD COLUMN steering_version BIGINT NOT NULL DEFAULT 0;
UPDATE controls SET steering_version = length(steering) WHERE steering IS NOT NULL;
ALTER TABLE facts ADD COLUMN version BIGINT NOT NULL DEFAULT 0;

-- In the ledger and its sums, every `usd` column is from here on a whole number of billionths of a dollar.
DROP INDEX calls_unpriced;

ALTER TABLE calls RENAME COLUMN usd TO old_usd;
ALTER TABLE calls RENAME COLUMN direct_usd TO old_direct_usd;
ALTER TABLE calls RENAME COLUMN break_usd TO old_break_usd;
ALTER TABLE calls RENAME COLUMN keep_warm_saved_usd TO old_keep_warm_saved_usd;
ALTER TABLE calls RENAME COLUMN keep_warm_forgone_usd TO old_keep_warm_forgone_usd;
ALTER TABLE calls ADD COLUMN usd BIGINT;
ALTER TABLE calls ADD COLUMN direct_usd BIGINT;
ALTER TABLE calls ADD COLUMN break_usd BIGINT;
ALTER TABLE calls ADD COLUMN keep_warm_saved_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN keep_warm_forgone_usd BIGINT NOT NULL DEFAULT 0;
UPDATE calls SET
    usd = ROUND(CASE WHEN ABS(old_usd) > 1e5 THEN 1e5 ELSE old_usd END * 1e9),
    direct_usd = ROUND(CASE WHEN ABS(old_direct_usd) > 1e5 THEN 1e5 ELSE old_direct_usd END * 1e9),
    break_usd = ROUND(CASE WHEN ABS(old_break_usd) > 1e5 THEN 1e5 ELSE old_break_usd END * 1e9),
    keep_warm_saved_usd = ROUND(CASE WHEN ABS(old_keep_warm_saved_usd) > 1e5 THEN 1e5 ELSE old_keep_warm_saved_usd END * 1e9),
    keep_warm_forgone_usd = ROUND(CASE WHEN ABS(old_keep_warm_forgone_usd) > 1e5 THEN 1e5 ELSE old_keep_warm_forgone_usd END * 1e9);
ALTER TABLE calls DROP COLUMN old_usd;
ALTER TABLE calls DROP COLUMN old_direct_usd;
ALTER TABLE calls DROP COLUMN old_break_usd;
ALTER TABLE calls DROP COLUMN old_keep_warm_saved_usd;
ALTER TABLE calls DROP COLUMN old_keep_warm_forgone_usd;
CREATE INDEX calls_unpriced ON calls (tenant, model, id) WHERE usd IS NULL AND input IS NOT NULL;
ALTER TABLE calls ADD COLUMN doubt_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN output_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN carried_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN pause_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN other_break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN compaction_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN fee_usd BIGINT NOT NULL DEFAULT 0;

ALTER TABLE slot_sums RENAME COLUMN usd TO old_usd;
ALTER TABLE slot_sums RENAME COLUMN direct_usd TO old_direct_usd;
ALTER TABLE slot_sums RENAME COLUMN break_usd TO old_break_usd;
ALTER TABLE slot_sums RENAME COLUMN keep_warm_saved_usd TO old_keep_warm_saved_usd;
ALTER TABLE slot_sums RENAME COLUMN keep_warm_forgone_usd TO old_keep_warm_forgone_usd;
ALTER TABLE slot_sums ADD COLUMN usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN direct_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN keep_warm_saved_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN keep_warm_forgone_usd BIGINT NOT NULL DEFAULT 0;
UPDATE slot_sums SET
    usd = ROUND(CASE WHEN ABS(old_usd) > 1e8 THEN 1e8 ELSE old_usd END * 1e9),
    direct_usd = ROUND(CASE WHEN ABS(old_direct_usd) > 1e8 THEN 1e8 ELSE old_direct_usd END * 1e9),
    break_usd = ROUND(CASE WHEN ABS(old_break_usd) > 1e8 THEN 1e8 ELSE old_break_usd END * 1e9),
    keep_warm_saved_usd = ROUND(CASE WHEN ABS(old_keep_warm_saved_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_saved_usd END * 1e9),
    keep_warm_forgone_usd = ROUND(CASE WHEN ABS(old_keep_warm_forgone_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_forgone_usd END * 1e9);
ALTER TABLE slot_sums DROP COLUMN old_usd;
ALTER TABLE slot_sums DROP COLUMN old_direct_usd;
ALTER TABLE slot_sums DROP COLUMN old_break_usd;
ALTER TABLE slot_sums DROP COLUMN old_keep_warm_saved_usd;
ALTER TABLE slot_sums DROP COLUMN old_keep_warm_forgone_usd;
ALTER TABLE slot_sums ADD COLUMN doubt_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN output_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN carried_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN pause_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN other_break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN compaction_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN fee_usd BIGINT NOT NULL DEFAULT 0;

ALTER TABLE tenant_sums RENAME COLUMN usd TO old_usd;
ALTER TABLE tenant_sums RENAME COLUMN direct_usd TO old_direct_usd;
ALTER TABLE tenant_sums RENAME COLUMN break_usd TO old_break_usd;
ALTER TABLE tenant_sums RENAME COLUMN keep_warm_saved_usd TO old_keep_warm_saved_usd;
ALTER TABLE tenant_sums RENAME COLUMN keep_warm_forgone_usd TO old_keep_warm_forgone_usd;
ALTER TABLE tenant_sums ADD COLUMN usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN direct_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN keep_warm_saved_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN keep_warm_forgone_usd BIGINT NOT NULL DEFAULT 0;
UPDATE tenant_sums SET
    usd = ROUND(CASE WHEN ABS(old_usd) > 1e8 THEN 1e8 ELSE old_usd END * 1e9),
    direct_usd = ROUND(CASE WHEN ABS(old_direct_usd) > 1e8 THEN 1e8 ELSE old_direct_usd END * 1e9),
    break_usd = ROUND(CASE WHEN ABS(old_break_usd) > 1e8 THEN 1e8 ELSE old_break_usd END * 1e9),
    keep_warm_saved_usd = ROUND(CASE WHEN ABS(old_keep_warm_saved_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_saved_usd END * 1e9),
    keep_warm_forgone_usd = ROUND(CASE WHEN ABS(old_keep_warm_forgone_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_forgone_usd END * 1e9);
ALTER TABLE tenant_sums DROP COLUMN old_usd;
ALTER TABLE tenant_sums DROP COLUMN old_direct_usd;
ALTER TABLE tenant_sums DROP COLUMN old_break_usd;
ALTER TABLE tenant_sums DROP COLUMN old_keep_warm_saved_usd;
ALTER TABLE tenant_sums DROP COLUMN old_keep_warm_forgone_usd;
ALTER TABLE tenant_sums ADD COLUMN doubt_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN output_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN carried_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN pause_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN other_break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN compaction_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN fee_usd BIGINT NOT NULL DEFAULT 0;

ALTER TABLE conversation_sums RENAME COLUMN usd TO old_usd;
ALTER TABLE conversation_sums RENAME COLUMN direct_usd TO old_direct_usd;
ALTER TABLE conversation_sums RENAME COLUMN break_usd TO old_break_usd;
ALTER TABLE conversation_sums RENAME COLUMN keep_warm_saved_usd TO old_keep_warm_saved_usd;
ALTER TABLE conversation_sums RENAME COLUMN keep_warm_forgone_usd TO old_keep_warm_forgone_usd;
ALTER TABLE conversation_sums ADD COLUMN usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN direct_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN keep_warm_saved_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN keep_warm_forgone_usd BIGINT NOT NULL DEFAULT 0;
UPDATE conversation_sums SET
    usd = ROUND(CASE WHEN ABS(old_usd) > 1e8 THEN 1e8 ELSE old_usd END * 1e9),
    direct_usd = ROUND(CASE WHEN ABS(old_direct_usd) > 1e8 THEN 1e8 ELSE old_direct_usd END * 1e9),
    break_usd = ROUND(CASE WHEN ABS(old_break_usd) > 1e8 THEN 1e8 ELSE old_break_usd END * 1e9),
    keep_warm_saved_usd = ROUND(CASE WHEN ABS(old_keep_warm_saved_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_saved_usd END * 1e9),
    keep_warm_forgone_usd = ROUND(CASE WHEN ABS(old_keep_warm_forgone_usd) > 1e8 THEN 1e8 ELSE old_keep_warm_forgone_usd END * 1e9);
ALTER TABLE conversation_sums DROP COLUMN old_usd;
ALTER TABLE conversation_sums DROP COLUMN old_direct_usd;
ALTER TABLE conversation_sums DROP COLUMN old_break_usd;
ALTER TABLE conversation_sums DROP COLUMN old_keep_warm_saved_usd;
ALTER TABLE conversation_sums DROP COLUMN old_keep_warm_forgone_usd;
ALTER TABLE conversation_sums ADD COLUMN doubt_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN output_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN carried_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN pause_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN other_break_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN compaction_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN fee_usd BIGINT NOT NULL DEFAULT 0;

-- What a call's price rests on, as JSON. Earlier rows do not say whether the upstream named their price, so it stands.
ALTER TABLE calls ADD COLUMN basis TEXT;
UPDATE calls SET basis = '{"charge":' || usd || 'e-9}' WHERE usd IS NOT NULL;
ALTER TABLE calls ADD COLUMN carried_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN follows_compaction BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN has_unpriced_fee BIGINT NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN login TEXT;
ALTER TABLE calls ADD COLUMN answered_at DOUBLE PRECISION;

-- A call's key in its harness's log. It equals the id of a call that was imported.
ALTER TABLE calls ADD COLUMN logged_as BIGINT;
CREATE INDEX calls_by_log ON calls (tenant, logged_as, at);

-- For a step of the agent: its print, and that of the step that it follows. Earlier calls have neither.
ALTER TABLE calls ADD COLUMN step BIGINT;
ALTER TABLE calls ADD COLUMN parent_step BIGINT;

-- The search index splits words anew, and is built again from the archive.
UPDATE pieces SET searchable = 0 WHERE searchable = 1;
UPDATE conversations SET searchable = 0;
-- The content hash of a passage's first item, and the first call whose request held it.
ALTER TABLE passages ADD COLUMN item BIGINT NOT NULL DEFAULT 0;
ALTER TABLE passages ADD COLUMN sent_by BIGINT;

-- A break's second cause moves into its call's row, beside the provider's words for a call that failed.
ALTER TABLE calls ADD COLUMN break_also TEXT;
UPDATE calls SET break_also = (SELECT cause FROM second_causes s WHERE s.tenant = calls.tenant AND s.call = calls.id)
WHERE break_cause = 'expired';
DROP TABLE second_causes;
ALTER TABLE calls ADD COLUMN error TEXT;

-- How much of each sum came from harnesses' logs.
ALTER TABLE slot_sums ADD COLUMN imported_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE slot_sums ADD COLUMN imported_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN imported_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenant_sums ADD COLUMN imported_usd BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN imported_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE conversation_sums ADD COLUMN imported_usd BIGINT NOT NULL DEFAULT 0;
