-- The table of a tenant that was added by command, in TOML. It is empty for one that the configuration defines.
ALTER TABLE tenants ADD COLUMN settings TEXT NOT NULL DEFAULT '';
ALTER TABLE tenants ADD COLUMN suspended INTEGER NOT NULL DEFAULT 0;
