-- Which push a tenant is served from: see store.Trees.
CREATE TABLE trees (
    tenant     TEXT   PRIMARY KEY,
    naming_key BYTEA  NOT NULL,
    newest     BIGINT NOT NULL DEFAULT 0, -- the number of the last push
    served     BIGINT NOT NULL DEFAULT 0,
    served_at  BIGINT NOT NULL DEFAULT 0,
    served_by  TEXT   NOT NULL DEFAULT ''
);

CREATE TABLE pushes (
    tenant  TEXT   NOT NULL,
    number  BIGINT NOT NULL,
    retired BIGINT NOT NULL, -- when it was last served; 0 while it is
    details BYTEA  NOT NULL,
    PRIMARY KEY (tenant, number)
);

-- The content of pushes. Each row is a piece of a file, or of a list of files.
CREATE TABLE blobs (
    tenant  TEXT   NOT NULL,
    name    TEXT   NOT NULL,
    size    BIGINT NOT NULL,
    used    BIGINT NOT NULL, -- about when a push that was under way last relied on it
    content BYTEA  NOT NULL,
    PRIMARY KEY (tenant, name)
);
