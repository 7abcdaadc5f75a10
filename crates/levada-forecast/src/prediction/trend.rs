//! How one quantity of a step grows with the size of its input.
//!
//! A straight line gives the shape. Where the observations say little of its slope, the slope leans
//! toward a prior. The line is then moved to the median of the observations that are most like the
//! activation in question, so that neither a bend nor one bad run spoils it.

use super::ranges::Doubt;

/// A run with no more observations than this has each as a cell of its own.
const FEW: usize = 12;
/// A line that explains this share of the variance (a correlation of 0.75) needs no prior.
const CONVINCING: f64 = 0.5625;
const CELLS_TO_CONVINCE: f64 = 4.0;
/// Such a line is not moved beyond the largest size, nor one that explains this much beyond the mean.
const TIGHT: f64 = 0.98;
/// The move fades out over this share of the size.
const RETURN_TO_LINE: f64 = 0.1;
const PRIOR_DEVIATION: f64 = 0.7;
/// Short of convincing evidence, nothing grows much faster than its input.
const MOST_GROWTH: f64 = 1.2;
/// No measurement is trusted further than this.
const LEAST_NOISE: f64 = 0.03;
/// A cell's weight falls by a factor of e over this much of the logarithm of size,
const SIZE_REACH: f64 = 0.4;
/// and of the logarithm of its run's activations: wide runs contend as wide runs did.
const WIDTH_REACH: f64 = 1.0;
/// Scatter is judged from further afield than the level is.
const SCATTER_REACH: f64 = 1.0;
/// The scatter that is assumed until the observations say otherwise.
const USUAL_SCATTER: f64 = 0.1;
/// The doubt that each e-fold step beyond the observed sizes adds.
const BENDING: f64 = 0.08;

/// One run's input sizes, each with the quantity.
pub type Series = Vec<(f64, f64)>;

#[derive(Clone, Debug)]
pub struct Trend {
    /// By size.
    cells: Vec<Cell>,
    shape: Shape,
    /// One for each cell.
    knots: Vec<Knot>,
    /// The deviation of a single activation's logarithm from its cell's.
    noise: f64,
}

/// The mean of some of one run's observations that are alike in size.
#[derive(Clone, Copy, Debug)]
struct Cell {
    size: f64,
    value: f64,
    /// The cells of each run have 1 between them.
    weight: f64,
    run_width: f64,
    /// The cells of a wide run vote together, with their mean: its total is what is predicted.
    voter: usize,
}

/// The line through the mean. `growth` is the share of the value there that is due to the size.
#[derive(Clone, Copy, Debug)]
struct Shape {
    size: f64,
    value: f64,
    growth: f64,
    growth_deviation: f64,
    /// Beyond this size the line holds as it is.
    trusted_from: f64,
}

#[derive(Clone, Copy, Debug)]
struct Knot {
    level: f64,
    scatter: f64,
}

impl Trend {
    /// `prior_growth` is 0 for what is usually constant, and 1 for what is usually proportional.
    pub fn fit(runs: &[Series], prior_growth: f64) -> Option<Self> {
        let mut runs: Vec<Series> = runs.iter().filter(|run| !run.is_empty()).cloned().collect();
        runs.iter_mut().for_each(|run| run.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let mut cells = Vec::new();
        for run in &runs {
            let first = cells.len();
            let voter = |at| if run.len() <= FEW { first + at } else { first };
            cells
                .extend(groups(run).enumerate().map(|(at, it)| Cell::of(it, run.len(), voter(at))));
        }
        cells.sort_by(|a, b| a.size.total_cmp(&b.size));
        let shape = Shape::fit(&cells, prior_growth)?;
        let noise = shape.noise_within(runs.iter().flat_map(|run| groups(run)));
        Some(Self { cells, shape, knots: Vec::new(), noise }.anchored(|cell| cell.weight))
    }

    /// The same for a run with so many activations of the step.
    pub fn for_run_of(&self, activations: usize) -> Self {
        let distance = |cell: &Cell| (cell.run_width / activations.max(1) as f64).ln().abs();
        self.clone().anchored(|cell| cell.weight * (-distance(cell) / WIDTH_REACH).exp())
    }

    pub fn at(&self, size: f64) -> f64 {
        let size = size + 1.0;
        let faded = ((size / self.shape.trusted_from - 1.0) / RETURN_TO_LINE).clamp(0.0, 1.0);
        self.shape.at(size) * (faded + (1.0 - faded) * self.knot(size).level)
    }

    pub fn doubt(&self, size: f64) -> Doubt {
        let (size, Shape { growth_deviation, .. }) = (size + 1.0, self.shape);
        let nearest = size.clamp(self.cells[0].size, self.cells[self.cells.len() - 1].size);
        let reach = (size - nearest).abs() / self.shape.size / self.shape.relative(size);
        let beyond = (growth_deviation * reach).ln_1p().hypot(BENDING * (size / nearest).ln());
        Doubt::new(self.knot(size).scatter.hypot(beyond), self.noise)
    }

    /// The least and the greatest value of its cells.
    pub fn extremes(&self) -> (f64, f64) {
        let values = self.cells.iter().map(|cell| cell.value);
        values.fold((f64::INFINITY, 0.0), |(least, most), it| (least.min(it), most.max(it)))
    }

    fn knot(&self, size: f64) -> Knot {
        let next = self.cells.partition_point(|cell| cell.size < size);
        if next == 0 || next == self.cells.len() {
            return self.knots[next.saturating_sub(1)];
        }
        let (low, high) = (self.cells[next - 1].size, self.cells[next].size);
        let (before, after) = (self.knots[next - 1], self.knots[next]);
        let between = |a: f64, b: f64| a + (b - a) * (size - low) / (high - low);
        Knot {
            level: between(before.level, after.level),
            scatter: between(before.scatter, after.scatter),
        }
    }

    fn anchored(mut self, weight: impl Fn(&Cell) -> f64) -> Self {
        let misses = |size: f64, reach: f64| {
            let near = move |cell: &Cell| (-(cell.size / size).ln().abs() / reach).exp();
            let (shape, weight) = (self.shape, &weight);
            self.cells.iter().map(move |it| (shape.miss(it.size, it.value), weight(it) * near(it)))
        };
        let knot = |at: &Cell| {
            let mut votes = vec![(0.0, 0.0); self.cells.len()];
            for ((miss, weight), cell) in misses(at.size, SIZE_REACH).zip(&self.cells) {
                votes[cell.voter].0 += miss * weight;
                votes[cell.voter].1 += weight;
            }
            let cast = votes.into_iter().filter(|vote| vote.1 > 0.0);
            let level = median(cast.map(|(sum, weight)| (sum / weight, weight)).collect());
            Knot { level, scatter: scatter(&Vec::from_iter(misses(at.size, SCATTER_REACH)), level) }
        };
        self.knots = self.cells.iter().map(knot).collect();
        self
    }
}

fn groups(run: &[(f64, f64)]) -> impl Iterator<Item = &[(f64, f64)]> {
    let count = if run.len() <= FEW { run.len() } else { (run.len() / 16).clamp(4, 16) };
    (0..count).map(move |at| &run[at * run.len() / count..(at + 1) * run.len() / count])
}

impl Cell {
    fn of(group: &[(f64, f64)], run_width: usize, voter: usize) -> Self {
        let (count, run_width) = (group.len() as f64, run_width as f64);
        let (size, value) = group.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        // One byte more keeps an empty input on the logarithmic scale.
        Self {
            size: size / count + 1.0,
            value: value / count,
            weight: count / run_width,
            run_width,
            voter,
        }
    }
}

impl Shape {
    fn fit(cells: &[Cell], prior: f64) -> Option<Self> {
        let heaviest = cells.iter().map(|cell| cell.weight).reduce(f64::max)?;
        let sum = |term: &dyn Fn(&Cell) -> f64| {
            cells.iter().map(|cell| cell.weight / heaviest * term(cell)).sum::<f64>()
        };
        let count = sum(&|_| 1.0);
        let (size, value) = (sum(&|cell| cell.size) / count, sum(&|cell| cell.value) / count);
        let x = |cell: &Cell| cell.size / size - 1.0;
        let y = |cell: &Cell| if value > 0.0 { cell.value / value - 1.0 } else { 0.0 };
        let (xx, xy, yy) =
            (sum(&|it| x(it) * x(it)), sum(&|it| x(it) * y(it)), sum(&|it| y(it) * y(it)));
        let slope = if xx > 1e-18 { xy / xx } else { 0.0 };
        let variance = ((yy - slope * xy).max(0.0) + LEAST_NOISE.powi(2) / 2.0) / (count - 0.5);
        if count >= CELLS_TO_CONVINCE - 1e-9 && slope > 0.0 && slope * xy > CONVINCING * yy {
            let growth_deviation = (variance / xx).sqrt();
            let trusted_from = if slope * xy > TIGHT * yy { size } else { cells.last()?.size };
            return Some(Self { size, value, growth: slope, growth_deviation, trusted_from });
        }
        let precision = xx / variance + PRIOR_DEVIATION.powi(-2);
        let growth = (xy / variance + prior * PRIOR_DEVIATION.powi(-2)) / precision;
        let (growth, growth_deviation) = (growth.clamp(0.0, MOST_GROWTH), precision.powf(-0.5));
        Some(Self { size, value, growth, growth_deviation, trusted_from: f64::INFINITY })
    }

    /// A steep line would fall below zero for small inputs.
    fn relative(&self, size: f64) -> f64 {
        let scale = size / self.size;
        (1.0 + self.growth * (scale - 1.0)).max(0.1 * scale.min(1.0))
    }

    fn at(&self, size: f64) -> f64 {
        self.value * self.relative(size)
    }

    fn miss(&self, size: f64, value: f64) -> f64 {
        if self.value > 0.0 { value / self.at(size) } else { 1.0 }
    }

    fn noise_within<'a>(&self, groups: impl Iterator<Item = &'a [(f64, f64)]>) -> f64 {
        let (mut squares, mut count) = (0.0, 0);
        for group in groups {
            let misses = group.iter().map(|&(size, value)| self.miss(size + 1.0, value));
            let mean = misses.clone().sum::<f64>() / group.len() as f64;
            squares += misses.map(|miss| log_ratio(miss, mean).powi(2)).sum::<f64>();
            count += group.len() - 1;
        }
        (squares / count.max(1) as f64).sqrt()
    }
}

/// Bounded, since clocks round short times down to nothing.
fn log_ratio(a: f64, b: f64) -> f64 {
    if a == b { 0.0 } else { (a / b).ln().clamp(-2.0, 2.0) }
}

/// Of values with their weights.
fn median(mut weighted: Vec<(f64, f64)>) -> f64 {
    weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let half = weighted.iter().map(|it| it.1).sum::<f64>() / 2.0;
    let (mut passed, mut before) = (0.0, None);
    for (value, weight) in weighted {
        let middle = passed + weight / 2.0;
        if middle >= half {
            let between = |(low, at)| low + (value - low) * (half - at) / (middle - at);
            return before.map_or(value, between);
        }
        (passed, before) = (passed + weight, Some((value, middle)));
    }
    before.map_or(1.0, |(value, _)| value)
}

fn scatter(weighted: &[(f64, f64)], level: f64) -> f64 {
    let heaviest = weighted.iter().map(|it| it.1).fold(f64::MIN_POSITIVE, f64::max);
    let (mut squares, mut count) = (USUAL_SCATTER.powi(2) / 2.0, -0.5);
    for &(miss, weight) in weighted {
        squares += weight / heaviest * log_ratio(miss, level).powi(2);
        count += weight / heaviest;
    }
    (squares / count.max(0.5)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn runs_of_one(points: &[(f64, f64)]) -> Vec<Series> {
        points.iter().map(|&point| vec![point]).collect()
    }

    #[test]
    fn a_clear_line_is_followed_far_beyond_the_observations() {
        let points = [1e6, 2e6, 4e6, 8e6].map(|size| (size, 3.0 + size / 1e6));
        let trend = Trend::fit(&runs_of_one(&points), 0.0).unwrap();
        assert!((trend.at(1e8) - 103.0).abs() < 1e-3);
        assert!(trend.doubt(1e8).shared > 2.0 * trend.doubt(4e6).shared);
    }

    #[test]
    fn one_size_says_nothing_of_growth_but_two_do() {
        let at_tenfold = |points: &[_]| Trend::fit(&runs_of_one(points), 1.0).unwrap().at(1e7);
        assert!((at_tenfold(&[(1e6, 2.0)]) - 20.0).abs() < 1e-3);
        assert!((at_tenfold(&[(1e6, 2.0), (5e5, 2.0)]) - 2.0).abs() < 0.3);
    }

    #[test]
    fn one_bad_run_is_outvoted() {
        let trend = Trend::fit(&runs_of_one(&[(9.0, 1.0), (9.0, 50.0), (9.0, 1.0)]), 0.6).unwrap();
        assert!((trend.at(9.0) - 1.0).abs() < 1e-9);
    }

    #[test]
    fn a_wide_run_is_like_the_wide_runs_before_it() {
        let trend = Trend::fit(&[vec![(9.0, 1.0); 4], vec![(9.0, 5.0); 100]], 0.6).unwrap();
        let at = |activations| trend.for_run_of(activations).at(9.0).round();
        assert_eq!((at(3), at(500)), (1.0, 5.0));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]
        #[test]
        fn any_observations_give_a_finite_answer(
            runs in prop::collection::vec(prop::collection::vec((0_u32..60, 0_u32..60), 1..30), 1..5),
            size in 0_u32..60,
            activations in 0_usize..1_000_000,
        ) {
            let spread = |power: u32| (1_u64 << power) as f64 - 1.0;
            let series = |run: &Vec<_>| run.iter().map(|&(x, y)| (spread(x), spread(y))).collect();
            let runs: Vec<Series> = runs.iter().map(series).collect();
            let trend = Trend::fit(&runs, 0.6).unwrap().for_run_of(activations);
            let (value, doubt) = (trend.at(spread(size)), trend.doubt(spread(size)));
            prop_assert!(value.is_finite() && value >= 0.0);
            prop_assert!(doubt.shared.is_finite() && doubt.own.is_finite());
        }
    }
}
