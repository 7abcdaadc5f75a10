//! What `sinfo` says of the nodes that a profile can get.

use crate::terms::MIB;
use anyhow::{Result, bail};
use levada_model::fleet::Capacity;
use levada_settings::Profile;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub const QUESTION: [&str; 4] =
    ["--all", "--Node", "--noheader", "--format=%P|%N|%n|%c|%B|%m|%l|%G|%f"];
/// Where Slurm has not been told how much memory the nodes have.
const ASSUMED_PER_CPU: u64 = 2048 * MIB;

pub struct Partition {
    /// Within the profile's limits. The commonest kind without GPUs comes first.
    pub shapes: Vec<Capacity>,
    pub memory_per_cpu: u64,
    pub knows_memory: bool,
    pub longest: Option<Duration>,
    /// Each node's name, and its host's.
    names: Vec<(String, String)>,
}

struct Node<'a> {
    partition: &'a str,
    name: &'a str,
    host: &'a str,
    size: Capacity,
    longest: Option<Duration>,
    features: &'a str,
}

impl Partition {
    pub fn read(answer: &str, profile: &Profile) -> Result<Self> {
        let resource = profile.gpu_resource.as_deref().unwrap_or("gpu");
        let all = Vec::from_iter(answer.lines().filter_map(|line| Node::read(line, resource)));
        let mut nodes = Vec::from_iter(all.iter().filter(|node| match &profile.partition {
            Some(names) => names.split(',').any(|it| it == node.partition.trim_end_matches('*')),
            None => node.partition.ends_with('*'),
        }));
        if nodes.is_empty() {
            let known =
                BTreeSet::from_iter(all.iter().map(|it| it.partition.trim_end_matches('*')));
            let known = Vec::from_iter(known).join(", ");
            let which = profile.partition.as_ref().map(|name| format!("partition `{name}`"));
            let which = which.unwrap_or("default partition".into());
            bail!("Slurm has no {which}; set `partition` in the profile to one of: {known}");
        }
        let names = nodes.iter().map(|node| (node.name.into(), node.host.into())).collect();
        // A constraint that is more than a plain list is left to Slurm.
        let suits = |node: &&Node| profile.constraint.iter().all(|it| node.satisfies(it));
        if nodes.iter().any(suits) {
            nodes.retain(suits);
        }

        let knows_memory = nodes.iter().any(|node| node.size.memory > MIB);
        let mut counts = BTreeMap::<_, usize>::new();
        for Capacity { cpus, memory, gpus } in nodes.iter().map(|node| node.size) {
            let assumed = profile.memory.unwrap_or(u64::from(cpus) * ASSUMED_PER_CPU);
            let memory = if knows_memory { memory } else { assumed };
            *counts.entry((cpus, memory, gpus)).or_default() += 1;
        }
        let mut kinds = Vec::from_iter(counts);
        kinds.sort_by_key(|&((.., gpus), count)| (gpus > 0, Reverse(count)));
        let shapes = kinds.iter().map(|&((cpus, memory, gpus), _)| Capacity {
            cpus: profile.cpus.map_or(cpus, |most| cpus.min(most.get())),
            memory: profile.memory.map_or(memory, |most| memory.min(most)),
            gpus: profile.gpus.map_or(gpus, |most| gpus.min(most)),
        });
        let ((cpus, memory, _), _) = kinds[0];
        Ok(Self {
            shapes: shapes.collect(),
            // Sites often hold some back for the system, which `sinfo` does not show.
            memory_per_cpu: memory / 10 * 9 / u64::from(cpus),
            knows_memory,
            longest: nodes.iter().filter_map(|node| node.longest).min(),
            names,
        })
    }

    /// `--exclude` knows only the names of nodes, and refuses any other.
    pub fn node_of(&self, machine: &str) -> Option<&str> {
        let is_it = |name: &str| name.split('.').next() == machine.split('.').next();
        let mut names = self.names.iter();
        names.find(|(node, host)| is_it(node) || is_it(host)).map(|(node, _)| node.as_str())
    }
}

impl<'a> Node<'a> {
    fn read(line: &'a str, gpu_resource: &str) -> Option<Self> {
        let fields: [&str; 9] = Vec::from_iter(line.splitn(9, '|')).try_into().ok()?;
        let [partition, name, host, cpus, most_cpus, memory, longest, resources, features] = fields;
        let size = Capacity {
            cpus: cpus.parse::<u32>().ok()?.min(most_cpus.parse().unwrap_or(u32::MAX)).max(1),
            memory: memory.parse::<u64>().ok()? * MIB,
            gpus: resources.split(',').filter_map(|entry| count_of(entry, gpu_resource)).sum(),
        };
        Some(Self { partition, name, host, size, longest: super::read_time(longest), features })
    }

    fn satisfies(&self, constraint: &str) -> bool {
        let has = |feature| self.features.split(',').any(|own| own == feature);
        constraint.split('|').any(|choice| choice.split(['&', ',']).all(has))
    }
}

/// An entry is like `gpu:2` or `gpu:a100:4(S:0-1)`.
fn count_of(entry: &str, resource: &str) -> Option<u32> {
    let rest = entry.split('(').next()?.strip_prefix(resource)?.strip_prefix(':')?;
    rest.rsplit(':').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "\
main*|g1|g1|32|UNLIMITED|4000|2-00:00:00|gpu:a100:4(S:0,1),gpu:t4:1,mps:200|ib
main*|f1|f1|16|UNLIMITED|9000|2-00:00:00|(null)|fat,ib
main*|c1|host1.example|64|60|2000|2-00:00:00|(null)|(null)
main*|c2|host2.example|64|60|2000|2-00:00:00|(null)|(null)
old|o1|o1|2|UNLIMITED|1|30:00|(null)|(null)";

    fn shapes(profile: Profile) -> Vec<(u32, u64, u32)> {
        let shapes = Partition::read(ANSWER, &profile).unwrap().shapes;
        shapes.iter().map(|shape| (shape.cpus, shape.memory / MIB, shape.gpus)).collect()
    }

    #[test]
    fn shapes_are_those_of_real_nodes_within_the_profile() {
        let usual = Profile::default;
        assert_eq!(shapes(usual()), [(60, 2000, 0), (16, 9000, 0), (32, 4000, 5)]);
        let (memory, gpu_resource) = (Some(5000 * MIB), Some("gpu:a100".into()));
        let profile = Profile { memory, gpu_resource, constraint: Some("ib".into()), ..usual() };
        assert_eq!(shapes(profile), [(16, 5000, 0), (32, 4000, 4)]);
        assert_eq!(shapes(Profile { partition: Some("old".into()), ..usual() }), [(2, 4096, 0)]);
    }

    #[test]
    fn times_and_host_names_are_read() {
        let main = Partition::read(ANSWER, &Profile::default()).unwrap();
        assert_eq!(main.longest, Some(Duration::from_secs(2 * 86_400)));
        assert_eq!(["host2", "c1", "x"].map(|it| main.node_of(it)), [Some("c2"), Some("c1"), None]);
    }
}
