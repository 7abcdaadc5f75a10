//! What was done, by which run and from what.
