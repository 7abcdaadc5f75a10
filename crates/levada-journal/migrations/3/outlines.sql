-- What is on each page of lineage, so that a question about one key reads few of them.
ALTER TABLE lineage ADD COLUMN outline BLOB; -- NULL from before format 3

-- A Bloom filter of the keys on a page, unless they are few.
CREATE TABLE sieves (
    page  BLOB PRIMARY KEY REFERENCES pages,
    sieve BLOB NOT NULL
);
