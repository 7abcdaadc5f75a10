-- Blobs are sequences of the types in levada-model's `record`, in the postcard encoding.
-- This is SQLite's spelling. `db/postgresql.rs` changes a few words of it.

-- One row.
CREATE TABLE journal (
    name        TEXT NOT NULL,
    next_writer INTEGER NOT NULL
);

CREATE TABLE runs (
    id         INTEGER PRIMARY KEY,
    workflow   TEXT NOT NULL,
    file       TEXT NOT NULL,    -- relative to the folder that holds the home, if it lies there
    started    INTEGER NOT NULL, -- microseconds since 1970
    plan       TEXT NOT NULL,    -- JSON
    identities TEXT NOT NULL     -- JSON, one for each step
);

-- Apart from `runs`, since it is rewritten with every commit.
CREATE TABLE progress (
    run      INTEGER PRIMARY KEY REFERENCES runs,
    progress TEXT NOT NULL -- JSON
);

-- The runs that came from other systems' traces.
CREATE TABLE imports (
    run    INTEGER PRIMARY KEY REFERENCES runs,
    digest BLOB NOT NULL UNIQUE, -- of the trace's text
    import TEXT NOT NULL         -- JSON
);

CREATE TABLE batches (
    id        INTEGER PRIMARY KEY /* counts up */,
    run       INTEGER NOT NULL REFERENCES runs,
    number    INTEGER NOT NULL,
    signature BLOB NOT NULL,
    machine   TEXT NOT NULL,
    observed  TEXT NOT NULL, -- JSON
    tags      BLOB NOT NULL, -- 8 bytes for each record, from which the index is built
    records   BLOB NOT NULL, -- 4 bytes for the offset of each record, then the records
    UNIQUE (run, number)
);
CREATE INDEX batches_by_signature ON batches (signature);

-- A run's lineage, in pages that runs share when they are equal.
CREATE TABLE pages (
    digest BLOB PRIMARY KEY,
    bytes  BLOB NOT NULL
);
CREATE TABLE lineage (
    run    INTEGER NOT NULL REFERENCES runs,
    kind   INTEGER NOT NULL, -- 0: a step's entries; 1: a stream's arrivals; 2: a step's rebuilt keys
    owner  INTEGER NOT NULL,
    number INTEGER NOT NULL,
    page   BLOB NOT NULL REFERENCES pages,
    PRIMARY KEY (run, kind, owner, number)
) WITHOUT ROWID;

-- The digests of input files, so that each is hashed once.
CREATE TABLE stamps (
    input  TEXT NOT NULL,
    digest BLOB NOT NULL, -- of `stamps`
    stamps BLOB NOT NULL,
    PRIMARY KEY (input, digest)
);

-- The files that each workflow has written to its results folder.
CREATE TABLE results (
    workflow TEXT PRIMARY KEY, -- as `runs.file`
    files    BLOB NOT NULL
);

-- The runs that were given to servers.
CREATE TABLE submissions (
    run          INTEGER PRIMARY KEY REFERENCES runs,
    is_open      INTEGER NOT NULL DEFAULT 1,
    holder       TEXT,
    epoch        INTEGER NOT NULL DEFAULT 0, -- the fencing number
    priority     INTEGER NOT NULL,
    wanted_by    TEXT,
    is_pinned    INTEGER NOT NULL DEFAULT 0,
    is_cancelled INTEGER NOT NULL DEFAULT 0,
    first_writer INTEGER,
    -- Random numbers, by which a call that is repeated knows its own work.
    submitter    INTEGER NOT NULL,
    acquirer     INTEGER,
    parcel       BLOB NOT NULL
);
CREATE INDEX open_submissions ON submissions (run) WHERE is_open = 1;

CREATE TABLE servers (
    name      TEXT PRIMARY KEY,
    addresses TEXT NOT NULL, -- JSON
    site      TEXT,
    heard     INTEGER NOT NULL -- milliseconds since 1970, on the database's clock
) WITHOUT ROWID;

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) WITHOUT ROWID;
