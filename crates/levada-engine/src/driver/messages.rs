//! What the run's other threads tell the driver.

use super::Driver;
use crate::Error;
use crate::fleet::{FOREIGN, News};
use crate::sources::Reading;
use anyhow::Result;
use levada_core::Event;
use levada_model::{Arg, InputId, Report};
use std::sync::Arc;

const MOST_EDITS_NAMED: usize = 5;

pub enum Message {
    Read(InputId, Result<Reading>),
    Reported(Result<Report>),
    Fleet(News),
    Checkpoint(levada_model::checkpoint::Notice),
}

impl Driver<'_> {
    pub(super) fn take(&mut self, message: Message) {
        // The wait before a retry counts from now, not from before the wait for this message.
        self.core.handle(Event::Time(self.started.elapsed()));
        self.foresight.heed(&message, &mut self.core);
        match message {
            Message::Read(
                input,
                Ok(Reading { items, stamps, bookmark: (name, bookmark), last }),
            ) => {
                match bookmark.filter(|_| !last) {
                    Some(bookmark) => self.progress.bookmarks.insert(name, bookmark),
                    None => self.progress.bookmarks.remove(&name),
                };
                self.unsent.group.stamps.extend(stamps);
                self.core.handle(Event::Read { input, items, last });
            }
            Message::Read(_, Err(error)) => self.abort(Error::Invalid(error)),
            Message::Reported(Ok(report)) => {
                self.release_inputs(&report);
                self.take_report(report);
            }
            Message::Reported(Err(error)) => {
                self.abort(Error::Fault(error));
                self.core.handle(Event::Abandon);
            }
            Message::Fleet(News::Reported(mut report, mark)) => {
                self.hands.mark_foreign_facts(&mut report);
                (self.unsent.mark, self.unsent.is_news) = (mark, true);
                self.take_report(report);
            }
            Message::Checkpoint(notice) => {
                self.supervisor.note_checkpoint(&notice);
                self.hands.checkpoints.heed(&notice, &mut self.core, self.observer);
            }
            Message::Fleet(News::Event(event)) => self.core.handle(event),
            Message::Fleet(News::Vitals(vitals)) => self.supervisor.note_vitals(vitals),
            Message::Fleet(News::Note(note)) => self.observer.note(&note),
            Message::Fleet(News::Warning(warning)) => self.observer.warn(&warning),
            Message::Fleet(News::Fault(error)) => self.abort(Error::Fault(error)),
        }
    }

    fn take_report(&mut self, mut report: Report) {
        self.hands.checkpoints.note_report(&report);
        self.supervisor.note_report(&report);
        self.warn_of_edits(&report);
        match crate::discretion::store_short_outputs(self.core.plan(), self.store, &mut report) {
            Ok(()) => self.core.handle(Event::Reported(report)),
            Err(error) => {
                self.abort(Error::Fault(error));
                self.core.handle(Event::Abandon);
            }
        }
    }

    /// A filter's process tells of each state in which it has found a file, in order of name.
    fn warn_of_edits(&mut self, report: &Report) {
        for twice in report.observed.windows(2).filter(|pair| pair[0].name == pair[1].name) {
            if let Some(file) = twice[0].name.trim_start_matches(FOREIGN).strip_prefix("file ")
                && self.harvest.edited.len() < MOST_EDITS_NAMED
                && self.harvest.edited.insert(file.into())
            {
                let step = &self.core.plan()[report.task.step].name;
                self.observer.warn(&format!(
                    "{file} changed while step `{step}` was reading it, so the results mix its \
                     versions; run again to bring them up to date"
                ));
            }
        }
    }

    /// A document that only an ended activation still refers to has had its last use.
    fn release_inputs(&self, report: &Report) {
        let ended =
            &report.task.activations[..report.attempts.len().min(report.task.activations.len())];
        let args = ended.iter().flat_map(|activation| &activation.args);
        self.store.release(args.filter_map(|arg| match arg {
            Arg::Document(document) if Arc::strong_count(document) == 1 => Some(&document.content),
            _ => None,
        }));
    }
}
