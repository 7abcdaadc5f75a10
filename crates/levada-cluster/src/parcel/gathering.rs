//! Choosing what of a project is shipped: all its code, and as much else as is small.

use super::{File, Folder, Parcel};
use anyhow::Result;
use levada_engine::Home;
use levada_model::paths::plain;
use levada_model::plan::{Action, Input, Source, Step};
use levada_model::{Content, Identity, Plan};
use levada_worker::environment::{portable_variables, users_variable};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

/// Limits on what is not known to be code.
const FILE_BYTES: u64 = 16 << 20;
const TOTAL_BYTES: u64 = 64 << 20;
const FOLDER_ENTRIES: usize = 1000;
const TOTAL_ENTRIES: usize = 20_000;
/// A submission takes its inputs along if they are no more than this.
const INPUT_BYTES: u64 = 256 << 20;

/// Inputs up to this size go like any other files, since a step may open them too.
const SMALL_INPUT_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    /// For workers, which get their inputs with their tasks, and also the secrets.
    Follow,
    /// For servers that see the project.
    Stay,
    Enclosed,
}

/// The files' bytes are inline. `mark` is a new file or folder that lasts as long as the parcel.
pub fn gather(
    plan: &Plan,
    identities: &[Identity],
    home: &Home,
    inputs: Inputs,
    mark: Option<&Path>,
) -> Result<Parcel> {
    let mut survey = Survey { room: INPUT_BYTES, ..Survey::default() };
    for (step, identity) in plan.steps.iter().zip(identities) {
        survey.code.extend(named_by(step, identity));
    }
    // On a server, the project may be a copy itself.
    survey
        .left_out
        .extend(plan.steps.iter().take(1).flat_map(|it| (*it.surroundings.unshipped).clone()));
    survey.walk(plan, home);
    let mut plan = plan.clone();
    let has_inputs = plan.inputs.iter_mut().map(|it| survey.take_input(it, home, inputs)).collect();

    let Survey { code, others, mut left_out, inputs: input_files, empty_folders, .. } = survey;
    let mut others = Vec::from_iter(others.into_iter().filter(|(path, _)| !code.contains(path)));
    others.sort_by_key(|&(_, size)| size);
    let enclosed = input_files.iter().filter(|(path, is)| **is && !code.contains(*path));
    let mut files = Vec::from_iter(enclosed.map(|(path, _)| read(path.clone(), false)));
    files.extend(code.iter().map(|path| read(path.clone(), true)));
    let mut total = 0;
    for (path, size) in others.into_iter().filter(|(path, _)| input_files.get(path) != Some(&true))
    {
        let fits = !input_files.contains_key(&path) && size <= FILE_BYTES && total <= TOTAL_BYTES;
        match fits.then(|| read(path.clone(), false)) {
            Some(Ok(file)) => {
                total += size;
                files.push(Ok(file));
            }
            _ => _ = left_out.insert(path, true),
        }
    }
    let files: Vec<File> = files.into_iter().collect::<Result<_>>()?;
    files.iter().for_each(|file| _ = left_out.remove(&file.path));
    left_out.retain(|folder, _| !is_all_code(folder, &code));
    let variables = |(step, identity): (&Step, &Identity)| {
        let secrets = step.settings.secrets.iter().filter(|_| inputs == Inputs::Follow).cloned();
        let value = |name: &str| users_variable(step, name)?.into_string().ok();
        // Only a parcel for workers stays out of the journal.
        let is_secret =
            |name: &String| plan.steps.iter().any(|it| it.settings.secrets.contains(name));
        let portable = portable_variables(step, identity).into_iter();
        let names = portable.filter(|it| inputs == Inputs::Follow || !is_secret(it)).chain(secrets);
        let pairs = names.map(|name| (value(&name), name)).map(|(value, name)| (name, value));
        // A secret that is not set here may be set on the worker.
        pairs.filter(|(name, it)| it.is_some() || !step.settings.secrets.contains(name)).collect()
    };
    let folder = (inputs != Inputs::Enclosed).then(|| Folder::at(plan.dir(), mark)).transpose()?;
    Ok(Parcel {
        plan: serde_json::to_string(&plan)?,
        variables: plan.steps.iter().zip(identities).map(variables).collect(),
        folder,
        files,
        empty_folders,
        left_out,
        has_inputs,
    })
}

/// As when `files:` names a folder that is too large to be shipped otherwise.
fn is_all_code(folder: &Path, code: &BTreeSet<PathBuf>) -> bool {
    let has_any = code.range(folder.to_owned()..).next().is_some_and(|it| it.starts_with(folder));
    let mut entries = walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten();
    has_any && entries.all(|entry| entry.file_type().is_dir() || code.contains(entry.path()))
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
    left_out: BTreeMap<PathBuf, bool>,
    empty_folders: Vec<PathBuf>,
    /// For inputs.
    room: u64,
    /// With whether they are enclosed.
    inputs: BTreeMap<PathBuf, bool>,
}

impl Survey {
    /// Shallow files first, since the walk may not get to the end.
    fn walk(&mut self, plan: &Plan, home: &Home) {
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
                self.left_out.insert(folder, true);
                continue;
            }
            for path in paths
                .into_iter()
                .filter(|path| *path != home.root() && !path.ends_with("__pycache__"))
            {
                let Ok(found) = std::fs::metadata(&path) else { continue };
                if is_no_part(&path, &found, plan, home) {
                    self.left_out.insert(path, false);
                } else if found.is_dir() && !roots.contains(&path) {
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
    fn take_input(&mut self, input: &mut Input, home: &Home, inputs: Inputs) -> bool {
        let mut apart = Vec::new();
        let paths = match &input.source {
            Source::Files { dir, pattern } => {
                let is_apart =
                    dir.join(pattern).ancestors().any(|it| self.left_out.contains_key(it));
                if is_apart && inputs == Inputs::Follow {
                    return false;
                }
                let ours = [home.root().to_owned(), dir.join("results")];
                let Ok(found) = levada_inputs::find(dir, pattern, &ours) else { return false };
                found.into_iter().map(|found| found.path).collect()
            }
            Source::Rows { path, .. } | Source::Lines { path } => vec![path.clone()],
            Source::Cwl(values) if inputs == Inputs::Enclosed => {
                apart.push(home.root());
                let named = values.iter().flat_map(|(_, it)| levada_cwl::value::local_paths(it));
                Vec::from_iter(BTreeSet::from_iter(named.map(|(path, _)| path)))
            }
            _ => return false,
        };
        let walks = paths.iter().flat_map(|path| {
            let walk = walkdir::WalkDir::new(path).follow_links(true).into_iter();
            walk.filter_entry(|entry| entry.depth() == 0 || !apart.contains(&entry.path()))
        });
        let Ok(entries) = walks.collect::<Result<Vec<_>, _>>() else { return false };
        let (files, folders): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|it| it.file_type().is_file());
        let size: u64 = files.iter().flat_map(|entry| entry.metadata()).map(|it| it.len()).sum();
        // Where a server does not find these, that is an error and no empty input.
        input.optional &= size == 0;

        let names_files = matches!(&input.source, Source::Rows { files, .. } if !files.is_empty());
        let is_enclosed = inputs == Inputs::Enclosed && !names_files && size <= self.room;
        if is_enclosed {
            self.room -= size;
            self.empty_folders.extend(folders.iter().map(|entry| plain(entry.path())));
        }
        for entry in files.into_iter().filter(|_| is_enclosed || size > SMALL_INPUT_BYTES) {
            *self.inputs.entry(plain(entry.path())).or_default() |= is_enclosed;
        }
        is_enclosed
    }
}

/// Hidden files, settings and join files often hold keys; the rest is made by tools.
fn is_no_part(path: &Path, found: &std::fs::Metadata, plan: &Plan, home: &Home) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let marks = ["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", "levada.lock"];
    name.starts_with('.')
        || matches!(&*name, "node_modules" | "levada.toml")
        || Some(path) == home.settings_file()
        || path == plan.dir().join("results")
        || (found.is_dir() && marks.iter().any(|mark| path.join(mark).exists()))
        || (found.is_file() && found.len() < 4096 && crate::link::Invitation::read(path).is_ok())
}
