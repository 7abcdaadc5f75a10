//! The keys that a step may set, and that the top of the file sets for all steps.

use crate::diagnostics::{Diagnostics, Result};
use crate::node::{Entry, Node, Word, is_identifier};
use crate::{environments, errors, parse_duration, parse_size};
use levada_model::checkpoint::Schedule;
use levada_model::plan::{Conda, Keep, RetryOn, Settings};
use std::path::Path;
use std::time::Duration;

/// What `retry_on` takes besides exit codes.
pub const CAUSES: [(&str, RetryOn); 5] = [
    ("signal", RetryOn::Signal),
    ("timeout", RetryOn::Timeout),
    ("memory", RetryOn::Memory),
    ("exception", RetryOn::Exception),
    ("check", RetryOn::Check),
];

#[derive(Clone)]
pub struct Options {
    pub settings: Settings,
    pub skip_unmatched: bool,
    pub max_rounds: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { settings: Settings::default(), skip_unmatched: false, max_rounds: 100 }
    }
}

impl Options {
    /// These options, with those that the mapping sets on top.
    pub fn with(&self, mapping: &Node, dir: &Path, report: &mut Diagnostics) -> Self {
        let mut options = self.clone();
        environments::drop_displaced(&mut options.settings, mapping);
        for Entry { key, value } in mapping.fields() {
            report.ok(options.set(&key.text, value, dir));
        }
        if let Some(Entry { key, .. }) = mapping.entry("retry_on")
            && !options.settings.retry_on.is_empty()
            && options.settings.retries == 0
            && !sets_retries(mapping)
        {
            report.add(errors::retry_on_without_retries(&key.span));
        }
        options
    }

    /// The defaults that a `workflow:` step hands to its inner steps. What concerns its own keys or
    /// its own folder stays behind.
    pub fn for_inner_steps(&self, own_dir: &Path, their_dir: &Path) -> Self {
        let mut settings =
            Settings { files: Vec::new(), allow_failures: 0, ..self.settings.clone() };
        environments::rebase(&mut settings, own_dir, their_dir);
        Self { settings, ..Self::default() }
    }

    /// In the units of [`Node::weight`].
    pub fn weight(&self) -> usize {
        let Settings { env, secrets, pip, files, check, retry_on, modules, site, .. } =
            &self.settings;
        let texts = env.keys().chain(env.values().flatten()).chain(secrets).chain(pip).chain(files);
        let conda = match &self.settings.conda {
            Some(Conda::File(path)) => std::slice::from_ref(path),
            Some(Conda::Packages(names)) => names,
            None => &[],
        };
        let texts = texts.chain(conda).chain(&self.settings.container);
        retry_on.len()
            + texts
                .chain(check)
                .chain(modules)
                .chain(site)
                .map(|text| 1 + text.len() / 32)
                .sum::<usize>()
    }

    fn set(&mut self, key: &str, node: &Node, dir: &Path) -> Result<()> {
        let settings = &mut self.settings;
        let unless_null = (!node.is_null()).then_some(node);
        match key {
            "cpus" => settings.cpus = node.count(1)?,
            "gpus" => settings.gpus = node.count(0)?,
            "retries" => settings.retries = node.count(0)?,
            "retry_on" => {
                let words = node.words("an exit code or a cause, like `timeout`")?;
                settings.retry_on = words.iter().map(cause).collect::<Result<_>>()?;
            }
            "retry_delay" if node.written() == Some("0") => settings.retry_delay = Duration::ZERO,
            "retry_delay" => settings.retry_delay = duration(node)?,
            "check" => settings.check = unless_null.map(check).transpose()?,
            "allow_failures" => settings.allow_failures = node.count(0)?.into(),
            "memory" => settings.memory = unless_null.map(memory).transpose()?,
            "timeout" => settings.timeout = unless_null.map(timeout).transpose()?,
            "cache" => settings.cache = node.boolean()?,
            "env" if node.is_mapping() => {
                for Entry { key, value } in node.fields() {
                    if value.written().is_none() && !value.is_null() {
                        return Err(errors::expected(value, "the variable's text"));
                    }
                    settings.env.insert(variable(key)?, value.written().map(String::from));
                }
            }
            "env" => settings.env.extend(variables(node)?.into_iter().map(|name| (name, None))),
            "secrets" => settings.secrets = variables(node)?,
            "pip" => {
                settings.pip = node.words("a package")?.into_iter().map(|word| word.text).collect();
            }
            "conda" => settings.conda = environments::conda(node, dir)?,
            "container" => {
                settings.container = unless_null.map(environments::container).transpose()?
            }
            "files" => {
                let words = node.words("a path or a pattern")?;
                settings.files =
                    words.iter().map(|word| project_file(word, dir)).collect::<Result<_>>()?;
            }
            "modules" => {
                let words = node.words("a module, like `samtools/1.19`")?;
                settings.modules = words.into_iter().map(|word| word.text).collect();
            }
            "site" => {
                let word = unless_null.map(|node| node.word("a site's name")).transpose()?;
                settings.site = word.map(|word| word.text);
            }
            "unmatched" => {
                let word = node.word("`skip` or `error`")?;
                self.skip_unmatched = match word.text.as_str() {
                    "skip" => true,
                    "error" => false,
                    _ => return Err(errors::unknown_choice(&word, "choice", &["skip", "error"])),
                };
            }
            "max_rounds" => self.max_rounds = node.count(1)?,
            "keep" => settings.keep = keep(node)?,
            "checkpoint" => settings.checkpoint = unless_null.map(checkpoint).transpose()?,
            _ => {}
        }
        Ok(())
    }
}

fn memory(node: &Node) -> Result<u64> {
    let word = node.word("a size, like `4G`")?;
    match parse_size(&word.text).map_err(|why| errors::invalid(&word.span, why))? {
        bytes if bytes < 1 << 20 => Err(errors::too_little_memory(&word)),
        bytes => Ok(bytes),
    }
}

fn duration(node: &Node) -> Result<Duration> {
    let word = node.word("a duration, like `90s`")?;
    parse_duration(&word.text).map_err(|why| errors::invalid(&word.span, why))
}

fn timeout(node: &Node) -> Result<Duration> {
    match duration(node)? {
        Duration::ZERO => Err(errors::zero_timeout(&node.span)),
        duration => Ok(duration),
    }
}

/// Whether a step, or a file or one of its steps, has `retries`.
fn sets_retries(mapping: &Node) -> bool {
    let steps = mapping.get("steps").map(Node::fields).unwrap_or_default();
    steps.iter().map(|step| &step.value).chain([mapping]).any(|node| node.get("retries").is_some())
}

fn cause(word: &Word) -> Result<RetryOn> {
    match word.text.parse() {
        Ok(code @ 1..=255) => Ok(RetryOn::Exit(code)),
        Ok(_) => Err(errors::bad_exit_code(word)),
        Err(_) => {
            let named = CAUSES.iter().find(|(name, _)| *name == word.text);
            named.map(|&(_, cause)| cause).ok_or_else(|| errors::unknown_cause(word))
        }
    }
}

fn check(node: &Node) -> Result<String> {
    // As a command, `false` would refuse every output.
    if node.to_value() == false {
        return Err(errors::check_is_false(&node.span));
    }
    Ok(node.word("a command, like `test -s \"$out\"`")?.text)
}

fn keep(node: &Node) -> Result<Keep> {
    let word = node.word("`all`, `needed` or `auto`")?;
    match word.text.as_str() {
        "all" => Ok(Keep::All),
        "needed" => Ok(Keep::Needed),
        "auto" => Ok(Keep::Auto),
        _ => Err(errors::unknown_choice(&word, "choice", &["all", "needed", "auto"])),
    }
}

fn variable(word: &Word) -> Result<String> {
    if is_identifier(&word.text) { Ok(word.text.clone()) } else { Err(errors::bad_variable(word)) }
}

fn variables(node: &Node) -> Result<Vec<String>> {
    node.words("a variable's name")?.iter().map(variable).collect()
}

fn project_file(word: &Word, dir: &Path) -> Result<String> {
    let path = word.path_inside("the workflow's folder")?;
    if levada_inputs::has_wildcards(&path) {
        word.check_pattern(&path)?;
        if levada_inputs::find(dir, &path, &[]).is_ok_and(|matches| matches.is_empty()) {
            return Err(errors::missing_file(&word.span, dir, &path));
        }
    } else if !dir.join(&path).exists() {
        return Err(errors::missing_file(&word.span, dir, &path));
    }
    Ok(path)
}

fn checkpoint(node: &Node) -> Result<Schedule> {
    let word = node.word("`auto`, `off` or a period, like `10m`")?;
    let refuse = |why: &str| errors::invalid(&word.span, why.to_owned());
    match word.text.to_lowercase().as_str() {
        "auto" | "true" => Ok(Schedule::Auto),
        "off" | "false" => Ok(Schedule::Off),
        text if text.starts_with(char::is_alphabetic) => {
            Err(refuse("`checkpoint` takes `auto`, `off` or a period, like `10m`"))
        }
        _ => match duration(node)? {
            Duration::ZERO => Err(refuse("a period cannot be zero; for no checkpoints, say `off`")),
            period => Ok(Schedule::Every(period)),
        },
    }
}
