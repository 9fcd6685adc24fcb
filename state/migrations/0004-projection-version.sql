-- The version of the code that built the projections. They are rebuilt when it differs from the binary's.
CREATE TABLE projection_version (version INTEGER NOT NULL) STRICT;
INSERT INTO projection_version VALUES (0);
