//! Estimated sums over ancestors, by Cohen's method. Each activation draws exponential delays at the
//! rate of its hazard. The least delay among a set is exponential at the rate of the set's sum, and
//! a minimum does not mind meeting a member twice.

use super::Dag;

/// The relative standard error is `1 / sqrt(DRAWS - 2)`.
const DRAWS: usize = 128;
/// So many are passed down at once, which fills a cache line.
const LANES: usize = 16;

pub fn hazards_above(dag: &Dag, own: &[f64]) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut least = vec![[f32::INFINITY; LANES]; dag.len()];
    let mut sums = vec![0.0; dag.len()];
    for _ in 0..DRAWS / LANES {
        for node in 0..dag.len() {
            let mut delays = [f32::INFINITY; LANES];
            for &parent in dag.parents(node as u32) {
                let theirs = &least[parent as usize];
                delays = std::array::from_fn(|lane| delays[lane].min(theirs[lane]));
            }
            sums[node] += f64::from(delays.iter().sum::<f32>());
            if own[node] > 0.0 {
                let mean = (1.0 / own[node]) as f32;
                for delay in &mut delays {
                    // The least of a million draws lies near 0, where single floats are too coarse.
                    let uniform = random.f64() as f32;
                    if uniform * mean < *delay {
                        *delay = delay.min(-(-uniform).ln_1p() * mean);
                    }
                }
            }
            least[node] = delays;
        }
    }
    sums.into_iter().map(|sum| (DRAWS - 1) as f64 / sum).collect()
}
