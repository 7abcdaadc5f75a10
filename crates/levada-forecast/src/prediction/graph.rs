//! The activations that a run will execute, and the files between them.

use levada_model::StepId;

/// Jobs and files are named by their positions. A job comes after those whose files it reads.
#[derive(Default)]
pub struct Graph {
    pub jobs: Vec<Job>,
    pub files: Vec<File>,
    /// What is copied to `results/` at the end.
    pub delivered_bytes: u64,
}

pub struct Job {
    pub step: StepId,
    pub reads: Vec<usize>,
    pub writes: std::ops::Range<usize>,
}

#[derive(Default)]
pub struct File {
    pub bytes: u64,
    /// `None` for what is there before the run, and for a collection.
    pub maker: Option<usize>,
    /// For a collection. As a file of its own, it spares each reader a link to each member.
    pub members: Vec<usize>,
}

impl Graph {
    pub fn add_existing(&mut self, bytes: u64) -> usize {
        self.files.push(File { bytes, ..File::default() });
        self.files.len() - 1
    }

    pub fn add_collection(&mut self, members: Vec<usize>) -> usize {
        self.files.push(File { bytes: self.bytes(members.iter().copied()), maker: None, members });
        self.files.len() - 1
    }

    /// Returns the files that it writes, which have these sizes.
    pub fn add_job(
        &mut self,
        step: StepId,
        reads: Vec<usize>,
        written: impl IntoIterator<Item = u64>,
    ) -> std::ops::Range<usize> {
        let (first, maker) = (self.files.len(), Some(self.jobs.len()));
        self.files.extend(written.into_iter().map(|bytes| File {
            bytes,
            maker,
            ..File::default()
        }));
        self.jobs.push(Job { step, reads, writes: first..self.files.len() });
        first..self.files.len()
    }

    pub fn bytes(&self, files: impl Iterator<Item = usize>) -> u64 {
        files.fold(0, |sum, file| self.files[file].bytes.saturating_add(sum))
    }

    /// The longest chain of jobs, from its first, if each takes so long.
    pub fn longest_path(&self, seconds: impl Fn(usize) -> f64) -> Vec<usize> {
        let later = |a: Option<(f64, usize)>, b| if b > a { b } else { a };
        // For each file, when it is complete and which job completes it.
        let mut ready = Vec::with_capacity(self.files.len());
        let (mut before, mut last) = (Vec::with_capacity(self.jobs.len()), None);
        for (at, job) in self.jobs.iter().enumerate() {
            for file in &self.files[ready.len()..job.writes.start] {
                ready.push(file.members.iter().map(|&member| ready[member]).fold(None, later));
            }
            let awaited = job.reads.iter().map(|&file| ready[file]).fold(None, later);
            let end = Some((awaited.map_or(0.0, |(time, _)| time) + seconds(at), at));
            ready.resize(job.writes.end, end);
            before.push(awaited.map(|(_, job)| job));
            last = later(last, end);
        }
        let mut path: Vec<_> =
            std::iter::successors(last.map(|(_, job)| job), |&job| before[job]).collect();
        path.reverse();
        path
    }
}
