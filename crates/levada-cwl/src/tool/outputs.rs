//! The output object of a command that has ended.

use super::{Folders, Invocation};
use crate::document::read_text;
use crate::expression::Context;
use crate::operation::UPDATED;
use crate::process::{Collect, Listing, Parameter, Tool};
use crate::types::Type;
use crate::value::object::{self, LISTING};
use crate::value::{Files, location};
use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const OUTPUT_FILE: &str = "cwl.output.json";

struct Collector<'a, 'f> {
    tool: &'a Tool,
    context: Context<'a>,
    folders: &'a Folders,
    files: &'a mut Files<'f>,
}

impl Tool {
    /// Its locations are those on the host. The caller stores what lies there.
    pub fn collect(
        &self,
        invocation: Invocation,
        exit_code: i32,
        folders: &Folders,
        files: &mut Files,
    ) -> Result<Value> {
        let Invocation { inputs, mut runtime, updated, .. } = invocation;
        runtime["exitCode"] = exit_code.into();
        files.sees_disk = true;
        let context = self.context(&inputs, &runtime);
        let mut collector = Collector { tool: self, context, folders, files };
        let written = folders.output.join(OUTPUT_FILE);
        let made = if written.is_file() {
            let made = read_text(&folders.within_reach(&written)?)
                .and_then(|text| Ok(serde_json::from_str(&text)?));
            let mut made: Value = made.context(OUTPUT_FILE)?;
            ensure!(made.is_object(), "{OUTPUT_FILE} must hold an object");
            locate(&mut made, folders, true)?;
            made
        } else {
            collector.record(&self.interface.outputs)?
        };
        let mut outputs = self.interface.release(made, true, &context, files)?;
        locate(&mut outputs, folders, false)?;
        for (name, mut value) in updated {
            locate(&mut value, folders, false)?;
            outputs[format!("{name}{UPDATED}")] = value;
        }
        // The disk tells what a directory holds.
        object::each(&mut outputs, &mut |it| {
            if object::local_path(it).is_some() {
                object::remove(it, LISTING);
            }
            Ok(())
        })?;
        Ok(outputs)
    }
}

/// Gives each object its location and path on the host.
fn locate(value: &mut Value, folders: &Folders, prefers_path: bool) -> Result<()> {
    object::each(value, &mut |it| {
        if prefers_path && it["path"].is_string() {
            object::remove(it, "location");
        }
        Ok(())
    })?;
    object::anchor(value, &folders.output)?;
    object::each(value, &mut |it| {
        if let Some(path) = object::local_path(it) {
            let is_hosts = path.starts_with(&folders.output);
            object::set_path(it, &if is_hosts { path } else { folders.on_host(&path) });
        }
        Ok(())
    })
}

impl Collector<'_, '_> {
    fn record(&mut self, fields: &[Parameter]) -> Result<Value> {
        let field = |it: &Parameter| {
            let value = self.output(it).with_context(|| format!("output `{}`", it.name))?;
            Ok((it.name.clone(), value))
        };
        fields.iter().map(field).collect()
    }

    fn output(&mut self, output: &Parameter) -> Result<Value> {
        let Some(collect) = &output.collect else {
            return match &output.kind {
                Type::Record(fields, _) => self.record(fields),
                optional => {
                    let records = optional.alternatives().iter().filter_map(|kind| match kind {
                        Type::Record(fields, _) => self.record(fields).ok(),
                        _ => None,
                    });
                    let has_any = |it: &Value| !object::all(it).is_empty() && optional.fits(it);
                    Ok(records.into_iter().find(has_any).unwrap_or_default())
                }
            };
        };
        let patterns = self.patterns(collect)?;
        let found = self.matches(collect, &patterns)?;
        let mut value = match &collect.evaluate {
            Some(code) => self.context.evaluate(code, &found)?,
            None => found,
        };
        let is_single = output.kind.allows(|it| matches!(it, Type::File | Type::Directory));
        let is_globbed = collect.evaluate.is_none();
        if let Some(items) = value.as_array().filter(|_| !output.kind.fits(&value)) {
            let patterns = patterns.join(", ");
            value = match &items[..] {
                [] if output.kind.fits(&Value::Null) => Value::Null,
                [] if is_globbed => bail!("nothing that the tool wrote matches `{patterns}`"),
                [only] if is_single => only.clone(),
                [_, _, ..] if is_single && is_globbed => {
                    bail!("{} files match `{patterns}`, but the output is one", items.len())
                }
                _ => value,
            };
        }
        locate(&mut value, self.folders, false)?;
        Ok(value)
    }

    fn patterns(&self, collect: &Collect) -> Result<Vec<String>> {
        let mut patterns = Vec::new();
        for glob in &collect.glob {
            match self.context.evaluate(glob, &Value::Null)? {
                Value::Null => {}
                Value::String(pattern) => patterns.push(pattern),
                other => patterns.extend(
                    serde_json::from_value::<Vec<String>>(other)
                        .context("`glob` must give text")?,
                ),
            }
        }
        Ok(patterns)
    }

    fn matches(&mut self, collect: &Collect, patterns: &[String]) -> Result<Value> {
        let (mut found, mut seen, interface) = (Vec::new(), HashSet::new(), &self.tool.interface);
        for pattern in patterns.iter().filter(|pattern| !pattern.is_empty()) {
            let pattern = location::to_path(pattern).unwrap_or_else(|| pattern.into());
            let full = self.folders.within_output("glob", &pattern.to_string_lossy())?;
            let only_directories = pattern.to_string_lossy().ends_with('/');
            for path in expand(&self.folders.output, &full) {
                if (!only_directories || path.is_dir()) && seen.insert(path.clone()) {
                    let mut file = self.files.at_path(&path)?;
                    let listing = collect.load_listing.unwrap_or(interface.listing);
                    if collect.load_contents
                        || (listing != Listing::None && object::is_directory(&file))
                    {
                        self.folders.within_reach(&path)?;
                    }
                    if collect.load_contents {
                        self.files.load_contents(&mut file, interface.truncates)?;
                    }
                    self.files.load_listing(&mut file, listing)?;
                    found.push(file);
                }
            }
        }
        Ok(found.into())
    }
}

/// Sorted. A pattern that matches nothing, or is not valid, may be a file's very name.
fn expand(root: &Path, full: &Path) -> Vec<PathBuf> {
    let written = full.strip_prefix(root).unwrap_or(full).to_string_lossy();
    let mut found = Vec::new();
    if written.contains(['*', '?', '[', '\\']) {
        let mut pattern = glob::Pattern::escape(&root.to_string_lossy()) + "/";
        let mut chars = written.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => pattern += &glob::Pattern::escape(&String::from_iter(chars.next())),
                '*' if pattern.ends_with('*') => {}
                '^' if pattern.ends_with('[') => pattern.push('!'),
                c => pattern.push(c),
            }
        }
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        let options = glob::MatchOptions { case_sensitive: true, ..options };
        let matcher = glob::Pattern::new(&pattern).unwrap_or_default();
        let is_match = |path: &PathBuf| {
            let is_dots = path.to_string_lossy().ends_with("/.") || path.ends_with("..");
            !is_dots && matcher.matches_path_with(path, options)
        };
        found.extend(glob::glob(&pattern).into_iter().flatten().flatten().filter(is_match));
        found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    }
    if found.is_empty() && full.symlink_metadata().is_ok() {
        found.push(full.into());
    }
    found
}
