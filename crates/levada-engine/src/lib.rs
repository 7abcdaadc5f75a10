//! Drives the core with a real journal, store and worker.
