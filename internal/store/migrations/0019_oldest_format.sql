-- A node whose own format is at least this may serve from the database, whichever later one that has. A migration that does
-- more than add must set it to its own number: see migrate.go.
ALTER TABLE clock ADD COLUMN oldest_format INTEGER NOT NULL DEFAULT 0;
UPDATE clock SET oldest_format = 19;
