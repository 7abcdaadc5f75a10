//! Loading documents, with `$import`, `$include` and `$mixin` resolved.

mod indentation;
mod node;
mod yaml;

pub use node::Node;

use crate::mistake::{Mistake, Position, Result};
use crate::value::location;
use levada_model::paths;
use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FILE_BYTES: u64 = 64 << 20;
const IMPORT_DEPTH: usize = 16;

#[derive(Debug)]
pub struct SourceText {
    pub path: PathBuf,
    /// As messages spell it.
    pub name: String,
    pub text: String,
}

#[derive(Default)]
pub struct Loader {
    loaded: HashMap<PathBuf, Node>,
    open: Vec<PathBuf>,
    /// The files that were read since this was last taken.
    pub read: BTreeSet<PathBuf>,
}

impl Loader {
    /// `named_by` is the place in another file that asks for this one. Without that, `-` is
    /// standard input, as if it were a file in the current directory.
    pub fn load(&mut self, path: &Path, named_by: Option<&Node>) -> Result<Node> {
        let refuse = |message| Mistake {
            position: named_by.map(|node| node.at.clone()),
            ..Mistake::new(message)
        };
        let is_piped = named_by.is_none() && path == Path::new("-");
        let path = paths::plain(&std::path::absolute(path).map_err(Mistake::new)?);
        let here = std::env::current_dir().unwrap_or_default();
        let name = path.strip_prefix(here).unwrap_or(&path).display().to_string();
        if let Some(node) = self.loaded.get(&path) {
            return Ok(node.clone());
        } else if self.open.contains(&path) {
            return Err(refuse(format!("{name} imports itself")));
        } else if self.open.len() >= IMPORT_DEPTH {
            return Err(refuse(format!("imports are nested more than {IMPORT_DEPTH} deep")));
        }
        let text = if is_piped { text_from(std::io::stdin()) } else { read_text(&path) };
        let text = text.map_err(|why| refuse(format!("cannot read {name}: {why}")))?;
        let source = Arc::new(SourceText { path: path.clone(), name, text });
        self.read.insert(path.clone());
        self.open.push(path.clone());
        let node = yaml::parse(&Position { source, index: 0, line: 1 }, self);
        self.open.pop();
        node.inspect(|node| _ = self.loaded.insert(path, node.clone()))
    }

    /// What a mapping stands for, if it is a directive.
    fn resolve(&mut self, map: Node) -> Result<Node> {
        if let Some(target) = map.get("$import") {
            let (path, fragment) = reference(target)?;
            let whole = self.load(&path, Some(target))?;
            let Some(id) = fragment else { return Ok(whole) };
            let absent = || target.mistake(format!("that file has nothing called `{id}`"));
            find(&whole, id).cloned().ok_or_else(absent)
        } else if let Some(target) = map.get("$include") {
            let path = reference(target)?.0;
            let text = read_text(&path)
                .map_err(|why| target.mistake(format!("cannot read {}: {why}", target.key())))?;
            self.read.insert(path);
            Ok(Node::scalar(map.at, text.into()))
        } else if let Some(target) = map.get("$mixin") {
            let base = self.load(&reference(target)?.0, Some(target))?;
            let own = map.entries().iter().filter(|(key, _)| key.key() != "$mixin");
            let added = base.entries().iter().filter(|(key, _)| map.get(key.key()).is_none());
            Ok(Node::map(map.at.clone(), own.chain(added).cloned().collect()))
        } else {
            Ok(map)
        }
    }
}

/// The file that a reference names, and what follows its `#`.
pub fn reference(node: &Node) -> Result<(PathBuf, Option<&str>)> {
    let text = node.text()?;
    let (file, fragment) = text.split_once('#').map_or((text, None), |(a, b)| (a, Some(b)));
    if file.is_empty() {
        return Ok((node.at.source.path.clone(), fragment));
    }
    let remote = || node.mistake(format!("{file} is not a local file; download it first"));
    let path = location::resolve(file, node.dir()).ok_or_else(|| remote().unsupported())?;
    Ok((path, fragment))
}

/// The last part of an identifier such as `#main/step/input`.
pub fn short_name(id: &str) -> &str {
    id.rsplit(['#', '/']).next().unwrap_or(id)
}

/// The outermost mapping with this `id` or `name`.
pub fn find<'a>(root: &'a Node, id: &str) -> Option<&'a Node> {
    let mut queue = std::collections::VecDeque::from([root]);
    while let Some(node) = queue.pop_front() {
        let own = node.get("id").or_else(|| node.get("name")).and_then(Node::as_str);
        if own.is_some_and(|own| own.rsplit('#').next() == Some(id)) {
            return Some(node);
        }
        queue.extend(node.entries().iter().map(|(_, value)| value));
        queue.extend(node.items().iter().filter(|_| node.is_list()));
    }
    None
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    text_from(std::fs::File::open(path)?)
}

fn text_from(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() as u64 <= FILE_BYTES, "it is over {} MiB", FILE_BYTES >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8 text");
    Ok(text.into_owned())
}
