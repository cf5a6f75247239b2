-- The events that a reader has yet to handle. A reader is the reactor, or one returner. Its cursor is its lowest id, with
-- that row's step, and it moves by raising the step or deleting the row.
CREATE TABLE events (
    tenant TEXT    NOT NULL,
    reader TEXT    NOT NULL,
    id     BIGINT  NOT NULL,
    kind   INTEGER NOT NULL, -- a store.Kind; a job or a return is read from its own row
    minion TEXT    NOT NULL,
    serial BIGINT  NOT NULL,
    tag    TEXT    NOT NULL,
    data   BYTEA   NOT NULL,
    steps  BYTEA   NOT NULL, -- what the reader has decided to do, if that takes several transactions
    step   INTEGER NOT NULL, -- how many of them are done
    PRIMARY KEY (tenant, reader, id)
);

-- The node that runs a tenant's reactors, schedule and returners, for as long as it has a heartbeat.
CREATE TABLE leases (
    tenant TEXT PRIMARY KEY,
    node   TEXT NOT NULL
);

-- What each reactor file, schedule and returner last did: see store.Automation.
CREATE TABLE automations (
    tenant   TEXT   NOT NULL,
    name     TEXT   NOT NULL,
    timing   TEXT   NOT NULL DEFAULT '',
    due      BIGINT NOT NULL DEFAULT 0,
    runs     BIGINT NOT NULL DEFAULT 0,
    ran      BIGINT NOT NULL DEFAULT 0,
    serial   BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    failed   BIGINT NOT NULL DEFAULT 0,
    failure  BYTEA,
    running  TEXT   NOT NULL DEFAULT '',
    PRIMARY KEY (tenant, name)
);
