-- Whose each cache entry is. A file of format 1 gains these when it is opened, and stays readable without them.
-- An entry that was written without them has no holding.

CREATE TABLE IF NOT EXISTS holdings (
  id INTEGER PRIMARY KEY,
  space BLOB NOT NULL,
  owner BLOB NOT NULL,
  used INTEGER NOT NULL,
  bytes INTEGER NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS holdings_by_use ON holdings (space, owner, used);

CREATE TABLE IF NOT EXISTS owners (
  space BLOB NOT NULL,
  owner BLOB NOT NULL,
  entries INTEGER NOT NULL,
  bytes INTEGER NOT NULL,
  PRIMARY KEY (space, owner)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS owners_by_entries ON owners (space, entries, owner);
CREATE INDEX IF NOT EXISTS owners_by_bytes ON owners (space, bytes, owner);

CREATE TRIGGER IF NOT EXISTS holding_added AFTER INSERT ON holdings BEGIN
  INSERT INTO owners VALUES (new.space, new.owner, 1, new.bytes)
    ON CONFLICT DO UPDATE SET entries = entries + 1, bytes = bytes + new.bytes;
END;
CREATE TRIGGER IF NOT EXISTS holding_removed AFTER DELETE ON holdings BEGIN
  UPDATE owners SET entries = entries - 1, bytes = bytes - old.bytes WHERE space = old.space AND owner = old.owner;
  DELETE FROM owners WHERE space = old.space AND owner = old.owner AND entries = 0;
END;
CREATE TRIGGER IF NOT EXISTS held_entry_used AFTER UPDATE OF used ON entries BEGIN
  UPDATE holdings SET used = new.used WHERE id = new.id;
END;
CREATE TRIGGER IF NOT EXISTS held_entry_removed AFTER DELETE ON entries BEGIN
  DELETE FROM holdings WHERE id = old.id;
END;
