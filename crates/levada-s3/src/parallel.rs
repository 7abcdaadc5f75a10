//! Several blocking requests at a time.

use anyhow::{Result, anyhow};
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many objects are worked on at a time.
pub const AT_ONCE: usize = 8;

/// The results are in the items' order. After a failure no further item is begun.
pub fn in_parallel<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    each: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&at| at < items.len());
        let done = std::iter::from_fn(claim).map(|at| Ok((at, each(&items[at])?)));
        done.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(items.len(), Ordering::Relaxed))
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(work)).collect();
        let mut done = work()?;
        for other in others {
            done.extend(other.join().map_err(|_| anyhow!("a transfer's thread panicked"))??);
        }
        anyhow::Ok(done)
    })?;
    done.sort_unstable_by_key(|(at, _)| *at);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
