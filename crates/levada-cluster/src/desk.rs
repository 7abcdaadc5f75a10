//! What clients may ask of the servers, whether over a link or over HTTP. It needs only the journal,
//! so a server learns of it in its next round.

use crate::Refused;
use crate::registry::{Edition, Package, Start};
use anyhow::{Context, Result, bail, ensure};
use levada_engine::Home;
use levada_journal::{Journal, NewSubmission, Progress, Version};
use levada_model::record::{RunId, Tally};
use levada_model::{Digest, Identity, Plan};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

const IDLE_JOURNALS: usize = 8;
const KEPT_EDITIONS: usize = 64;

/// By name and version.
type Editions = BTreeMap<(String, u32), Arc<Edition>>;

/// A client's mistake is a [`Refused`].
#[derive(Clone)]
pub struct Desk {
    home: Home,
    idle: Arc<Mutex<Vec<Journal>>>,
    editions: Arc<Mutex<Editions>>,
}

impl Desk {
    /// So many runs can be started in one call.
    pub const MOST_STARTS: usize = 1000;

    pub fn new(home: Home) -> Self {
        Self { home, idle: Arc::default(), editions: Arc::default() }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// If it equals the latest version of its name, that is returned.
    pub fn publish(&self, package: &Package, by: &str) -> Result<Version> {
        let (plan, bytes) = (Edition::unpack(package, &self.home)?.outline()?, package.to_bytes()?);
        let draft = Version {
            name: package.name.clone(),
            version: 0,
            digest: Digest::of(&bytes).to_string(),
            published: levada_model::clock::now(),
            by: by.to_owned(),
            params: plan.params,
            inputs: plan.inputs.into_iter().map(|input| input.name).collect(),
        };
        self.journal()?.publish(&draft, &bytes)
    }

    /// The latest version of each.
    pub fn workflows(&self) -> Result<Vec<Version>> {
        self.journal()?.workflows()
    }

    /// Newest first.
    pub fn versions(&self, name: &str) -> Result<Vec<Version>> {
        let journal = self.journal()?;
        find_version(&journal, name, None)?;
        journal.versions(name)
    }

    pub fn start(&self, start: &Start) -> Result<RunId> {
        self.start_all(std::slice::from_ref(start))?.pop().context("the journal took no run")
    }

    /// All or none.
    pub fn start_all(&self, starts: &[Start]) -> Result<Vec<RunId>> {
        ensure!(
            starts.len() <= Self::MOST_STARTS,
            Refused(format!("at most {} runs can be started at once", Self::MOST_STARTS))
        );
        let journal = self.journal()?;
        let drafts = starts.iter().map(|start| self.draft(&journal, start));
        let drafts: Vec<_> = drafts.collect::<Result<_>>()?;
        self.submit(&Vec::from_iter(drafts.iter().map(Draft::submission)))
    }

    /// A server stops it in its next round.
    pub fn cancel(&self, run: RunId) -> Result<()> {
        ask_of_open_run(&*self.journal()?, run, |journal| journal.request_cancel(run))
    }

    fn draft(&self, journal: &Journal, start: &Start) -> Result<Draft> {
        ensure!(
            (-10..=10).contains(&start.priority),
            Refused("a priority is from -10 to 10".into())
        );
        let version = find_version(journal, &start.name, start.version)?.version;
        let start = Start { version: Some(version), ..start.clone() };
        let plan = self.edition(journal, &start)?.plan(&start)?;
        levada_engine::check_inputs(&plan, &self.home)
            .map_err(|error| Refused(format!("on the server: {error:#}")))?;
        Ok(Draft {
            file: format!("{}@{version}", start.name),
            // Finding them takes longer than all else here, and its server must do so anyway.
            identities: vec![Identity::default(); plan.steps.len()],
            progress: Progress::new(vec![Tally::default(); plan.steps.len()], start.forced(&plan)?),
            parcel: serde_json::to_vec(&start)?,
            plan,
            start,
        })
    }

    pub(crate) fn submit(&self, runs: &[NewSubmission]) -> Result<Vec<RunId>> {
        let _turn = self.home.upkeep_turn()?;
        self.journal()?.submit(runs)
    }

    pub(crate) fn edition(&self, journal: &Journal, start: &Start) -> Result<Arc<Edition>> {
        let key = (start.name.clone(), start.version.context("the run has no version")?);
        let known = self.editions.lock().get(&key).cloned();
        if let Some(edition) = known.filter(|edition| edition.touch().is_ok()) {
            return Ok(edition);
        }
        let package = journal.package(&find_version(journal, &start.name, start.version)?)?;
        let edition = Arc::new(Edition::unpack(&Package::from_bytes(&package)?, &self.home)?);
        let mut editions = self.editions.lock();
        if editions.len() >= KEPT_EDITIONS {
            editions.clear();
        }
        editions.insert(key, edition.clone());
        Ok(edition)
    }

    /// Its calls fail at once while the database is away.
    pub fn journal(&self) -> Result<Lent<'_>> {
        let idle = self.idle.lock().pop();
        let journal = idle.map_or_else(|| self.home.journal_to_write(), Ok)?;
        journal.be_impatient();
        Ok(Lent { desk: self, journal: vec![journal] })
    }
}

struct Draft {
    start: Start,
    file: String,
    plan: Plan,
    identities: Vec<Identity>,
    progress: Progress,
    parcel: Vec<u8>,
}

impl Draft {
    fn submission(&self) -> NewSubmission<'_> {
        let Self {
            start: Start { version, priority, .. },
            file,
            plan,
            identities,
            progress,
            parcel,
        } = self;
        let (version, priority) = (*version, *priority);
        NewSubmission { file, plan, identities, progress, parcel, version, priority }
    }
}

/// A connection that goes back to its desk.
pub struct Lent<'a> {
    desk: &'a Desk,
    /// One, until it is dropped.
    journal: Vec<Journal>,
}

impl Deref for Lent<'_> {
    type Target = Journal;
    fn deref(&self) -> &Journal {
        &self.journal[0]
    }
}

impl DerefMut for Lent<'_> {
    fn deref_mut(&mut self) -> &mut Journal {
        &mut self.journal[0]
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let mut idle = self.desk.idle.lock();
        if idle.len() < IDLE_JOURNALS {
            idle.append(&mut self.journal);
        }
    }
}

fn find_version(journal: &Journal, name: &str, number: Option<u32>) -> Result<Version> {
    // PostgreSQL takes no text with this in it.
    let find = |number| if name.contains('\0') { Ok(None) } else { journal.version(name, number) };
    if let Some(version) = find(number)? {
        return Ok(version);
    }
    bail!(Refused(match (number, find(None)?) {
        (Some(number), Some(Version { version, .. })) => {
            format!("`{name}` has no version {number}; the latest is {version}")
        }
        _ => format!("no workflow `{name}` is published; `levada workflows` lists them"),
    }))
}

/// `ask` says whether the run's submission is open.
pub(crate) fn ask_of_open_run(
    journal: &Journal,
    run: RunId,
    ask: impl FnOnce(&Journal) -> Result<bool>,
) -> Result<()> {
    if ask(journal)? {
        return Ok(());
    }
    let progress = journal.progress(run)?.ok_or_else(|| Refused(no_such(run)))?;
    let status = serde_json::json!(progress.status);
    bail!(Refused(match journal.parcel(run) {
        Ok(_) => format!("run {} has ended, with the status {status}", run.0),
        Err(_) => format!("run {} was not given to a server", run.0),
    }))
}

pub(crate) fn no_such(run: RunId) -> String {
    format!("there is no run {}; `levada runs` lists them", run.0)
}
