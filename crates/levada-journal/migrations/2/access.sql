-- Who has which role.
CREATE TABLE members (
    role TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (role, name)
) WITHOUT ROWID;
