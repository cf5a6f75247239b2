-- The roots and git environments that have had content, so that one that is found empty is known to have failed.
CREATE TABLE sources (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);
