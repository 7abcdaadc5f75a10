//! File patterns and sample sheets.
