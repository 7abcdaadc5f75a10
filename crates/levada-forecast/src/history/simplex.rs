//! Minimising a function of a few numbers without its derivatives, after Nelder and Mead.

const FIRST_STEP: f64 = 0.4;
const TOLERANCE: f64 = 1e-7;
const MOST_ROUNDS: usize = 500;

/// The lowest point that is found from the origin. Where `cost` is NaN, it counts as infinite.
pub fn minimise(dimensions: usize, cost: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    if dimensions == 0 {
        return Vec::new();
    }
    let priced = |point: Vec<f64>| (cost(&point).min(f64::INFINITY), point);
    let corner = |own| (0..dimensions).map(|at| if at == own { FIRST_STEP } else { 0.0 }).collect();
    let mut corners: Vec<_> = (0..=dimensions).map(corner).map(priced).collect();
    for _ in 0..MOST_ROUNDS {
        corners.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (rest, worst) = (&corners[..dimensions], &corners[dimensions]);
        if worst.0 - rest[0].0 < TOLERANCE || rest[0].0.is_infinite() {
            break;
        }
        let average = |at| rest.iter().map(|it| it.1[at]).sum::<f64>() / dimensions as f64;
        let centre = Vec::from_iter((0..dimensions).map(average));
        let towards_worst = |share| priced(between(&centre, &worst.1, share));
        let mirrored = towards_worst(-1.0);
        let next = if mirrored.0 < rest[0].0 {
            std::cmp::min_by(mirrored, towards_worst(-2.0), |a, b| a.0.total_cmp(&b.0))
        } else if mirrored.0 < rest[dimensions - 1].0 {
            mirrored
        } else {
            towards_worst(if mirrored.0 < worst.0 { -0.5 } else { 0.5 })
        };
        if next.0 < worst.0 {
            corners[dimensions] = next;
        } else {
            let best = rest[0].1.clone();
            corners[1..].iter_mut().for_each(|it| *it = priced(between(&best, &it.1, 0.5)));
        }
    }
    corners.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1).unwrap_or_default()
}

fn between(from: &[f64], to: &[f64], share: f64) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
}
