-- A job that runs on a few minions at a time. Its targets are waiting until their group starts, or else cancelled or skipped.
CREATE TABLE batches (
    tenant      TEXT   NOT NULL,
    serial      BIGINT NOT NULL, -- of the job
    starter     BYTEA  NOT NULL, -- whose rights each group needs
    halt        TEXT   NOT NULL, -- why no more groups start; empty while they do
    cause       TEXT   NOT NULL, -- the user, the minion or the refusal behind the halt
    progressed  BIGINT NOT NULL, -- when a group last started or settled
    driver      TEXT   NOT NULL, -- drawn by the node that takes the lease
    lease_until BIGINT,          -- NULL once the batch has ended
    PRIMARY KEY (tenant, serial)
);
CREATE INDEX batches_running ON batches (lease_until) WHERE lease_until IS NOT NULL;

-- The minions of a batch that start together. A group has a serial of its own, since a minion drops one below its last.
CREATE TABLE batch_groups (
    tenant     TEXT    NOT NULL,
    serial     BIGINT  NOT NULL,
    job        BIGINT  NOT NULL,
    minions    BYTEA   NOT NULL,
    hold_until BIGINT  NOT NULL,
    settled    INTEGER NOT NULL, -- 1 once none of them is waited for
    PRIMARY KEY (tenant, serial)
);
CREATE INDEX batch_groups_by_job ON batch_groups (tenant, job, serial);
