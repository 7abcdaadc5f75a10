-- Who has which role.
CREATE TABLE members (
    role TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (role, name)
) WITHOUT ROWID;
CREATE INDEX members_by_name ON members (name);

CREATE TABLE users (
    name     TEXT PRIMARY KEY,
    rights   TEXT NOT NULL, -- JSON
    password TEXT           -- an Argon2 hash
) WITHOUT ROWID;

-- All that signs someone in. The secret itself is not kept.
CREATE TABLE tokens (
    digest  BLOB PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    name    TEXT NOT NULL REFERENCES users,
    kind    TEXT NOT NULL,    -- JSON
    label   TEXT NOT NULL,
    created INTEGER NOT NULL, -- milliseconds since 1970, on the database's clock
    expires INTEGER NOT NULL  -- the same, or 0 for never
) WITHOUT ROWID;
CREATE INDEX tokens_by_name ON tokens (name);
