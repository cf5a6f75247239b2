-- The minions of a job, in order and a few hundred to a row. A job's list is written before the job has a serial, so it
-- has a number of its own.
CREATE TABLE target_pages (
    tenant      TEXT   NOT NULL,
    list        BIGINT NOT NULL,
    last_minion TEXT   NOT NULL,
    minions     TEXT   NOT NULL, -- between slashes, which no id has
    states      TEXT   NOT NULL, -- a letter for each: see store.letters
    PRIMARY KEY (tenant, list, last_minion)
);
INSERT INTO target_pages
SELECT tenant, serial, MAX(minion), string_agg(minion, '/' ORDER BY minion), string_agg(letter, '' ORDER BY minion) FROM (
    SELECT tenant, serial, minion, (ROW_NUMBER() OVER (PARTITION BY tenant, serial ORDER BY minion) - 1) / 256 AS page,
        CASE state WHEN 'returned' THEN 's' WHEN 'skipped' THEN 'k' ELSE substr(state, 1, 1) END AS letter
    FROM targets
) AS numbered GROUP BY tenant, serial, page;

ALTER TABLE job_index ADD COLUMN list BIGINT NOT NULL DEFAULT 0;
ALTER TABLE job_index ADD COLUMN partitioned INTEGER NOT NULL DEFAULT 0; -- 1 if its returns are in the table returns_LIST
UPDATE job_index SET list = serial;
CREATE INDEX jobs_partitioned ON job_index (tenant, serial) WHERE partitioned = 1;

-- The minions of the jobs that job_index calls listed.
CREATE TABLE listed_targets (
    tenant TEXT   NOT NULL,
    serial BIGINT NOT NULL,
    minion TEXT   NOT NULL,
    PRIMARY KEY (tenant, serial, minion)
);
INSERT INTO listed_targets SELECT tenant, serial, minion FROM targets WHERE listed = 1;
DROP INDEX targets_by_minion;
CREATE INDEX targets_by_minion ON listed_targets (tenant, minion, serial);

-- What is left of targets is the returns: tenant, serial, minion, failed and result. A minion that has a row there has
-- returned, whatever its letter says.
DROP INDEX targets_stalled;
DELETE FROM targets WHERE state <> 'returned';
ALTER TABLE targets DROP COLUMN state;
ALTER TABLE targets DROP COLUMN listed;
ALTER TABLE targets RENAME TO returns;
