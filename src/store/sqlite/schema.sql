-- Format 1. A space names one cache, limiter or budget, and a key one entry or principal in it. Both are digests.
-- A `state` is a Rust struct in postcard's encoding. A field that is added at its end reads as zero in an older row.

CREATE TABLE clock (id INTEGER PRIMARY KEY, state BLOB NOT NULL) STRICT;

CREATE TABLE replies (
  id INTEGER PRIMARY KEY,
  value TEXT NOT NULL
) STRICT;
-- Apart from `replies`, so that marking an entry as used does not rewrite its text.
CREATE TABLE entries (
  id INTEGER PRIMARY KEY,
  space BLOB NOT NULL,
  key BLOB NOT NULL,
  bytes INTEGER NOT NULL,
  used INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  UNIQUE (space, key)
) STRICT;
CREATE INDEX entries_by_use ON entries (space, used);
CREATE INDEX entries_by_expiry ON entries (expires_at);

CREATE TABLE shelves (space BLOB PRIMARY KEY, entries INTEGER NOT NULL, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
  INSERT INTO shelves VALUES (new.space, 1, new.bytes)
    ON CONFLICT DO UPDATE SET entries = entries + 1, bytes = bytes + new.bytes;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
  DELETE FROM replies WHERE id = old.id;
  UPDATE shelves SET entries = entries - 1, bytes = bytes - old.bytes WHERE space = old.space;
  DELETE FROM shelves WHERE space = old.space AND entries = 0;
END;

CREATE TABLE meters (
  space BLOB NOT NULL,
  key BLOB NOT NULL,
  expires_at INTEGER NOT NULL,
  state BLOB NOT NULL,
  UNIQUE (space, key)
) STRICT;
CREATE INDEX meters_by_expiry ON meters (expires_at);

-- A permit stands for a living process, so it expires by the system's clock and not the host's.
CREATE TABLE permits (
  space BLOB NOT NULL,
  key BLOB NOT NULL,
  permit INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (space, key, permit)
) STRICT, WITHOUT ROWID;

-- `lane` is the start of a digest of the provider.
CREATE TABLE pauses (
  space BLOB NOT NULL,
  lane INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  PRIMARY KEY (space, lane)
) STRICT, WITHOUT ROWID;

CREATE TABLE accounts (
  space BLOB NOT NULL,
  key BLOB NOT NULL,
  expires_at INTEGER NOT NULL,
  state BLOB NOT NULL,
  UNIQUE (space, key)
) STRICT;
CREATE INDEX accounts_by_expiry ON accounts (expires_at);

CREATE TABLE records (
  key BLOB PRIMARY KEY,
  revision INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  value TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_expiry ON records (expires_at);
