-- The log. Rows are only ever appended.
CREATE TABLE events (
    seq      INTEGER PRIMARY KEY,
    at       INTEGER NOT NULL, -- Milliseconds since the Unix epoch.
    task     TEXT,
    actor    TEXT    NOT NULL,
    kind     TEXT    NOT NULL, -- input, progress, finding, transition, home or note.
    version  INTEGER NOT NULL, -- The format of `body`.
    body     TEXT    NOT NULL, -- {"type": …, "data": …}
    checksum BLOB    NOT NULL  -- BLAKE3 of the previous checksum and the columns above.
) STRICT;
CREATE INDEX events_by_task ON events (task);
CREATE INDEX notes ON events (seq) WHERE kind = 'note';

-- Everything below is a projection: it follows from the events, and commits with them.

CREATE TABLE tasks (
    briefed  INTEGER PRIMARY KEY,
    -- An id names a folder, and some file systems ignore case.
    id       TEXT    NOT NULL UNIQUE COLLATE NOCASE,
    live     INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    snapshot TEXT    NOT NULL
) STRICT;
CREATE INDEX live_tasks ON tasks (briefed) WHERE live;

-- The keys of requests that have been carried out.
CREATE TABLE keys (
    scope TEXT NOT NULL, -- The task that was signalled, or '' for a key that added a task.
    key   TEXT NOT NULL,
    task  TEXT NOT NULL,
    PRIMARY KEY (scope, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE workflows (
    hash       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
) STRICT;

-- Watches, schedules and followed pull requests, in one row.
CREATE TABLE roster (
    only     INTEGER PRIMARY KEY CHECK (only = 1),
    snapshot TEXT NOT NULL
) STRICT;

-- The events that the captain can be notified of.
CREATE TABLE bulletins (seq INTEGER PRIMARY KEY) STRICT;
