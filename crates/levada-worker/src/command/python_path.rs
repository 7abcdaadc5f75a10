//! The modules on `PYTHONPATH` that a command's text or scripts import.

use super::mentions::{leading_name, names};
use levada_model::Digest;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// An ingredient for each of their files, and for those of the modules that they import in turn.
pub fn ingredients<'a>(
    mut folders: Vec<PathBuf>,
    texts: impl Iterator<Item = &'a str>,
) -> BTreeMap<String, Digest> {
    // A relative folder lies in the command's own directory.
    folders.retain(|folder| folder.is_absolute());
    if folders.is_empty() {
        return BTreeMap::new();
    }
    let mut pending = Vec::from_iter(texts.flat_map(imports).map(String::from));
    let (mut seen, mut ingredients) = (BTreeSet::new(), BTreeMap::new());
    while let Some(module) = pending.pop() {
        if !seen.insert(module.clone()) {
            continue;
        }
        let mut found = folders.iter().map(|folder| (folder, files_of(&module, folder)));
        let Some((folder, files)) = found.find(|(_, files)| !files.is_empty()) else { continue };
        for file in files {
            let bytes = std::fs::read(&file).unwrap_or_default();
            pending.extend(imports(&String::from_utf8_lossy(&bytes)).map(String::from));
            let name = file.strip_prefix(folder).unwrap_or(&file).display();
            ingredients.insert(format!("module {name}"), Digest::of(&bytes));
        }
    }
    ingredients
}

/// An installed package is not edited, and may be large, so its first file stands for it.
fn files_of(module: &str, folder: &Path) -> Vec<PathBuf> {
    let (single, package) = (folder.join(format!("{module}.py")), folder.join(module));
    let is_installed = folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let mut files = vec![single];
    if is_installed {
        files.push(package.join("__init__.py"));
    } else {
        let entries = walkdir::WalkDir::new(package).into_iter().flatten();
        let paths = entries.map(walkdir::DirEntry::into_path);
        files.extend(paths.filter(|path| path.extension().is_some_and(|own| own == "py")));
    }
    files.retain(|file| file.is_file());
    files
}

/// The top-level modules after `import`, `from` and `-m`.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let statements = text.split(['\n', ';', ':', '"', '\'']).map(str::trim_start);
    let lists = statements.filter_map(|statement| match names(statement).next()? {
        "import" => statement.strip_prefix("import "),
        "from" => statement.strip_prefix("from ")?.split(" import").next(),
        _ => None,
    });
    let modules = lists.flat_map(|list| list.split(',')).chain(run_modules(text));
    modules.filter_map(|module| leading_name(module.trim_start()))
}

/// The words after `-m`, which may end a group of options, as in `-Bum`.
fn run_modules(text: &str) -> impl Iterator<Item = &str> {
    let pairs = text.split_whitespace().zip(text.split_whitespace().skip(1));
    pairs.filter(|(option, _)| option.starts_with('-') && option.ends_with('m')).map(|it| it.1)
}
