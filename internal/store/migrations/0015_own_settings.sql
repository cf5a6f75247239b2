-- The keys that a tenant has set for itself: TOML, in a msgpack string.
CREATE TABLE own_settings (
    tenant   TEXT  PRIMARY KEY,
    settings BYTEA NOT NULL
);
