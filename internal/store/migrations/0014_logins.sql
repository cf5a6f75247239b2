-- The secret in a one-time link, which adds an administrator.
CREATE TABLE login_codes (
    tenant  TEXT   NOT NULL PRIMARY KEY,
    hash    TEXT   NOT NULL, -- of the secret
    expires BIGINT NOT NULL
);

-- When a user's OpenID provider last confirmed the user, and the means to ask it again.
CREATE TABLE confirmations (
    tenant    TEXT   NOT NULL,
    name      TEXT   NOT NULL, -- of the user
    confirmed BIGINT NOT NULL,
    asked     BIGINT NOT NULL, -- when a node began to ask again, while it does
    refresh   BYTEA  NOT NULL, -- the refresh token, packed
    PRIMARY KEY (tenant, name)
);

-- Long-lived tokens for programs.
CREATE TABLE api_tokens (
    tenant       TEXT   NOT NULL,
    hash         TEXT   NOT NULL PRIMARY KEY, -- of the token
    name         TEXT   NOT NULL,
    rights       BYTEA  NOT NULL,
    maker_tenant TEXT   NOT NULL, -- empty for an operator
    maker        TEXT   NOT NULL,
    maker_stamp  TEXT   NOT NULL, -- stands for the maker's password; empty for the socket's owner
    created      BIGINT NOT NULL,
    expires      BIGINT NOT NULL
);
CREATE INDEX api_tokens_by_tenant ON api_tokens (tenant, name);
