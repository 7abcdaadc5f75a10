//! Exact sums over ancestors: 64 risky activations at a time are passed down the edges as bits.

use super::Dag;

pub fn hazards_above(dag: &Dag, own: &[f64], risky: &[u32]) -> Vec<f64> {
    let mut above = vec![0.0; dag.len()];
    let mut sets = vec![0_u64; dag.len()];
    for block in risky.chunks(64) {
        let sums = sums_by_byte(block, own);
        sets.fill(0);
        block.iter().enumerate().for_each(|(bit, &node)| sets[node as usize] = 1 << bit);
        for node in block[0]..dag.len() as u32 {
            let set = dag.parents(node).iter().fold(0, |set, &up| set | sets[up as usize]);
            if set != 0 {
                sets[node as usize] |= set;
                let parts = set.to_le_bytes().into_iter().zip(&sums);
                above[node as usize] += parts.map(|(byte, of)| of[byte as usize]).sum::<f64>();
            }
        }
    }
    above
}

/// For each byte of a set and each value of it, the hazard of its members.
fn sums_by_byte(block: &[u32], own: &[f64]) -> [[f64; 256]; 8] {
    let mut sums = [[0.0; 256]; 8];
    for (sums, nodes) in sums.iter_mut().zip(block.chunks(8)) {
        for byte in 1..1_usize << nodes.len() {
            let lowest = nodes[byte.trailing_zeros() as usize];
            sums[byte] = sums[byte & (byte - 1)] + own[lowest as usize];
        }
    }
    sums
}
