//! Every call that Levada makes to one operating system in particular.
