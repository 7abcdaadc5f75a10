//! Choosing what of a project is shipped: all its code, and as much else as is small.

use super::{File, Folder, Parcel};
use anyhow::Result;
use levada_model::plan::{Action, Input, Source, Step};
use levada_model::{Content, Identity, Plan};
use levada_worker::environment::{portable_variables, users_variable};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Component, Path, PathBuf};

/// Limits on what is not known to be code.
const FILE_BYTES: u64 = 16 << 20;
const TOTAL_BYTES: u64 = 64 << 20;
const FOLDER_ENTRIES: usize = 1000;
const TOTAL_ENTRIES: usize = 20_000;
/// A submission takes its inputs along if they are no more than this.
const INPUT_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    /// For workers, which get their inputs with their tasks, and also the secrets.
    Follow,
    /// For servers that see the project.
    Stay,
    Enclosed,
}

/// The files' bytes are inline.
pub fn gather(plan: &Plan, identities: &[Identity], home: &Path, inputs: Inputs) -> Result<Parcel> {
    let mut survey = Survey::default();
    for (step, identity) in plan.steps.iter().zip(identities) {
        survey.code.extend(named_by(step, identity));
    }
    survey.walk(plan, home);
    let mut room = INPUT_BYTES;
    let take =
        |input: &Input| survey.take_input(input, home, inputs == Inputs::Enclosed, &mut room);
    let has_inputs = plan.inputs.iter().map(take).collect();

    let Survey { code, mut others, mut left_out, inputs: input_files } = survey;
    others.retain(|path, _| !code.contains(path) && !input_files.contains_key(path));
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|&(_, size)| size);
    let enclosed = input_files.into_iter().filter(|(path, is)| *is && !code.contains(path));
    let mut files = Vec::from_iter(enclosed.map(|(path, _)| read(path, false)));
    files.extend(code.iter().map(|path| read(path.clone(), true)));
    let mut total = 0;
    for (path, size) in others {
        total += size;
        match size <= FILE_BYTES && total <= TOTAL_BYTES {
            true => files.extend(Some(read(path, false)).filter(Result::is_ok)),
            false => left_out.push(path),
        }
    }
    let variables = |(step, identity): (&Step, &Identity)| {
        let secrets = step.settings.secrets.iter().filter(|_| inputs == Inputs::Follow).cloned();
        let value = |name: &str| users_variable(step, name)?.into_string().ok();
        let names = portable_variables(step, identity).into_iter().chain(secrets);
        let pairs = names.map(|name| (value(&name), name)).map(|(value, name)| (name, value));
        // A secret that is not set here may be set on the worker.
        pairs.filter(|(name, it)| it.is_some() || !step.settings.secrets.contains(name)).collect()
    };
    let real = |path: PathBuf| Some((path.clone(), path.canonicalize().ok()?));
    Ok(Parcel {
        plan: serde_json::to_string(plan)?,
        variables: plan.steps.iter().zip(identities).map(variables).collect(),
        folder: Folder::at(plan.dir())?,
        files: files.into_iter().collect::<Result<_>>()?,
        left_out: left_out.into_iter().filter_map(real).collect(),
        has_inputs,
    })
}

fn read(path: PathBuf, is_code: bool) -> Result<File> {
    let executable = levada_store::is_executable(&fs_err::metadata(&path)?);
    let content = Content { executable, ..Content::inline(&fs_err::read(&path)?) };
    Ok(File { path, content, is_code })
}

/// The files that a step's identity covers, where they lie relative to it.
fn named_by(step: &Step, identity: &Identity) -> impl Iterator<Item = PathBuf> {
    let names = identity.ingredients.keys().filter_map(|name| match name.split_once(' ')? {
        ("file" | "program", path) => Some(path),
        ("code", part) => part.split(':').next(),
        _ => None,
    });
    let relative = names.filter(|name| !name.starts_with('/'));
    relative.map(|name| plain(&step.dir.join(name))).filter(|path| path.is_file())
}

#[derive(Default)]
struct Survey {
    code: BTreeSet<PathBuf>,
    /// With their sizes.
    others: BTreeMap<PathBuf, u64>,
    left_out: Vec<PathBuf>,
    /// With whether they are enclosed.
    inputs: BTreeMap<PathBuf, bool>,
}

impl Survey {
    /// Shallow files first, since the walk may not get to the end.
    fn walk(&mut self, plan: &Plan, home: &Path) {
        let mut roots = BTreeSet::new();
        for step in &plan.steps {
            roots.insert(plain(&step.dir));
            if let Action::Python { file, .. } = &step.action {
                roots.extend(plain(&step.dir.join(file)).parent().map(Path::to_owned));
            }
        }
        let (mut folders, mut seen) = (VecDeque::from_iter(roots.iter().cloned()), 0);
        while let Some(folder) = folders.pop_front() {
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            let is_root = roots.contains(&folder);
            let most = if is_root { usize::MAX } else { FOLDER_ENTRIES + 1 };
            let paths: Vec<_> = entries.take(most).map(|entry| entry.path()).collect();
            seen += paths.len();
            if !is_root && (paths.len() > FOLDER_ENTRIES || seen > TOTAL_ENTRIES) {
                self.left_out.push(folder);
                continue;
            }
            for path in paths.into_iter().filter(|path| !is_no_part(path, plan, home)) {
                let Ok(found) = std::fs::metadata(&path) else { continue };
                if found.is_dir() && !roots.contains(&path) {
                    folders.push_back(path);
                } else if found.is_file() && path.extension().is_some_and(|it| it == "py") {
                    self.code.insert(path);
                } else if found.is_file() {
                    self.others.insert(path, found.len());
                }
            }
        }
    }

    /// Says whether the input is enclosed, which it is wholly or not at all.
    fn take_input(&mut self, input: &Input, home: &Path, encloses: bool, room: &mut u64) -> bool {
        let paths = match &input.source {
            Source::Files { dir, pattern } => {
                let is_apart = self.left_out.iter().any(|it| dir.join(pattern).starts_with(it));
                if is_apart && !encloses {
                    return false;
                }
                let ours = [home.to_owned(), dir.join("results")];
                let Ok(found) = levada_inputs::find(dir, pattern, &ours) else { return false };
                found.into_iter().map(|found| found.path).collect()
            }
            Source::Rows { path, files, .. } if encloses && files.is_empty() => vec![path.clone()],
            Source::Lines { path } => vec![path.clone()],
            _ => return false,
        };
        let walks = paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_links(true));
        let Ok(mut files) = walks.collect::<Result<Vec<_>, _>>() else { return false };
        files.retain(|entry| entry.file_type().is_file());
        let size = || files.iter().flat_map(|entry| entry.metadata()).map(|it| it.len()).sum();
        let is_enclosed = encloses && room.checked_sub(size()).map(|left| *room = left).is_some();
        for entry in files {
            *self.inputs.entry(plain(entry.path())).or_default() |= is_enclosed;
        }
        is_enclosed
    }
}

/// Hidden files often hold keys; the rest is made by tools.
fn is_no_part(path: &Path, plan: &Plan, home: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || matches!(&*name, "__pycache__" | "node_modules" | "levada.toml" | "join")
        || path == home
        || path == plan.dir().join("results")
        || ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", "levada.lock"]
            .iter()
            .any(|mark| path.join(mark).exists())
}

/// Without `.` and `..`.
pub fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            part => plain.push(part),
        }
    }
    plain
}
