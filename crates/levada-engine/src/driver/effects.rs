//! Carrying out what the core has decided.

use super::{Driver, Unsent};
use anyhow::Result;
use levada_core::Effect;
use levada_model::record::Problem;
use levada_store::Store;

/// The run waits for the journal rather than let a group grow past this.
const GROUP_BYTES: usize = 16 << 20;
const LOG_TAIL_LINES: usize = 15;
const LOG_TAIL_BYTES: usize = 4000;

impl Driver<'_> {
    pub(super) fn carry_out_effects(&mut self) -> Result<()> {
        let mut result = Ok(());
        let Unsent { group, lineage, .. } = &mut self.unsent;
        let journalled = self.scribe.is_some();
        for effect in self.core.effects() {
            match effect {
                Effect::Read(input) => self.sources.ask(input),
                Effect::Start(task) => {
                    self.foresight.note_start(&task);
                    self.hands.start(task);
                }
                Effect::Cancel { worker, slot, task } => self.hands.cancel(worker, slot, task),
                Effect::SetAside(worker) => {
                    self.hands.crew().into_iter().for_each(|it| it.set_aside(worker))
                }
                Effect::Due(step, key) => self.harvest.due.push((step, key)),
                Effect::Problem(problem) => {
                    self.observer.problem(&problem, &log_tail(self.store, &problem));
                    self.progress.problems.push(problem);
                }
                _ if !journalled => {}
                Effect::Ask(asked) => {
                    if let Some(desk) = &mut self.desk {
                        desk.ask(asked, &mut group.tasks);
                    }
                }
                Effect::Taken(question, record) => {
                    if let Some(desk) = &mut self.desk {
                        desk.note_taken(question, record, &mut group.tasks);
                    }
                }
                Effect::Withdraw(question) => group.tasks.withdrawn.push(question),
                Effect::Deliver(output, document) => self.harvest.delivered[output].push(document),
                Effect::Record(batch) => result = result.and(group.add_batch(&batch)),
                Effect::Entry(step, entry) => {
                    result = result.and(lineage.add_entry(group, step, &entry))
                }
                Effect::Arrival(arrival) => {
                    result = result.and(lineage.add_arrival(group, arrival))
                }
            }
        }
        if let Some(note) = self.foresight.crowding_note(&self.core) {
            self.observer.note(&note);
        }
        if group.bytes() >= GROUP_BYTES {
            self.submit();
        }
        result
    }
}

fn log_tail(store: &Store, problem: &Problem) -> String {
    let mut reader = store.reader();
    let log = problem.log.as_ref().and_then(|log| reader.read(log).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_TAIL_BYTES)..]);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
}
