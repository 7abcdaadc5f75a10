//! Writes the files of an output object to `--outdir`, and never at the cost of one that is there.

use crate::{output, text};
use anyhow::Result;
use levada_cwl::value::layout::lay_out;
use levada_cwl::value::{Files, ReadOnly, local_paths, object};
use levada_model::plan::Source;
use levada_model::{Content, Plan};
use levada_store::{Store, hash_file, walk_tree};
use serde_json::Value;
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Returns the output object, with the paths and checksums of those files.
pub fn deliver(document: &Content, needed: &Needed, store: &Store, outdir: &Path) -> Result<Value> {
    let shelf = &mut ReadOnly(|it: &Content| store.reader().read(it).map(Vec::from));
    let mut files = Files::new(shelf);
    let mut value = files.unpack(document)?;
    if object::all(&value).is_empty() {
        return Ok(value);
    }
    fs_err::create_dir_all(outdir)?;
    let outdir = fs_err::canonicalize(outdir)?;
    let is_reserved = |name: &str, content: &Content| {
        let path = outdir.join(name);
        // A numbered folder may be a file, or an input.
        let folder = path.parent().filter(|folder| *folder != outdir);
        let is_blocked =
            folder.is_some_and(|it| (it.exists() && !it.is_dir()) || needed.paths.contains(it));
        is_blocked || (needed.covers(&path) && !is_there(&path, content))
    };
    let layout = lay_out(&mut value, &mut files, &is_reserved)?;
    let (staging, mut reader) =
        (tempfile::Builder::new().prefix(".levada-").tempdir_in(&outdir)?, store.reader());
    for (name, content) in
        layout.iter().filter(|(name, content)| !is_there(&outdir.join(name), content))
    {
        let (staged, path) = (staging.path().join("next"), outdir.join(name));
        reader.materialise(content, &staged)?;
        fs_err::create_dir_all(path.parent().unwrap_or(&outdir))?;
        move_aside(&path)?;
        fs_err::rename(staged, path)?;
    }
    object::each(&mut value, &mut |it| {
        let path = outdir.join(it["path"].as_str().unwrap_or_default());
        object::set_path(it, &path);
        object::remove(it, "dirname");
        if object::is_file(it) {
            it["checksum"] = checksum(&path)?.into();
        }
        Ok(())
    })?;
    Ok(value)
}

/// What the same command needs in order to run again.
pub struct Needed {
    paths: HashSet<PathBuf>,
    above: HashSet<PathBuf>,
}

impl Needed {
    pub fn by(plan: &Plan, others: impl Iterator<Item = PathBuf>) -> Self {
        let values = plan.inputs.iter().flat_map(|input| match &input.source {
            Source::Cwl(values) => &values[..],
            _ => &[],
        });
        let inputs = values.flat_map(|(_, value)| local_paths(value)).map(|(path, _)| path);
        let (mut paths, mut above) = (HashSet::new(), HashSet::new());
        let documents = plan.inner_files.iter().chain([&plan.file]).cloned();
        // An input may be a link, or lie behind one.
        for path in inputs.chain(documents).chain(others) {
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            paths.extend(folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)));
            paths.extend(path.canonicalize());
        }
        above.extend(paths.iter().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned));
        Self { paths, above }
    }

    fn covers(&self, path: &Path) -> bool {
        self.paths.contains(path) || self.above.contains(path)
    }
}

fn is_there(path: &Path, content: &Content) -> bool {
    let hash = |path: &Path| hash_file(path.to_owned(), |_| None);
    let found = match path.metadata() {
        Ok(it) if it.is_dir() && content.is_directory() => walk_tree(path, hash),
        Ok(it) if it.is_file() && it.len() == content.size => hash(path),
        _ => return false,
    };
    found.is_ok_and(|found| found.digest == content.digest)
}

fn move_aside(path: &Path) -> Result<()> {
    let numbered = |number: u32| PathBuf::from(format!("{}.~{number}~", path.display()));
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    if let Some(backup) = (1..).map(numbered).take_while(|_| exists(path)).find(|it| !exists(it)) {
        fs_err::rename(path, &backup)?;
        output::warn(&format!(
            "{} was in an output's way and is now {}",
            text::path(path),
            text::path(&backup)
        ));
    }
    Ok(())
}

fn checksum(path: &Path) -> Result<String> {
    let (mut file, mut hasher) = (fs_err::File::open(path)?, sha1_smol::Sha1::new());
    let mut buffer = [0; 32 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("sha1${}", hasher.digest())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
