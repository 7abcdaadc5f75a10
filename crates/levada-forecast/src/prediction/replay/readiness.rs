//! Which jobs have all that they read.

use crate::prediction::graph::Graph;

/// The links of a graph, turned round.
pub struct Followers {
    /// For each file, the jobs and the collections that wait for it.
    of_file: Vec<Vec<Follower>>,
    start: Readiness,
}

#[derive(Clone, Copy)]
enum Follower {
    Job(usize),
    Collection(usize),
}

/// How many files each job and each collection still lacks.
#[derive(Clone)]
pub struct Readiness {
    jobs: Vec<u32>,
    collections: Vec<u32>,
}

impl Followers {
    pub fn new(graph: &Graph) -> Self {
        let mut of_file = vec![Vec::new(); graph.files.len()];
        let mut follow = |files: &[usize], collections: &[u32], follower| {
            let is_awaited =
                |file: &&usize| graph.files[**file].maker.is_some() || collections[**file] > 0;
            let awaited = files.iter().filter(is_awaited);
            awaited.map(|&file| of_file[file].push(follower)).count() as u32
        };
        let mut collections = Vec::with_capacity(graph.files.len());
        for (at, file) in graph.files.iter().enumerate() {
            collections.push(follow(&file.members, &collections, Follower::Collection(at)));
        }
        let jobs = graph.jobs.iter().enumerate();
        let jobs = jobs.map(|(at, job)| follow(&job.reads, &collections, Follower::Job(at)));
        let start = Readiness { jobs: jobs.collect(), collections };
        Self { of_file, start }
    }

    /// With the jobs that wait for nothing.
    pub fn start(&self) -> (Readiness, Vec<usize>) {
        let ready = (0..self.start.jobs.len()).filter(|&job| self.start.jobs[job] == 0);
        (self.start.clone(), ready.collect())
    }

    /// Adds to `ready` the jobs that lacked only this file.
    pub fn complete(&self, file: usize, state: &mut Readiness, ready: &mut Vec<usize>) {
        let is_last = |lacking: &mut u32| {
            *lacking -= 1;
            *lacking == 0
        };
        for &follower in &self.of_file[file] {
            match follower {
                Follower::Job(job) => ready.extend(is_last(&mut state.jobs[job]).then_some(job)),
                Follower::Collection(collection) => {
                    if is_last(&mut state.collections[collection]) {
                        self.complete(collection, state, ready);
                    }
                }
            }
        }
    }
}
