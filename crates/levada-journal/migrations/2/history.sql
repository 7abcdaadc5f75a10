-- The monitored elements, a tree by their paths.
CREATE TABLE elements (
    path     TEXT PRIMARY KEY,
    changed  INTEGER NOT NULL, -- `history_clock.changes` when it last changed
    analysed INTEGER NOT NULL, -- `changed` as of `analysis`
    analysis TEXT NOT NULL,    -- JSON
    ring     BLOB NOT NULL     -- the values, and the count that gives the index of the last
);
CREATE INDEX elements_by_change ON elements (changed);

-- One row. Writers take turns by it, so watchers see changes in the order of their numbers.
CREATE TABLE history_clock (changes INTEGER NOT NULL);
INSERT INTO history_clock VALUES (0);

-- The local runs that are being monitored. One that is still here when the next begins was killed.
CREATE TABLE monitored_runs (run INTEGER PRIMARY KEY);

-- For steps of a run, what `levada set` asked for and what the supervisor chose.
CREATE TABLE steering (
    run   INTEGER NOT NULL,
    step  INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    PRIMARY KEY (run, step, name)
) WITHOUT ROWID;
