ALTER TABLE submissions ADD COLUMN wakes_at INTEGER NOT NULL DEFAULT 0; -- microseconds since 1970
