-- Published workflows. A row never changes.
CREATE TABLE versions (
    name    TEXT NOT NULL,
    number  INTEGER NOT NULL,
    about   TEXT NOT NULL, -- JSON
    package BLOB NOT NULL,
    PRIMARY KEY (name, number)
);

-- For a run that was started by name, its version of `runs.workflow`.
ALTER TABLE submissions ADD COLUMN version INTEGER;

-- With these, a server reads only the runs that it has to deal with now.
DROP INDEX open_submissions;
CREATE INDEX held_submissions ON submissions (run) WHERE holder IS NOT NULL;
CREATE INDEX unheld_submissions ON submissions (wakes_at, (epoch = 0), priority DESC, run)
    WHERE is_open = 1 AND holder IS NULL;
CREATE INDEX cancelled_submissions ON submissions (run) WHERE is_open = 1 AND is_cancelled = 1;
CREATE INDEX runs_by_workflow ON runs (workflow, id);

-- The records of servers' small batches, so that one is found without reading those of all runs.
ALTER TABLE batches ADD COLUMN is_listed INTEGER NOT NULL DEFAULT 0;
DROP INDEX batches_by_signature;
CREATE INDEX batches_by_signature ON batches (signature, is_listed);
CREATE TABLE listed_records (
    tag      INTEGER NOT NULL,
    run      INTEGER NOT NULL,
    batch    INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (tag, run, batch, position)
) WITHOUT ROWID;

-- What the webhook has yet to be told.
CREATE TABLE notices (
    id       TEXT PRIMARY KEY,
    body     TEXT NOT NULL,   -- JSON
    due      INTEGER NOT NULL, -- milliseconds since 1970, on the database's clock
    attempts INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX notices_by_due ON notices (due);

-- The values of `opened` and `deadline` for which a notice was added.
ALTER TABLE tasks ADD COLUMN announced_opening INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN announced_deadline INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unannounced_openings ON tasks (opened)
    WHERE role IS NOT NULL AND state = 0 AND announced_opening <> opened;
CREATE INDEX unannounced_deadlines ON tasks (deadline)
    WHERE role IS NOT NULL AND deadline < 9223372036854775807
        AND announced_deadline <> deadline AND (state = 0 OR settled = deadline);
