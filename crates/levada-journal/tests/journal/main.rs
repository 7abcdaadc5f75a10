//! One suite for both databases, and then what only PostgreSQL can do or suffer.

#![allow(clippy::unwrap_used)]

/// Makes two tests of each function that takes a `Location`.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&levada_journal::Location::File(folder.path().join("journal.db")));
            }

            #[test]
            fn postgresql() {
                if let Some(cluster) = crate::postgresql::Cluster::shared() {
                    super::$test(&cluster.location());
                }
            }
        }
    )*};
}

mod elements;
mod many_runs;
mod opening;
mod outages;
mod postgresql;
mod records;
mod relay;
mod samples;
mod sharing;
