-- What nodes have lately told each other of minions' addresses and liveness. Only PostgreSQL has rows here.
CREATE TABLE hints (
    tenant  TEXT    NOT NULL,
    xid     BIGINT  NOT NULL, -- of the transaction that wrote it
    at      BIGINT  NOT NULL,
    kind    INTEGER NOT NULL, -- a store.Kind
    minions TEXT    NOT NULL, -- between slashes
    tags    TEXT    NOT NULL  -- one for each minion, likewise
);
CREATE INDEX hints_by_xid ON hints (xid);
