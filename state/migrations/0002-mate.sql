-- Tasks' snapshots gain fields too. Every migration ends with the projections being rebuilt.

-- The mate's conversation, and the events that it is told of.
CREATE INDEX chat ON events (seq) WHERE kind = 'mate';
CREATE TABLE inbox (seq INTEGER PRIMARY KEY) STRICT;

-- The last event written. No later checksum would miss the last events if they were lost.
CREATE TABLE tip (seq INTEGER NOT NULL, checksum BLOB NOT NULL) STRICT;
INSERT INTO tip VALUES (0, zeroblob(32));
