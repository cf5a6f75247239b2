-- What jobs are searched by. It lies apart from jobs, whose rows may be large and are sealed.
CREATE TABLE job_index (
    tenant   TEXT    NOT NULL,
    serial   BIGINT  NOT NULL,
    fun      TEXT    NOT NULL,
    actor    TEXT    NOT NULL, -- the load's user
    named    INTEGER NOT NULL, -- 0 if only the load tells the function and the user
    listed   INTEGER NOT NULL, -- 1 if its targets are in targets_by_minion
    minions  BIGINT  NOT NULL,
    returned BIGINT  NOT NULL,
    failed   BIGINT  NOT NULL,
    PRIMARY KEY (tenant, serial)
);
INSERT INTO job_index
SELECT j.tenant, j.serial, j.fun, '', 0, 0, COUNT(t.minion), COUNT(*) FILTER (WHERE t.state = 'returned'), COUNT(*) FILTER (WHERE t.failed = 1)
FROM jobs j LEFT JOIN targets t ON t.tenant = j.tenant AND t.serial = j.serial GROUP BY j.tenant, j.serial, j.fun;

CREATE INDEX jobs_by_fun ON job_index (tenant, fun, serial);
CREATE INDEX jobs_by_actor ON job_index (tenant, actor, serial);
CREATE INDEX jobs_unnamed ON job_index (tenant, named, serial) WHERE named = 0;
CREATE INDEX jobs_unlisted ON job_index (tenant, listed, serial) WHERE listed = 0;
CREATE INDEX jobs_failed ON job_index (tenant, serial) WHERE failed > 0;
CREATE INDEX jobs_incomplete ON job_index (tenant, serial) WHERE returned < minions;

ALTER TABLE targets ADD COLUMN listed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX targets_by_minion ON targets (tenant, minion, serial) WHERE listed = 1;
-- A return, the commonest write, moves a target from sent to returned, and so leaves this index alone.
CREATE INDEX targets_stalled ON targets (tenant, serial, state) WHERE state <> 'sent' AND state <> 'returned';
DROP INDEX targets_failed;
