//! How a trace's tasks depend on one another, and whose version of a file each one reads.

use super::trace::{Task, quoted};
use anyhow::{Context, Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

const MOST_LINKS: usize = 20_000_000;
/// The journal has a file's name and its maker's id once for each task that reads it.
pub const MOST_LINK_BYTES: usize = 1 << 30;

/// Tasks and files are named by their positions.
pub struct Links {
    /// Each task comes after its parents.
    pub order: Vec<usize>,
    /// For each task, sorted.
    pub parents: Vec<Vec<usize>>,
    /// For each task, its inputs, each with its maker unless it came from outside.
    pub reads: Vec<Vec<(Option<usize>, usize)>>,
    /// For each task, the parents of which it reads nothing.
    pub waits: Vec<Vec<usize>>,
}

pub fn link(tasks: &[Task]) -> Result<Links> {
    let declared = declared_parents(tasks)?;
    if let (_, Some(looped)) = sort(&declared) {
        bail!("task {} depends on itself through its parents", quoted(&tasks[looped].id));
    }
    // What reads a file depends on its only maker, unless that is a later task that rewrites it.
    match resolve(tasks, declared.clone(), true)? {
        Some(links) => Ok(links),
        None => resolve(tasks, declared, false)?.context("the tasks depend on one another"),
    }
}

fn declared_parents(tasks: &[Task]) -> Result<Vec<Vec<usize>>> {
    let mut places = HashMap::new();
    for (at, task) in tasks.iter().enumerate() {
        ensure!(places.insert(&task.id, at).is_none(), "two tasks are {}", quoted(&task.id));
    }
    let of_task = |task: &Task| {
        let place = |id: &String| {
            places.get(id).copied().with_context(|| {
                format!("task {} has the parent {}, which is no task", quoted(&task.id), quoted(id))
            })
        };
        task.parents.iter().map(place).collect::<Result<_>>().map(sorted)
    };
    tasks.iter().map(of_task).collect()
}

fn sorted(mut list: Vec<usize>) -> Vec<usize> {
    list.sort_unstable();
    list.dedup();
    list
}

/// `None` if the links that it infers close a cycle.
fn resolve(tasks: &[Task], mut parents: Vec<Vec<usize>>, infers: bool) -> Result<Option<Links>> {
    let mut makers = HashMap::<&str, Vec<usize>>::new();
    for (at, task) in tasks.iter().enumerate() {
        task.outputs.iter().for_each(|file| makers.entry(&file.name).or_default().push(at));
    }
    let (mut reads, mut waits, mut tried, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
    for (at, (task, parents)) in tasks.iter().zip(&mut parents).enumerate() {
        let mut own = Vec::new();
        for (input, file) in task.inputs.iter().enumerate() {
            let (makers, before) = (makers.get(&*file.name).map_or(&[][..], |all| all), own.len());
            let (few, many) = if makers.len() < parents.len() {
                (makers, &**parents)
            } else {
                (&**parents, makers)
            };
            tried += few.len().max(1);
            ensure!(tried <= MOST_LINKS, "it has more than 20,000,000 links of tasks to files");
            let both = few.iter().filter(|task| many.binary_search(task).is_ok());
            own.extend(both.map(|&maker| (Some(maker), input)));
            if own.len() == before {
                let only = if let &[only] = makers { Some(only) } else { None };
                own.push((only.filter(|&only| infers && only != at), input));
            }
        }
        for &(maker, input) in &own {
            bytes += task.inputs[input].name.len() + maker.map_or(0, |maker| tasks[maker].id.len());
        }
        ensure!(bytes <= MOST_LINK_BYTES, "the names in its links add up to more than 1 GiB");
        // `why` follows the first few, and those that were made lead further.
        own.sort_by_key(|(maker, _)| maker.is_none());
        let read_from = sorted(own.iter().filter_map(|(maker, _)| *maker).collect());
        parents.retain(|parent| read_from.binary_search(parent).is_err());
        waits.push(parents.clone());
        *parents = sorted([&parents[..], &read_from].concat());
        reads.push(own);
    }
    let (order, looped) = sort(&parents);
    Ok(looped.is_none().then_some(Links { order, parents, reads, waits }))
}

/// Puts each node after its parents, and otherwise keeps their order. A cycle is broken at the
/// earliest node that waits. Also gives a node that lies on a cycle, if any does.
pub fn sort(parents: &[Vec<usize>]) -> (Vec<usize>, Option<usize>) {
    let mut children = vec![Vec::new(); parents.len()];
    for (child, parents) in parents.iter().enumerate() {
        parents.iter().for_each(|&parent| children[parent].push(child));
    }
    let mut awaited = Vec::from_iter(parents.iter().map(Vec::len));
    let mut ready: BinaryHeap<_> =
        (0..parents.len()).filter(|&node| awaited[node] == 0).map(Reverse).collect();
    let (mut order, mut looped, mut candidates) = (Vec::new(), None, 0..parents.len());
    loop {
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &child in &children[node] {
                ready.extend((awaited[child] == 1).then_some(Reverse(child)));
                awaited[child] = awaited[child].saturating_sub(1);
            }
        }
        let Some(stuck) = candidates.find(|&node| awaited[node] > 0) else {
            return (order, looped);
        };
        looped = looped.or_else(|| {
            let mut seen = vec![false; parents.len()];
            let up = |&node: &usize| parents[node].iter().copied().find(|&up| awaited[up] > 0);
            std::iter::successors(Some(stuck), up)
                .find(|&at| std::mem::replace(&mut seen[at], true))
        });
        awaited[stuck] = 0;
        ready.push(Reverse(stuck));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cycle_is_named_by_one_of_its_own_nodes() {
        assert_eq!(super::sort(&[vec![2], vec![], vec![1]]), (vec![1, 2, 0], None));
        assert_eq!(super::sort(&[vec![1], vec![2], vec![1]]), (vec![0, 1, 2], Some(1)));
    }
}
