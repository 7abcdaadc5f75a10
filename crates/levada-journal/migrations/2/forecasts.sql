-- The latest measurement of each machine with each store.
CREATE TABLE calibrations (
    machine     TEXT NOT NULL,
    store       TEXT NOT NULL,
    measured    INTEGER NOT NULL, -- microseconds since 1970
    calibration TEXT NOT NULL,    -- JSON
    PRIMARY KEY (machine, store)
) WITHOUT ROWID;

-- What a workflow's runs have shown of its steps, in a form that a run reads at once.
CREATE TABLE lessons (
    workflow TEXT PRIMARY KEY, -- as `runs.file`
    lessons  TEXT NOT NULL     -- JSON
) WITHOUT ROWID;
