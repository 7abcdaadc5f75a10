//! The equations of one component: `(exit + Σ rate) · value = gain + Σ rate · other value`.
//!
//! Neither method subtracts, so rates that differ by many orders lose no digits.

use super::Side;

/// Relative, and guaranteed.
const PRECISION: f64 = 1e-10;
/// An elimination that costs less than this is not worth avoiding.
const CHEAP: f64 = 1e7;
const MOST_CELLS: f64 = 5e7;
/// Bounds are looked at after so many sweeps.
const SWEEPS: usize = 8;

#[derive(Default)]
pub struct System {
    ends: Vec<usize>,
    columns: Vec<u32>,
    rates: Vec<f64>,
    exits: Vec<f64>,
    gains: Vec<f64>,
    values: Vec<f64>,
}

impl System {
    pub fn clear(&mut self) {
        self.ends.clear();
        self.columns.clear();
        [&mut self.rates, &mut self.exits, &mut self.gains].into_iter().for_each(Vec::clear);
    }

    pub fn link(&mut self, column: u32, rate: f64) {
        self.columns.push(column);
        self.rates.push(rate);
    }

    pub fn end_row(&mut self, exit: f64, gain: f64) {
        self.ends.push(self.columns.len());
        self.exits.push(exit);
        self.gains.push(gain);
    }

    fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row];
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.rates[range].iter().copied())
    }

    /// Also says whether these are the values, and not just bounds on them.
    pub fn solve(&mut self, side: Side, work: f64) -> (&[f64], bool) {
        let count = self.ends.len();
        if count == 1 {
            self.values.clear();
            self.values.push(self.gains[0] / self.exits[0]);
            return (&self.values, true);
        }
        let reach = |row: usize| self.row(row).map(move |(column, _)| column.abs_diff(row));
        let band = (0..count).flat_map(reach).max().unwrap_or(0);
        let (cells, cost) =
            (count as f64 * 2.0 * band as f64, count as f64 * (band as f64).powi(2));
        let can_eliminate = cells <= MOST_CELLS && cost <= 4.0 * work;
        if cost <= CHEAP
            && let Some(values) = self.eliminate(band)
        {
            self.values = values;
            return (&self.values, true);
        }
        // Iteration is mostly far quicker, so it gets as long as the elimination would take.
        let trial = cost / 4.0;
        let (bounds, is_exact) = self.iterate(side, if can_eliminate { trial } else { work });
        let eliminated = (can_eliminate && !is_exact).then(|| self.eliminate(band)).flatten();
        let is_exact = is_exact || eliminated.is_some();
        self.values = eliminated.unwrap_or(bounds);
        (&self.values, is_exact)
    }

    /// Gaussian elimination within the band, in the form of Grassmann, Taksar and Heyman: a pivot is
    /// the sum of what leaves its row. `None` if that underflows.
    fn eliminate(&self, band: usize) -> Option<Vec<f64>> {
        let (count, width) = (self.ends.len(), 2 * band + 1);
        let cell = |row: usize, column: usize| row * width + band + column - row;
        let mut matrix = vec![0.0; count * width];
        for row in 0..count {
            self.row(row).for_each(|(column, rate)| matrix[cell(row, column)] += rate);
        }
        let (mut exits, mut values) = (self.exits.clone(), self.gains.clone());
        let later = |row: usize| band.min(count - 1 - row);
        for pivot in 0..count {
            let (above, below) = matrix.split_at_mut((pivot + 1) * width);
            let onward = &mut above[cell(pivot, pivot + 1)..][..later(pivot)];
            let total = exits[pivot] + onward.iter().sum::<f64>();
            if total < f64::MIN_POSITIVE {
                return None;
            }
            onward
                .iter_mut()
                .chain([&mut exits[pivot], &mut values[pivot]])
                .for_each(|it| *it /= total);
            for row in pivot + 1..=pivot + later(pivot) {
                let own = &mut below[cell(row, pivot) - (pivot + 1) * width..];
                let rate = own[0];
                if rate > 0.0 {
                    own[1..].iter_mut().zip(&*onward).for_each(|(own, share)| *own += rate * share);
                    exits[row] += rate * exits[pivot];
                    values[row] += rate * values[pivot];
                }
            }
        }
        for row in (0..count).rev() {
            let onward = &matrix[cell(row, row + 1)..][..later(row)];
            values[row] += onward.iter().zip(&values[row + 1..]).map(|(a, b)| a * b).sum::<f64>();
        }
        values.iter().all(|value| value.is_finite()).then_some(values)
    }

    /// Value iteration with sure bounds, in Gauss-Seidel sweeps. What a row has still to gain is
    /// its chance of having stayed, times a number between the least and the greatest ratio of gain
    /// to exit in the last sweep. These ratios agree as soon as the chain has mixed, however rarely
    /// it is left.
    fn iterate(&self, side: Side, mut work: f64) -> (Vec<f64>, bool) {
        let count = self.ends.len();
        let total = |row: usize| self.exits[row] + self.row(row).map(|(_, rate)| rate).sum::<f64>();
        let shares: Vec<_> = (0..count).map(|row| 1.0 / total(row)).collect();
        // For each row, the last sweep's gain and exit, and the chance of having stayed.
        let mut latest = vec![[0.0, 0.0, 1.0_f64]; count];
        let (mut gained, mut is_first) = (vec![0.0; count], true);
        loop {
            for _ in 0..SWEEPS {
                for row in (0..count).rev() {
                    let mut sums =
                        if is_first { [self.gains[row], self.exits[row], 0.0] } else { [0.0; 3] };
                    for (column, rate) in self.row(row) {
                        let [gain, exit, stays] = latest[column];
                        sums =
                            [sums[0] + rate * gain, sums[1] + rate * exit, sums[2] + rate * stays];
                    }
                    let share = shares[row];
                    latest[row] = [sums[0] * share, sums[1] * share, sums[2] * share];
                    gained[row] += latest[row][0];
                }
                is_first = false;
            }
            work -= (SWEEPS * (self.columns.len() + count)) as f64;
            // A row with neither gain nor exit sets no bound.
            let ratios = || latest.iter().map(|[gain, exit, _]| gain / exit);
            let least = ratios().filter(|it| it.is_finite()).reduce(f64::min).unwrap_or(0.0);
            let most = ratios().filter(|it| !it.is_nan()).reduce(f64::max).unwrap_or(f64::INFINITY);
            let bound = |row: usize, rest: f64| match latest[row][2] {
                0.0 => gained[row],
                stays => gained[row] + stays * rest,
            };
            let is_tight = |row| bound(row, most) <= bound(row, least) * (1.0 + PRECISION);
            let is_exact = (0..count).all(is_tight);
            if is_exact || work <= 0.0 {
                let rest = if side == Side::Low { least } else { most };
                return ((0..count).map(|row| bound(row, rest)).collect(), is_exact);
            }
        }
    }
}
