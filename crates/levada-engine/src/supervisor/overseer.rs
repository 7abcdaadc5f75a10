//! The supervisor's thread: it takes notes, writes them to the history, and has the steps tuned.

use super::attendance::{Attendance, Gauge};
use super::tuning::Tuning;
use super::{Note, Order, Vitals};
use crate::Home;
use crate::history::Feed;
use anyhow::{Context, Result};
use levada_journal::Journal;
use levada_model::fleet::WorkerId;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How soon a change in the journal is noticed.
const ROUND: Duration = Duration::from_millis(250);
/// How often what is neither a failure nor a first measure is written.
const WRITE_PERIOD: Duration = Duration::from_secs(2);
/// In a local run, this machine.
const LOCAL: WorkerId = WorkerId(0);

/// Opened when it is first needed.
type Connection = Mutex<Option<Journal>>;

pub struct Overseer {
    tuning: Tuning,
    orders: Sender<Order>,
    began: Instant,
    connection: Arc<Connection>,
    attendance: Attendance,
    feed: Feed,
    write_at: Instant,
    is_local: bool,
    /// In a local run, from its first round on.
    gauge: Option<Gauge>,
    has_warned: bool,
}

impl Overseer {
    pub fn new(tuning: Tuning, is_local: bool, orders: Sender<Order>) -> Self {
        Self {
            connection: connection_to(&tuning.home),
            tuning,
            orders,
            began: Instant::now(),
            attendance: Attendance::default(),
            feed: Feed::default(),
            write_at: Instant::now(),
            is_local,
            gauge: None,
            has_warned: false,
        }
    }

    pub fn run(mut self, notes: &Receiver<Note>) {
        let mut due = Instant::now();
        loop {
            match notes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Note::Vitals(vitals, when)) => {
                    if let Vitals::Gone { has_failed: true, .. } = vitals {
                        (self.write_at, due) = (when, when);
                    }
                    self.attendance.take(vitals, when, &mut self.feed);
                }
                Ok(Note::Checkpoint(step, what)) => {
                    if self.tuning.note_checkpoint(step, &what, &mut self.feed) {
                        self.write_at = Instant::now();
                    }
                }
                Ok(Note::Work(work)) => {
                    if self.tuning.note_work(work) {
                        due = Instant::now();
                    }
                }
                Ok(Note::End(tallies, rebuilt)) => {
                    break self.tuning.sum_up(&tallies, &rebuilt, &mut self.feed);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= due {
                self.round(false);
                due = Instant::now() + ROUND;
            }
        }
        self.round(true);
    }

    pub fn round(&mut self, is_last: bool) {
        let shared = self.connection.clone();
        let mut attempt = || {
            let journal = &mut *shared.lock();
            let journal = match journal {
                Some(journal) => journal,
                None => journal.insert(self.tuning.home.journal()?.context("there is no journal")?),
            };
            journal.be_impatient();
            self.write(journal, is_last)?;
            let seconds = self.began.elapsed().as_secs_f64();
            let mut order = |order| _ = self.orders.send(order);
            self.tuning.choose(journal, &self.attendance, seconds, &mut self.feed, &mut order)?;
            if is_last {
                self.feed.append_to(journal)?;
            }
            anyhow::Ok(())
        };
        // A server says for itself when its journal is away.
        if let Err(error) = attempt()
            && !self.tuning.home.shares_its_journal()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let _ = self.orders.send(Order::Warn(format!("cannot keep the history: {error:#}")));
        }
    }

    fn write(&mut self, journal: &Journal, is_last: bool) -> Result<()> {
        if self.is_local {
            self.watch_this_machine(journal)?;
        }
        if is_last {
            self.attendance.dismiss_all(&mut self.feed);
        } else if Instant::now() < self.write_at {
            return Ok(());
        }
        self.write_at = Instant::now() + WRITE_PERIOD;
        self.attendance.pool(Instant::now(), false, &mut self.feed);
        self.feed.append_to(journal)?;
        if is_last && self.is_local {
            journal.replace_monitored_run(None)?;
        }
        Ok(())
    }

    /// A local run that was killed is a failure of this machine.
    fn watch_this_machine(&mut self, journal: &Journal) -> Result<()> {
        let alive = |load| Vitals::Alive(LOCAL, levada_sys::host_name(), load);
        let mut tell = |vitals, when| self.attendance.take(vitals, when, &mut self.feed);
        if let Some(gauge) = &mut self.gauge {
            let load = gauge.sample(self.tuning.home.root());
            load.into_iter().for_each(|load| tell(alive(Some(load)), Instant::now()));
            return Ok(());
        }
        if journal.replace_monitored_run(Some(self.tuning.run))? {
            tell(alive(None), self.began);
            tell(Vitals::Gone { worker: LOCAL, has_failed: true }, self.began);
        }
        tell(alive(None), self.began);
        self.gauge = Some(Gauge::default());
        Ok(())
    }
}

/// All the runs of a server share one, since a database allows only so many.
fn connection_to(home: &Home) -> Arc<Connection> {
    static ALL: Mutex<BTreeMap<PathBuf, Weak<Connection>>> = Mutex::new(BTreeMap::new());
    let mut all = ALL.lock();
    let known = all.entry(home.root().to_owned()).or_default();
    let connection = known.upgrade().unwrap_or_default();
    *known = Arc::downgrade(&connection);
    connection
}
