//! Telling when a workflow's inputs have changed, and which of their files have finished arriving.

use super::listing::{Listing, list};
use super::remote::{Remote, Remotes, as_url};
use crate::Home;
use anyhow::Result;
use levada_inputs::Matches;
use levada_model::plan::Source;
use levada_model::{Digest, Plan, Stamp};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// The files that a run may take, where others are still being written.
#[derive(Debug, Default)]
pub struct Arrived {
    paths: FxHashSet<PathBuf>,
    /// Some that match are left for a later run.
    pub is_partial: bool,
}

impl Arrived {
    pub(crate) fn select(&self, listing: &mut Listing) -> Result<()> {
        if let Listing::Files(found, _) = listing {
            let all = found.iter().collect::<Result<Vec<_>>>()?;
            *found = Matches::pack(all.into_iter().filter(|it| self.paths.contains(&it.path)))?;
        }
        Ok(())
    }
}

pub enum Survey {
    /// Since the last survey that was `Changed`.
    Unchanged,
    /// A run now would lack something, which is named.
    Incomplete(String),
    Changed(Arrived),
}

pub struct Lookout {
    /// With every input optional.
    plan: Plan,
    required: Vec<bool>,
    home: Home,
    quiet_time: Duration,
    sightings: FxHashMap<PathBuf, Sighting>,
    /// What the latest run was given, with the version of each.
    taken: Option<FxHashMap<PathBuf, Digest>>,
}

#[derive(Clone, Copy)]
struct Sighting {
    version: Digest,
    /// When it was first seen to have that version.
    since: Instant,
    has_arrived: bool,
}

impl Lookout {
    /// A file has arrived once it has not changed for `quiet_time`, and nobody has it open to write.
    pub fn new(plan: &Plan, home: &Home, quiet_time: Duration) -> Self {
        let mut plan = plan.clone();
        let required = plan.inputs.iter_mut().map(|it| !std::mem::replace(&mut it.optional, true));
        let (required, sightings) = (required.collect(), FxHashMap::default());
        Self { plan, required, home: home.clone(), quiet_time, sightings, taken: None }
    }

    pub fn asks_s3(&self) -> bool {
        self.sightings.keys().any(|path| as_url(path).is_some())
            || self.plan.inputs.iter().any(|input| match &input.source {
                Source::Files { pattern, .. } => as_url(Path::new(pattern)).is_some(),
                _ => false,
            })
    }

    /// The run that was given the latest inputs did not come about.
    pub fn offer_again(&mut self) {
        self.taken = None;
    }

    pub fn survey(&mut self) -> Survey {
        // A sheet that is half written, or names a file that is yet to come, is no mistake here.
        self.look().unwrap_or_else(|error| Survey::Incomplete(format!("{error:#}")))
    }

    fn look(&mut self) -> Result<Survey> {
        let listings = list(&self.plan, &self.home, None)?;
        let (mut sightings, mut lack) = (FxHashMap::default(), None);
        for ((input, listing), &required) in
            self.plan.inputs.iter().zip(&listings).zip(&self.required)
        {
            let (paths, remotes) = files_of(&input.source, listing)?;
            let is_divisible = matches!(listing, Listing::Files(..));
            let mut has_any = !is_divisible && listing.count_up_to(1)? > 0;
            for path in paths {
                let sighting = self.sight(&path, remotes)?;
                // Leaving out what a run has taken before would take its results away.
                let was_taken = self.taken.as_ref().is_some_and(|taken| taken.contains_key(&path));
                if !sighting.has_arrived && (was_taken || !is_divisible) {
                    lack = Some(format!("{} is being written", path.display()));
                }
                has_any |= sighting.has_arrived;
                sightings.insert(path, sighting);
            }
            if required && !has_any {
                lack.get_or_insert_with(|| format!("the input `{}` has nothing yet", input.name));
            }
        }
        self.sightings = sightings;
        if let Some(lack) = lack {
            return Ok(Survey::Incomplete(lack));
        }
        let arrived = self.sightings.iter().filter(|(_, sighting)| sighting.has_arrived);
        let versions = arrived.map(|(path, sighting)| (path.clone(), sighting.version)).collect();
        if self.taken.as_ref() == Some(&versions) {
            return Ok(Survey::Unchanged);
        }
        let is_partial = versions.len() < self.sightings.len();
        let paths = self.taken.insert(versions).keys().cloned().collect();
        Ok(Survey::Changed(Arrived { paths, is_partial }))
    }

    fn sight(&self, path: &Path, remotes: Option<&Remotes>) -> Result<Sighting> {
        let remote = as_url(path).and_then(|url| remotes?.get(url));
        let files = if remote.is_some() { Vec::new() } else { stamps(path)? };
        let version = match remote {
            Some(Remote::File(file)) => Digest::of(file.object.version().as_bytes()),
            Some(Remote::Directory(files)) => {
                Digest::of_parts(files.iter().map(|(name, it)| name.clone() + &it.object.version()))
            }
            None => Digest::of_parts(files.iter().map(|file| format!("{file:?}"))),
        };
        let before = self.sightings.get(path).filter(|before| before.version == version);
        if let Some(&before) = before.filter(|before| before.has_arrived) {
            return Ok(before);
        }
        let since = before.map_or_else(Instant::now, |before| before.since);
        // Time stamps may come from another machine's clock, so they count only at the start.
        let long_ago = SystemTime::UNIX_EPOCH.elapsed()?.saturating_sub(self.quiet_time).as_nanos();
        let is_old = |(_, stamp): &(_, Stamp)| i128::from(stamp.changed_ns) < long_ago as i128;
        let is_quiet = since.elapsed() >= self.quiet_time
            || matches!(remote, Some(Remote::File(_)))
            || self.sightings.is_empty() && self.taken.is_none() && files.iter().all(is_old);
        let has_arrived =
            is_quiet && !files.iter().any(|(path, _)| levada_sys::is_being_written(path));
        Ok(Sighting { version, since, has_arrived })
    }
}

fn files_of<'a>(
    source: &Source,
    listing: &'a Listing,
) -> Result<(Vec<PathBuf>, Option<&'a Remotes>)> {
    let own = match source {
        Source::Lines { path } | Source::Rows { path, .. } if path.exists() => vec![path.clone()],
        _ => Vec::new(),
    };
    Ok(match listing {
        Listing::Files(found, remotes) => {
            (found.iter().map(|found| Ok(found?.path)).collect::<Result<_>>()?, Some(remotes))
        }
        Listing::Rows { sheet, remotes, .. } => {
            let mut paths = own;
            for row in sheet.rows()? {
                let named =
                    sheet.files_of(&row?, remotes)?.into_iter().filter_map(|(_, file)| file);
                paths.extend(named.map(|file| file.path));
            }
            (paths, Some(remotes))
        }
        _ => (own, None),
    })
}

/// Of a file, or of a directory and all in it.
fn stamps(path: &Path) -> Result<Vec<(PathBuf, Stamp)>> {
    let stamp = |entry: walkdir::Result<walkdir::DirEntry>| {
        let entry = entry?;
        let stamp = Stamp::from(&entry.metadata()?);
        Ok((entry.into_path(), stamp))
    };
    walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .map(stamp)
        .collect()
}
