-- This is SQL that SQLite and PostgreSQL both take. Times are microseconds since 1970, and BYTEA values are msgpack
-- unless said otherwise. A table whose rows belong to tenants has the column tenant, by which backups find them.

-- Every transaction starts by advancing the clock. That numbers transactions in commit order, on any number of nodes.
CREATE TABLE clock (
    seq    BIGINT NOT NULL,
    pruned BIGINT NOT NULL -- changes up to this one are gone
);
INSERT INTO clock VALUES (0, 0);

-- What each transaction changed, for the nodes' caches.
CREATE TABLE changes (
    seq  BIGINT PRIMARY KEY,
    at   BIGINT NOT NULL,
    body BYTEA  NOT NULL
);

CREATE TABLE tenants (
    name         TEXT   PRIMARY KEY,
    created      BIGINT NOT NULL,
    last_serial  BIGINT NOT NULL DEFAULT 0,
    stored_bytes BIGINT NOT NULL DEFAULT 0 -- of jobs, returns, grains and the mine
);

CREATE TABLE secrets (
    tenant  TEXT   NOT NULL,
    name    TEXT   NOT NULL,
    secret  BYTEA  NOT NULL, -- PEM, or random bytes; sealed, if key_id is not empty
    key_id  TEXT   NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL, -- 0 for never
    PRIMARY KEY (tenant, name)
);

-- The key that secrets are sealed under. The nodes hold it; this only names it.
CREATE TABLE sealing (
    key_id TEXT   NOT NULL, -- empty for none
    since  BIGINT NOT NULL
);
INSERT INTO sealing VALUES ('', 0);

CREATE TABLE minions (
    tenant     TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    state      TEXT    NOT NULL, -- pending, accepted or rejected
    public_key TEXT    NOT NULL,
    salt       BYTEA   NOT NULL, -- random bytes, drawn at each change of state
    version    INTEGER NOT NULL, -- the highest envelope version that the key has proven; 0 for none yet
    suite      INTEGER NOT NULL,
    changed    BIGINT  NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX minions_unaccepted ON minions (tenant, id) WHERE state <> 'accepted';

-- The last key that was offered for an id that has another.
CREATE TABLE denied_keys (
    tenant     TEXT   NOT NULL,
    minion     TEXT   NOT NULL,
    public_key TEXT   NOT NULL,
    changed    BIGINT NOT NULL,
    PRIMARY KEY (tenant, minion)
);

-- What minions claim about themselves.
CREATE TABLE grains (
    tenant       TEXT  NOT NULL,
    minion       TEXT  NOT NULL,
    claimed      BYTEA NOT NULL,
    false_claims TEXT  NOT NULL, -- a digest of those last reported
    PRIMARY KEY (tenant, minion)
);
CREATE INDEX grains_with_false_claims ON grains (tenant, minion) WHERE false_claims <> '';

-- Trusted grains, by source.
CREATE TABLE grants (
    tenant  TEXT    NOT NULL,
    minion  TEXT    NOT NULL,
    source  TEXT    NOT NULL,
    ordinal INTEGER NOT NULL,
    grains  BYTEA   NOT NULL,
    proof   BYTEA   NOT NULL, -- a certificate chain in DER, or a token's id
    expires BIGINT  NOT NULL, -- 0 for never
    PRIMARY KEY (tenant, minion, source, ordinal)
);

-- How often an id's signed grains were voided. It outlives the id's key.
CREATE TABLE revocations (
    tenant     TEXT   NOT NULL,
    minion     TEXT   NOT NULL,
    generation BIGINT NOT NULL,
    PRIMARY KEY (tenant, minion)
);

CREATE TABLE join_tokens (
    tenant    TEXT    NOT NULL,
    hash      TEXT    NOT NULL,
    id_glob   TEXT    NOT NULL,
    grains    BYTEA   NOT NULL,
    uses_left INTEGER NOT NULL,
    expires   BIGINT  NOT NULL,
    creator   TEXT    NOT NULL,
    PRIMARY KEY (tenant, hash)
);

CREATE TABLE jobs (
    tenant     TEXT   NOT NULL,
    serial     BIGINT NOT NULL, -- also the time at which it was made, and so its jid
    load       BYTEA  NOT NULL,
    peer       TEXT   NOT NULL, -- the minion that published it, if one did
    hold_until BIGINT NOT NULL, -- a minion that connects before then still gets it
    check_at   BIGINT,          -- when to ask after the minions that have not returned
    PRIMARY KEY (tenant, serial)
);
CREATE INDEX jobs_to_check ON jobs (check_at) WHERE check_at IS NOT NULL;

CREATE TABLE targets (
    tenant TEXT   NOT NULL,
    serial BIGINT NOT NULL,
    minion TEXT   NOT NULL,
    state  TEXT   NOT NULL, -- offline, sent, returned or lost
    failed INTEGER NOT NULL DEFAULT 0,
    result BYTEA,
    PRIMARY KEY (tenant, serial, minion)
);
CREATE INDEX targets_failed ON targets (tenant, serial) WHERE failed = 1;

CREATE TABLE mine (
    tenant TEXT  NOT NULL,
    fun    TEXT  NOT NULL,
    minion TEXT  NOT NULL,
    entry  BYTEA NOT NULL,
    PRIMARY KEY (tenant, fun, minion)
);
CREATE INDEX mine_by_minion ON mine (tenant, minion);

CREATE TABLE audit (
    tenant  TEXT    NOT NULL,
    refusal INTEGER NOT NULL, -- kept apart, so that a flood of refusals cannot push out what operators did
    at      BIGINT  NOT NULL,
    actor   TEXT    NOT NULL,
    action  TEXT    NOT NULL,
    subject TEXT    NOT NULL,
    detail  TEXT    NOT NULL
);
CREATE INDEX audit_by_time ON audit (tenant, refusal, at);

-- Each running process of a master that shares its database, and for a while each that has died.
CREATE TABLE nodes (
    id      TEXT   PRIMARY KEY,
    name    TEXT   NOT NULL,
    version TEXT   NOT NULL,
    key_ids TEXT   NOT NULL, -- of the keys in its store_key, between spaces
    started BIGINT NOT NULL,
    seen    BIGINT NOT NULL
);

-- The connections that each node has of each minion.
CREATE TABLE sightings (
    tenant     TEXT    NOT NULL,
    minion     TEXT    NOT NULL,
    node       TEXT    NOT NULL,
    subscribed INTEGER NOT NULL,
    address    TEXT    NOT NULL, -- empty unless a connection has proven the minion
    PRIMARY KEY (tenant, minion, node)
);

-- Digests of what each node serves.
CREATE TABLE served (
    tenant TEXT NOT NULL,
    node   TEXT NOT NULL,
    files  TEXT NOT NULL,
    pillar TEXT NOT NULL,
    policy TEXT NOT NULL,
    PRIMARY KEY (tenant, node)
);
