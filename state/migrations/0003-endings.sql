-- Tasks are listed by when they ended. The table is a projection, so it is made anew.
DROP TABLE tasks;
CREATE TABLE tasks (
    briefed  INTEGER PRIMARY KEY,
    -- An id names a folder, and some file systems ignore case.
    id       TEXT    NOT NULL UNIQUE COLLATE NOCASE,
    live     INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    updated  INTEGER NOT NULL, -- Its last event.
    snapshot TEXT    NOT NULL
) STRICT;
CREATE INDEX live_tasks ON tasks (briefed) WHERE live;
CREATE INDEX ended_tasks ON tasks (updated) WHERE NOT live AND NOT archived;
