//! `container:` and `conda:`.

use crate::diagnostics::Result;
use crate::errors;
use crate::node::Node;
use levada_model::plan::{Conda, Settings, is_image_path};
use std::path::{Component, Path, PathBuf};

const CONDA_FILES: [&str; 4] = [".yml", ".yaml", ".txt", ".lock"];

/// An image file is not looked for, as only the workers may have it.
pub fn container(node: &Node) -> Result<String> {
    let word = node.word("an image, like `debian:12` or `tools.sif`")?;
    if word.text.is_empty()
        || word.text.starts_with('-')
        || (word.text.contains(char::is_whitespace) && !is_image_path(&word.text))
    {
        return Err(errors::expected(node, "an image, like `debian:12` or `tools.sif`"));
    }
    Ok(word.text)
}

pub fn conda(node: &Node, dir: &Path) -> Result<Option<Conda>> {
    let words = node.words("a package, or a file like `environment.yml`")?;
    let file = words.iter().find(|word| CONDA_FILES.iter().any(|end| word.text.ends_with(end)));
    if let Some(word) = words.iter().find(|word| word.text.starts_with('-')) {
        let why = "`conda` takes no options; name a channel as in `bioconda::samtools`";
        return Err(errors::invalid(&word.span, why.into()));
    }
    match file {
        Some(file) if words.len() > 1 => {
            Err(errors::invalid(&file.span, "`conda` takes either one file or packages".into()))
        }
        Some(file) if !dir.join(&file.text).is_file() => {
            Err(errors::missing_file(&file.span, dir, &file.text))
        }
        Some(file) => Ok(Some(Conda::File(file.text.clone()))),
        None if words.is_empty() => Ok(None),
        None => Ok(Some(Conda::Packages(words.into_iter().map(|word| word.text).collect()))),
    }
}

/// A mapping's own kind of environment takes the place of another kind that it would inherit.
pub fn drop_displaced(settings: &mut Settings, mapping: &Node) {
    let sets = |key| mapping.get(key).is_some_and(|node| !node.is_null());
    if sets("container") {
        settings.conda = None;
        settings.pip.clear();
    } else if sets("conda") {
        settings.container = None;
    }
}

/// Makes paths that start at one folder start at another.
pub fn rebase(settings: &mut Settings, from: &Path, to: &Path) {
    let image = settings.container.as_mut().filter(|reference| is_image_path(reference));
    let file = match &mut settings.conda {
        Some(Conda::File(path)) => Some(path),
        _ => None,
    };
    let (from, to) = (without_dots(from), without_dots(to));
    let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
    let ups = to.iter().skip(shared).map(|_| "..".as_ref());
    let way: PathBuf =
        [".".as_ref()].into_iter().chain(ups).chain(from.iter().skip(shared)).collect();
    for path in image.into_iter().chain(file).filter(|_| from != to) {
        *path = way.join(&*path).to_string_lossy().into_owned();
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
