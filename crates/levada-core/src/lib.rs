//! A run as a state machine, with no I/O, clock or thread.
