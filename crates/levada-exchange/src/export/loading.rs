//! From the journal into a [`Graph`]. An inner workflow's steps stand beside the others there, and
//! what is handed to or from it is the document that it was before.

use super::Subject;
use super::graph::Graph;
use anyhow::Result;
use levada_cwl::value;
use levada_journal::parents::{Gather, listed, maker, sources};
use levada_model::plan::Action;
use levada_model::record::{DocumentId, Entry, Fate, Parents, RecordId};
use levada_model::{Document, Key, StepId, StreamId};
use rusqlite::params;
use rustc_hash::FxHashMap;
use std::collections::HashSet;
use std::ops::Range;

const MACHINES_REMEMBERED: usize = 4096;

impl Graph {
    /// Activations alone.
    pub fn of_activations(subject: Subject) -> Result<Self> {
        let graph = Self::new()?;
        graph.add_activations(subject, None)?;
        Ok(graph)
    }

    pub fn whole(subject: Subject) -> Result<Self> {
        let graph = Self::new()?;
        let values = value::streams(&subject.run.plan)?;
        let numbers = graph.add_activations(subject, Some(&values))?;
        graph.add_arrivals(subject, &values)?;
        for (step, mut numbers) in numbers {
            // A live run may have added entries since.
            each_entry(subject, step, |entry| {
                numbers.next().map_or(Ok(()), |own| graph.add_reads(subject, step, &entry, own))
            })?;
        }
        graph.db.execute_batch(
            "CREATE INDEX by_maker ON documents (maker); CREATE INDEX readers ON reads (maker)",
        )?;
        Ok(graph)
    }

    /// With their outputs, if it is told which streams have CWL `values`.
    fn add_activations(
        &self,
        subject: Subject,
        values: Option<&HashSet<StreamId>>,
    ) -> Result<Vec<(StepId, Range<i64>)>> {
        let Subject { journal, run, summary } = subject;
        let (mut numbers, mut next, mut machines) = (Vec::new(), 1, FxHashMap::default());
        for step in run.plan.step_ids() {
            let first = next;
            each_entry(subject, step, |entry| {
                let (id, error) = match &entry.fate {
                    Fate::Failed { failure, record } => (*record, Some(failure.cause.to_string())),
                    other => (other.success(), None),
                };
                let attempt = id.map(|id| journal.record(id)).transpose()?.map(|it| it.attempt);
                let times = attempt.as_ref().map(|it| [it.started, it.nanos, it.peak_memory]);
                let machine = id.map(|id| machine(subject, &mut machines, id)).transpose()?;
                let meta = summary.import.as_ref().map(|_| entry.meta.to_value().to_string());
                let [started, nanos, peak] = [0, 1, 2].map(|at| times.map(|times| times[at]));
                let (key, round, by) = (entry.key.as_str(), entry.round, id.map(|id| id.run.0));
                self.execute(
                    "INSERT INTO activations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        next, step.0, key, round, meta, error, by, started, nanos, peak, machine
                    ],
                )?;
                if let Some(values) = values {
                    let outputs = journal.outputs(&run.plan, step, &entry)?;
                    outputs
                        .iter()
                        .try_for_each(|output| self.add_document(output, Some(next), values))?;
                }
                next += 1;
                Ok(())
            })?;
            numbers.push((step, first..next));
        }
        Ok(numbers)
    }

    fn add_document(
        &self,
        document: &Document,
        maker: Option<i64>,
        values: &HashSet<StreamId>,
    ) -> Result<()> {
        let Document { stream, key, round, content, .. } = document;
        let size = if values.contains(stream) { value::size(content) } else { content.size };
        let sql = "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![stream.0, key.as_str(), round, size, content.digest.0, maker])?;
        let number = self.db.last_insert_rowid();
        if !self.add_name(document, number)? {
            self.execute("DELETE FROM documents WHERE number = ?", [number])?;
        }
        Ok(())
    }

    /// Says whether the name is new.
    fn add_name(
        &self,
        Document { stream, key, round, .. }: &Document,
        number: i64,
    ) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO names VALUES (?, ?, ?, ?)";
        Ok(self.execute(sql, params![stream.0, key.as_str(), round, number])? == 1)
    }

    pub fn named(&self, DocumentId { stream, key, round }: &DocumentId) -> Result<Option<i64>> {
        let sql = "SELECT document FROM names WHERE stream = ? AND key = ? AND round = ?";
        self.one(sql, params![stream.0, key.as_str(), round])
    }

    /// A name may stand for one of a later stream, so those that lack one are read again.
    fn add_arrivals(
        &self,
        Subject { journal, run, .. }: Subject,
        values: &HashSet<StreamId>,
    ) -> Result<()> {
        let plan = &run.plan;
        let mut open = Vec::from_iter(plan.stream_ids().filter(|&id| maker(plan, id).is_none()));
        let mut has_advanced = true;
        while std::mem::take(&mut has_advanced) {
            for stream in std::mem::take(&mut open) {
                let mut lacks = false;
                journal.arrivals(run.id, stream, |arrival| {
                    let Some(earlier) = &arrival.alias_of else {
                        return self.add_document(&arrival.document, None, values);
                    };
                    match self.named(earlier)? {
                        Some(number) => has_advanced |= self.add_name(&arrival.document, number)?,
                        None => lacks = true,
                    }
                    Ok(())
                })?;
                has_advanced |= !lacks;
                open.extend(lacks.then_some(stream));
            }
        }
        Ok(())
    }

    fn add_reads(&self, subject: Subject, step: StepId, entry: &Entry, number: i64) -> Result<()> {
        const ONE: &str = "INSERT OR IGNORE INTO reads SELECT ?1, document, maker
            FROM names CROSS JOIN documents ON number = document
            WHERE names.stream = ?2 AND names.key = ?3 AND names.round = ?4";
        let plan = &subject.run.plan;
        for binding in 0..plan[step].bindings.len() {
            let Some(&Parents::All(count)) = entry.parents.get(binding) else {
                for id in listed(entry, binding) {
                    self.execute(ONE, params![number, id.stream.0, id.key.as_str(), id.round])?;
                }
                continue;
            };
            let gathers = sources(plan, step, binding, entry.round);
            let under = match plan[step].caller {
                Some(_) => self.firing(&gathers, &entry.key, count)?,
                None => Key::default(),
            };
            for Gather { stream, round, .. } in gathers {
                let sql = format!(
                    "INSERT OR IGNORE INTO reads SELECT ?4, document, maker
                    FROM ({}) CROSS JOIN documents ON number = document",
                    members(&under)
                );
                self.execute(&sql, params![stream.0, round, under.as_str(), number])?;
            }
        }
        Ok(())
    }

    /// In an inner workflow, a gather takes what one firing made. That one's key is a prefix of the
    /// activation's: the longest that has as many documents under it as were gathered.
    fn firing(&self, gathers: &[Gather], key: &Key, count: u64) -> Result<Key> {
        for prefix in key.prefixes() {
            let sql = format!("SELECT count(*) FROM ({})", members(&prefix));
            let under =
                |it: &Gather| self.one(&sql, params![it.stream.0, it.round, prefix.as_str()]);
            let counts =
                gathers.iter().map(|it| under(it).map(|count: Option<u64>| count.unwrap_or(0)));
            if counts.sum::<Result<u64>>()? >= count {
                return Ok(prefix);
            }
        }
        Ok(Key::default())
    }
}

/// The documents of stream `?1` under the key `?3`: those of round `?2`, or else each key's last.
fn members(under: &Key) -> String {
    let keys = match under.is_empty() {
        true => "key >= ?3",
        // `0` is the character after `/`.
        false => "key >= ?3 AND key < ?3 || '0' AND (key = ?3 OR key >= ?3 || '/')",
    };
    format!(
        "SELECT document, max(round) FROM names
        WHERE stream = ?1 AND {keys} AND (?2 IS NULL OR round = ?2) GROUP BY key"
    )
}

/// Leaves out what was skipped or blocked, since it neither ran nor made anything.
fn each_entry(
    Subject { journal, run, .. }: Subject,
    step: StepId,
    mut each: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    if matches!(run.plan[step].action, Action::Workflow { .. }) {
        return Ok(());
    }
    journal.entries(run.id, step, |entry| {
        let counts = entry.fate.success().is_some() || matches!(entry.fate, Fate::Failed { .. });
        if counts { each(entry) } else { Ok(()) }
    })
}

fn machine(
    subject: Subject,
    known: &mut FxHashMap<RecordId, String>,
    record: RecordId,
) -> Result<String> {
    let batch = RecordId { position: 0, ..record };
    if let Some(name) = known.get(&batch) {
        return Ok(name.clone());
    }
    if known.len() >= MACHINES_REMEMBERED {
        known.clear();
    }
    let name = subject.journal.machine(batch)?;
    known.insert(batch, name.clone());
    Ok(name)
}
