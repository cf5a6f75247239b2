-- What each minion's pillar requests have shown: see store.PillarRecord.
CREATE TABLE pillars (
    tenant         TEXT    NOT NULL,
    minion         TEXT    NOT NULL,
    saltenv        TEXT    NOT NULL,
    pillarenv      TEXT    NOT NULL,
    evidence       INTEGER NOT NULL,
    process        BIGINT  NOT NULL,
    last_saltenv   TEXT    NOT NULL,
    last_pillarenv TEXT    NOT NULL,
    last_asked     BIGINT  NOT NULL,
    schedule       BYTEA   NOT NULL,
    PRIMARY KEY (tenant, minion)
);
