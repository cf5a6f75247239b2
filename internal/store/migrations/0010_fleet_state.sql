-- Each minion's last highstate. It outlives its job.
CREATE TABLE highstates (
    tenant   TEXT    NOT NULL,
    minion   TEXT    NOT NULL,
    verdict  TEXT    NOT NULL, -- clean, changed, failed or would_change
    at       BIGINT  NOT NULL,
    serial   BIGINT  NOT NULL, -- of its job; 0 if that was not stored
    dry_run  INTEGER NOT NULL,
    states   INTEGER NOT NULL,
    changed  INTEGER NOT NULL,
    failed   INTEGER NOT NULL,
    failures BYTEA   NOT NULL, -- empty unless it failed
    PRIMARY KEY (tenant, minion)
);
CREATE INDEX highstates_by_verdict ON highstates (tenant, verdict, minion);

-- When each minion last proved that it runs.
CREATE TABLE last_seen (
    tenant TEXT   NOT NULL,
    minion TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    PRIMARY KEY (tenant, minion)
);
