//! Turns a filter's frames of results into stored outputs.

use super::pickles::{self, Transcript};
use super::{Stop, copies};
use crate::Context;
use anyhow::Result;
use levada_filter::protocol::{OutputDetail, Results};
use levada_model::record::{Attempt, Cause, Failure, Output, Outputs};
use levada_model::{CompactString, Content, Digest, Key};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The answer to one request, so far.
pub struct Answer<'a> {
    context: &'a Context,
    outbox: PathBuf,
    /// `ext:`, which overrides what the filter says.
    extension: Option<&'a str>,
    /// One for each call that has ended, as yet without log and memory.
    pub attempts: Vec<Attempt>,
    /// When the running call began, in nanoseconds since 1970.
    clock: u128,
    running: Result<Outputs, Box<Failure>>,
    pub held: HeldFrame,
}

/// The outputs of the latest frame, as the filter holds them.
#[derive(Default)]
pub struct HeldFrame {
    /// `None` for one that it cannot be asked to use.
    pub digests: Vec<Option<Digest>>,
    pub is_flat: bool,
}

impl<'a> Answer<'a> {
    pub fn new(context: &'a Context, outbox: PathBuf, extension: Option<&'a str>) -> Self {
        let clock = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (attempts, running, held) = (Vec::new(), Ok(Outputs::new()), HeldFrame::default());
        Self { context, outbox, extension, attempts, clock, running, held }
    }

    pub fn take(&mut self, head: Results, table: &[u64], payload: Vec<u8>) -> Result<(), Stop> {
        let misfit = || Stop::breach("a frame's table does not fit its head and payload");
        let (nanos, rest) = table.split_at_checked(head.calls).ok_or_else(misfit)?;
        let (counts, sizes) = rest.split_at_checked(head.calls).ok_or_else(misfit)?;
        let sum = |numbers: &[u64]| numbers.iter().fold(0, |sum, &n| u64::saturating_add(sum, n));
        let (claimed, outputs) = (sum(counts), sizes.len() as u64);
        if sum(sizes) != payload.len() as u64 || claimed > outputs || head.last && claimed < outputs
        {
            return Err(misfit());
        }
        let mut texts = Transcript { payload, ranges: ranges(sizes), ..Transcript::default() };
        if head.pickles {
            texts = pickles::transcribe(&texts, head.others.iter().map(|(at, _)| *at))
                .ok_or_else(|| Stop::breach("an output is a malformed pickle"))?;
        }
        let contents = self.context.store.put_many(texts.payload, &texts.ranges)?;
        let digests = contents.iter().map(|content| Some(content.digest)).collect();
        self.held = HeldFrame { digests, is_flat: texts.is_flat };
        texts.unlike.into_iter().for_each(|at| self.held.digests[at] = None);
        let mut refusals = texts.refusals.into_iter().peekable();
        self.attempts.reserve(head.calls);

        let usual = self.extension_for(&head.extension);
        let mut contents = contents.into_iter().enumerate();
        let mut others = head.others.into_iter().peekable();
        let mut errors = head.errors.into_iter().peekable();
        for (call, count) in counts.iter().copied().chain([outputs - claimed]).enumerate() {
            for (at, content) in contents.by_ref().take(count as usize) {
                let output = match others.next_if(|(position, _)| *position == at) {
                    None if let Some((_, why)) = refusals.next_if(|it| it.0 == at) => {
                        Err(Failure::new(Cause::Raised, why))
                    }
                    None => usual.clone().map(|extension| Output::new(extension, content)),
                    Some((_, detail)) => self.detailed(detail, at, &head.extension, content)?,
                };
                match (&mut self.running, output) {
                    (Ok(outputs), Ok(output)) => outputs.push(output),
                    (Ok(_), Err(failure)) => self.running = Err(failure),
                    (Err(_), _) => {}
                }
            }
            if let Some(&nanos) = nanos.get(call) {
                self.end_call(nanos, errors.next_if(|(at, _)| *at == call).map(|error| error.1));
            }
        }
        match (others.next(), errors.next()) {
            (None, None) => Ok(()),
            _ => Err(Stop::breach("`others` or `errors` is out of order or out of range")),
        }
    }

    fn end_call(&mut self, nanos: u64, error: Option<String>) {
        let made = std::mem::replace(&mut self.running, Ok(Outputs::new()));
        let result = error.map_or(made, |message| Err(Failure::new(Cause::Raised, message)));
        let started = (self.clock / 1000) as u64;
        self.attempts.push(Attempt { started, nanos, peak_memory: 0, log: None, result });
        self.clock += u128::from(nanos);
    }

    fn extension_for(&self, given: &str) -> Result<CompactString, Box<Failure>> {
        let is_suffix = given.starts_with('.')
            && given.len() <= levada_model::MOST_EXTENSION_BYTES
            && !given.contains(|c: char| c == '/' || c.is_control());
        match self.extension {
            None if !given.is_empty() && !is_suffix => Err(Failure::invalid(format!(
                "{given:?} is no extension: that is a dot and a short name, with no `/`"
            ))),
            chosen => Ok(chosen.unwrap_or(given).into()),
        }
    }

    fn detailed(
        &mut self,
        detail: OutputDetail,
        at: usize,
        usual_extension: &str,
        inline: Content,
    ) -> Result<Result<Output, Box<Failure>>, Stop> {
        let content = match &detail.file {
            Some(name) => {
                self.held.digests[at] = None;
                self.adopt(name)?
            }
            None => Ok(inline),
        };
        let extension = self.extension_for(detail.extension.as_deref().unwrap_or(usual_extension));
        Ok(content.and_then(|content| {
            Ok(Output {
                port: detail.to.unwrap_or_default().into(),
                own_key: Key::new(detail.key.unwrap_or_default()),
                own_meta: detail.meta.into_iter().collect(),
                ..Output::new(extension?, content)
            })
        }))
    }

    fn adopt(&self, name: &str) -> Result<Result<Content, Box<Failure>>, Stop> {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(Stop::breach(format!("{name:?} is not a name in the outbox")));
        }
        let (path, store) = (self.outbox.join(name), &self.context.store);
        // The process lives on, and could write through a descriptor that it has kept.
        let take = |file: &Path| match levada_sys::may_be_open_for_writing(file) {
            true => store.copy_in(file, &self.context.scratch),
            false => store.adopt(file),
        };
        let content = match check_plain(&path) {
            Err(problem) => Err(Failure::invalid(format!("cannot store an output: {problem}"))),
            Ok(()) if path.is_dir() => Ok(levada_store::walk_tree(&path, take)?),
            Ok(()) => Ok(take(&path)?),
        };
        copies::remove(&path)?;
        Ok(content)
    }
}

/// The store takes files away, so they must be the filter's own to give.
fn check_plain(path: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(path).follow_root_links(false) {
        let entry = entry?;
        let (file, name) = (entry.metadata()?, entry.file_name());
        anyhow::ensure!(name.to_str().is_some(), "{name:?} is not a UTF-8 name");
        let is_plain = file.is_dir() || (file.is_file() && file.nlink() == 1);
        anyhow::ensure!(is_plain, "{name:?} is a link or a special file");
    }
    Ok(())
}

fn ranges(sizes: &[u64]) -> Vec<Range<usize>> {
    let mut end = 0;
    let range = |&size: &u64| {
        end += size as usize;
        end - size as usize..end
    };
    sizes.iter().map(range).collect()
}
