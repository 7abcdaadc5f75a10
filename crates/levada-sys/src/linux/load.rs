//! How busy the whole machine is.

use std::io::{BufRead, BufReader};

/// What all cores have spent since the machine started, in clock ticks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuTime {
    busy: u64,
    total: u64,
}

impl CpuTime {
    pub fn now() -> Option<Self> {
        let file = std::fs::File::open("/proc/stat").ok()?;
        Self::parse(&BufReader::new(file).lines().next()?.ok()?)
    }

    /// Guests' times follow the first eight, and are also within them.
    fn parse(line: &str) -> Option<Self> {
        let words = line.strip_prefix("cpu ")?.split_whitespace().take(8);
        let ticks: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let (total, idle_or_waiting) = (ticks.iter().sum(), ticks.get(3)? + ticks.get(4)?);
        Some(Self { busy: total - idle_or_waiting, total })
    }

    pub fn busy_share_since(self, earlier: Self) -> Option<f64> {
        let total = self.total.checked_sub(earlier.total).filter(|&ticks| ticks > 0)?;
        Some((self.busy.saturating_sub(earlier.busy) as f64 / total as f64).min(1.0))
    }
}

/// Caches that the kernel can give up count as free.
pub fn used_memory_share() -> Option<f64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let amount = |name| {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    Some(1.0 - amount("MemAvailable:")? / amount("MemTotal:")?).filter(|share| share.is_finite())
}

#[cfg(test)]
mod tests {
    use super::CpuTime;

    #[test]
    fn idling_and_waiting_are_not_work() {
        let times = ["cpu  10 0 10 50 5 0 0 0 7 0", "cpu  30 0 15 120 10 0 0 0 9 0"];
        let [Some(before), Some(after)] = times.map(CpuTime::parse) else { panic!("not read") };
        assert_eq!(after.busy_share_since(before), Some(0.25));
        assert_eq!(after.busy_share_since(after), None);
    }
}
