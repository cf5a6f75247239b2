-- Each tenant's data key, sealed under the store key that key_id names. The host's has the tenant ''. A secret that is
-- sealed under a data key has the key_id 'data'.
CREATE TABLE data_keys (
    tenant TEXT  PRIMARY KEY,
    key_id TEXT  NOT NULL,
    sealed BYTEA NOT NULL
);
ALTER TABLE clock ADD COLUMN key_epoch BIGINT NOT NULL DEFAULT 0; -- drawn anew when a data key is added or deleted
ALTER TABLE sealing ADD COLUMN finished INTEGER NOT NULL DEFAULT 0; -- 1 once nothing plain is left
ALTER TABLE jobs ADD COLUMN fun TEXT NOT NULL DEFAULT ''; -- from load, which SQL cannot read once it is sealed

-- When something that gives access was last deleted, narrowed or replaced. A restore does not undo that.
CREATE TABLE withdrawals (
    tenant TEXT   NOT NULL,
    kind   TEXT   NOT NULL,
    name   TEXT   NOT NULL,
    at     BIGINT NOT NULL,
    PRIMARY KEY (tenant, kind, name)
);

-- The audit log tells of earlier withdrawals. It does not say which token was spent, or which session ended.
INSERT INTO withdrawals
WITH kinds (action, kind) AS (VALUES
    ('key.delete', 'key'), ('key.reject', 'key'), ('token.revoke', 'token'), ('tenant.remove', 'tenant'),
    ('key.delete', 'trust'), ('trust.set', 'trust'), ('trust.unset', 'trust'), ('trust.revoke', 'trust'),
    ('user.remove', 'user'), ('user.passwd', 'user'), ('user.rights', 'user')
), keys (subject, secret) AS (VALUES
    ('ca', 'ca.pem'), ('master-key', 'master.pem'), ('signing-key', 'master_sign.pem'), ('grain-key', 'grain.key'),
    ('tenant-secret', 'tenant.secret')
), latest AS (
    SELECT tenant, MAX(at) AS at FROM audit WHERE refusal = 0 GROUP BY tenant
)
SELECT tenant, kind, name, MAX(at) FROM (
    SELECT tenant, kind, subject AS name, at FROM audit JOIN kinds USING (action) WHERE refusal = 0
    UNION ALL SELECT tenant, 'secret', secret, at FROM audit JOIN keys USING (subject) WHERE action = 'pki.rotate'
    UNION ALL SELECT tenant, 'secret', secret || '.previous', at FROM audit JOIN keys USING (subject) WHERE action = 'pki.rotate'
    UNION ALL SELECT tenant, 'token', substr(hash, 1, 12), at FROM join_tokens JOIN latest USING (tenant)
    UNION ALL SELECT tenant, 'sessions', subject, latest.at FROM audit JOIN latest USING (tenant)
        WHERE refusal = 0 AND action IN ('user.login', 'user.remove', 'user.passwd')
) AS known GROUP BY tenant, kind, name;
