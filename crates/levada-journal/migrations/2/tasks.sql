-- Times are microseconds since 1970, and the largest number means never.
ALTER TABLE submissions ADD COLUMN wakes_at INTEGER NOT NULL DEFAULT 0;

-- What people, events and the clock were asked, and what they answered.
CREATE TABLE tasks (
    id          INTEGER PRIMARY KEY /* counts up */,
    fingerprint BLOB NOT NULL,
    scope       TEXT NOT NULL, -- whose it is: a submitted run's, a workflow file's, or that of all who ask alike
    is_current  INTEGER NOT NULL DEFAULT 1, -- until it is asked again
    run         INTEGER NOT NULL, -- the latest that asked
    file        TEXT NOT NULL, -- as `runs.file`
    step        TEXT NOT NULL,
    key         TEXT NOT NULL,
    role        TEXT,
    assignee    TEXT,
    event_name  TEXT,
    event_key   TEXT,
    matter      TEXT NOT NULL, -- JSON
    opened      INTEGER NOT NULL,
    deadline    INTEGER NOT NULL,
    state       INTEGER NOT NULL DEFAULT 0, -- 0: open; 1: answered; 2: expired; 3: withdrawn
    settled     INTEGER NOT NULL DEFAULT 0,
    answer      TEXT, -- JSON
    answered_by TEXT,
    event       INTEGER NOT NULL DEFAULT 0,
    record      TEXT -- JSON: where the run that took the answer recorded it
);
CREATE INDEX tasks_by_fingerprint ON tasks (fingerprint, scope) WHERE is_current = 1;
CREATE INDEX answers_by_fingerprint ON tasks (fingerprint, settled) WHERE is_current = 1 AND state = 1;
CREATE INDEX tasks_by_run ON tasks (run, step, key);
CREATE INDEX tasks_by_role ON tasks (role, id) WHERE role IS NOT NULL;
CREATE INDEX open_tasks ON tasks (id) WHERE state = 0 AND role IS NOT NULL;
CREATE INDEX open_tasks_by_assignee ON tasks (assignee) WHERE state = 0 AND assignee IS NOT NULL;
CREATE INDEX tasks_by_answerer ON tasks (answered_by, run) WHERE answered_by IS NOT NULL;
CREATE INDEX open_waits ON tasks (event_name, event_key) WHERE state = 0 AND event_name IS NOT NULL;
CREATE INDEX waits_by_key ON tasks (event_name, event_key, id) WHERE event_name IS NOT NULL;
CREATE INDEX waits_by_scope ON tasks (scope, event_name, event_key) WHERE event_name IS NOT NULL;
CREATE INDEX tasks_by_event ON tasks (event, step, key) WHERE event > 0;

-- The tasks whose answers a run has yet to take.
CREATE TABLE awaits (
    run        INTEGER NOT NULL,
    task       INTEGER NOT NULL,
    due        INTEGER NOT NULL, -- when the task was settled, or else its deadline
    local_file TEXT,             -- the workflow, unless the run was submitted
    PRIMARY KEY (run, task)
) WITHOUT ROWID;
CREATE INDEX awaits_by_due ON awaits (run, due);
CREATE INDEX awaits_by_task ON awaits (task);
CREATE INDEX local_awaits ON awaits (local_file, run) WHERE local_file IS NOT NULL;

CREATE TABLE events (
    id      INTEGER PRIMARY KEY /* counts up */,
    name    TEXT NOT NULL,
    key     TEXT NOT NULL, -- empty for all keys
    scope   TEXT NOT NULL, -- as in `tasks`; empty until it is known whose it is
    label   TEXT,          -- the sender's own id for it
    fields  TEXT NOT NULL, -- JSON
    sender  TEXT NOT NULL,
    arrived INTEGER NOT NULL,
    is_spent INTEGER NOT NULL DEFAULT 0 -- a run that it was for is done
);
CREATE INDEX events_by_name ON events (name, key, scope);
CREATE INDEX unspent_events ON events (scope) WHERE is_spent = 0;
CREATE INDEX events_by_label ON events (label) WHERE label IS NOT NULL;

-- The files of answers. They cannot be made again, so they lie where `gc` does not go.
CREATE TABLE attachments (
    upload INTEGER NOT NULL,
    number INTEGER NOT NULL,
    bytes  BLOB NOT NULL,
    PRIMARY KEY (upload, number)
);
