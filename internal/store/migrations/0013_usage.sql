-- What each tenant took in each hour and each day: see store.UsageRow. The rows are the host's, who may bill by them, so
-- they outlive the tenant, and no backup of one tenant has them.
CREATE TABLE usage (
    tenant       TEXT   NOT NULL, -- always ''
    seconds      BIGINT NOT NULL, -- the period's length
    start        BIGINT NOT NULL,
    name         TEXT   NOT NULL, -- of the tenant
    minions      BIGINT NOT NULL,
    connected    BIGINT NOT NULL,
    jobs         BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    requests     BIGINT NOT NULL,
    renders      BIGINT NOT NULL,
    render_time  BIGINT NOT NULL, -- in nanoseconds
    PRIMARY KEY (tenant, seconds, start, name)
);
