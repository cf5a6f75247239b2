-- Where a box of the minion's last came from, if that is known. It is only a hint, for finding the key of the next.
ALTER TABLE minions ADD COLUMN address TEXT NOT NULL DEFAULT '';
