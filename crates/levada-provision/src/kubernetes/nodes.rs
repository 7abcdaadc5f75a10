//! The largest worker, where the profile does not say.

use super::text;
use crate::terms::MIB;
use levada_model::fleet::Capacity;
use levada_settings::Profile;
use serde_json::Value;

/// For a user who may not list the nodes.
const MODEST: Capacity = Capacity { cpus: 2, memory: 4096 * MIB, gpus: 0 };

pub fn gpu_resource(profile: &Profile) -> &str {
    profile.gpu_resource.as_deref().unwrap_or("nvidia.com/gpu")
}

/// The profile may ask for more than any node has, since a cluster can add nodes on demand.
pub fn largest(nodes: &[Value], profile: &Profile) -> Capacity {
    let size = |node: &Value| {
        let amount = |name: &str| quantity(text(&node["status"]["allocatable"][name]));
        // Every node has pods of its own, so a worker that wants all of one never starts.
        Some(Capacity {
            cpus: ((amount("cpu")? * 0.75) as u32).max(1),
            memory: (amount("memory")? * 0.75) as u64 / MIB * MIB,
            gpus: amount(gpu_resource(profile)).unwrap_or(0.0) as u32,
        })
    };
    let sizes = nodes.iter().filter(|node| node["spec"]["unschedulable"] != true).filter_map(size);
    let node = sizes.max_by_key(|size| (size.gpus, size.cpus, size.memory)).unwrap_or(MODEST);
    Capacity {
        cpus: profile.cpus.map_or(node.cpus, u32::from),
        memory: profile.memory.unwrap_or(node.memory),
        gpus: profile.gpus.unwrap_or(node.gpus),
    }
}

/// Such as `3920m` or `16384Ki`.
fn quantity(text: &str) -> Option<f64> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => 1.0,
        ("m", _) => 0.001,
        (_, Some(prefix)) => 1024_f64.powi(1 + "KMGTPE".find(prefix)? as i32),
        (prefix, _) => 1000_f64.powi(1 + "kMGTPE".find(prefix)? as i32),
    };
    Some(number.parse::<f64>().ok()? * unit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_worker_leaves_part_of_the_largest_node() {
        let node = |cpu, memory| json!({"status": {"allocatable": {"cpu": cpu, "memory": memory}}});
        let nodes = [node("2", "4G"), node("15890m", "67108864Ki")];
        let expected = Capacity { cpus: 11, memory: 48 << 30, gpus: 0 };
        assert_eq!(largest(&nodes, &Profile::default()), expected);
        let profile = Profile { gpus: Some(1), ..Profile::default() };
        assert_eq!(largest(&[], &profile), Capacity { gpus: 1, ..MODEST });
    }
}
