-- Users of the API. The host's operators have the tenant ''.
CREATE TABLE users (
    tenant   TEXT   NOT NULL,
    name     TEXT   NOT NULL,
    password TEXT   NOT NULL, -- its argon2id hash, in the PHC format
    rights   BYTEA  NOT NULL,
    created  BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX users_by_name ON users (name, created);

CREATE TABLE sessions (
    tenant  TEXT   NOT NULL,
    name    TEXT   NOT NULL, -- of the user
    hash    TEXT   NOT NULL PRIMARY KEY, -- of the token
    expires BIGINT NOT NULL
);
CREATE INDEX sessions_by_user ON sessions (tenant, name, expires);
