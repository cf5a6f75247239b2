-- The jobs that are running on a master: runners and the wheel's functions. A row goes when its job ends.
CREATE TABLE calls (
    tenant      TEXT   NOT NULL,
    serial      BIGINT NOT NULL,
    alive_until BIGINT NOT NULL, -- its node keeps moving this on; once it has passed, the job is lost
    stopped_by  TEXT   NOT NULL, -- who has asked it to stop, if anyone has
    PRIMARY KEY (tenant, serial)
);

-- What such a job has done: the states of an orchestration, and the jobs that it started.
CREATE TABLE steps (
    tenant  TEXT    NOT NULL,
    serial  BIGINT  NOT NULL,
    ordinal INTEGER NOT NULL,
    step    BYTEA   NOT NULL,
    PRIMARY KEY (tenant, serial, ordinal)
);
