-- The time from which retention counts. It is null from each use until the next sweep.
ALTER TABLE conversations ADD COLUMN kept_from DOUBLE PRECISION;
UPDATE conversations SET kept_from = active_at;

-- These go up with each change, so that a copy can tell the newer value. Steering has so far only grown.
ALTER TABLE controls ADD COLUMN controls_version BIGINT NOT NULL DEFAULT 0;
ALTER TABLE controls ADD COLUMN steering_version BIGINT NOT NULL DEFAULT 0;
UPDATE controls SET steering_version = length(steering) WHERE steering IS NOT NULL;
ALTER TABLE facts ADD COLUMN version BIGINT NOT NULL DEFAULT 0;
