//! What befalls workers, coordinators and the database, and when.

use super::{Cluster, Happening};
use crate::agenda::Agenda;
use crate::conditions::Fault;
use crate::random::Random;
use std::time::Duration;

/// A server that has not renewed its lease for so long loses it.
const LEASE: Duration = Duration::from_secs(3);

pub struct Troubles {
    /// How many more there will be.
    left: usize,
    /// Reports until the next one.
    countdown: usize,
    span: usize,
    /// The last one is that the user interrupts the run.
    ends_in_interruption: bool,
}

impl Troubles {
    pub fn new(fault: Option<(Fault, usize)>, span: usize, random: &mut Random) -> Self {
        let left = random.below(4) + if fault.is_some() { 1 + random.below(5) } else { 0 };
        let span = 1 + span / left.max(1);
        let ends_in_interruption = matches!(fault, Some((Fault::Interrupted, _)));
        Self { left, countdown: random.below(span), span, ends_in_interruption }
    }

    pub fn count_report(&mut self, agenda: &mut Agenda<Happening>, random: &mut Random) {
        self.countdown = self.countdown.checked_sub(1).unwrap_or_else(|| {
            self.loom(200, agenda, random);
            random.below(self.span)
        });
    }

    /// A second fault is likeliest while the run recovers from the first.
    pub fn meet_recovery(&mut self, agenda: &mut Agenda<Happening>, random: &mut Random) {
        if random.one_in(2) {
            self.loom(3000, agenda, random);
        }
    }

    fn loom(&self, millis: usize, agenda: &mut Agenda<Happening>, random: &mut Random) {
        if self.left > 0 {
            agenda.after(Duration::from_millis(random.below(millis) as u64), Happening::Trouble);
        }
    }
}

impl Cluster<'_> {
    pub(super) fn make_trouble(&mut self) -> Result<(), String> {
        let world = &mut self.world;
        let Some(left) = world.troubles.left.checked_sub(1) else { return Ok(()) };
        world.troubles.left = left;
        let (epoch, until) = (world.epoch, world.agenda.now + world.within(60_000));
        let at = self.pick_machine();
        let (world, holder) = (&mut self.world, self.coordinators.get_mut(&epoch));
        match (world.random.below(12), holder) {
            (_, Some(holder)) if left == 0 && world.troubles.ends_in_interruption => {
                world.note("interrupted", format_args!("{epoch}"));
                holder.interrupt(world);
            }
            (0 | 1, Some(_)) => {
                world.note("coordinator dies", format_args!("{epoch}"));
                self.dismiss(epoch, LEASE);
            }
            (2, Some(holder)) => {
                world.note("hand over", format_args!("{epoch}"));
                holder.hand_over(world)?;
            }
            (3, Some(holder)) if world.has_servers => {
                world.note("server cut off", format_args!("{epoch} until {until:?}"));
                holder.back_at = holder.back_at.max(until);
                world.agenda.after(LEASE, Happening::Succeed(epoch, false));
                for at in 0..world.machines.len() {
                    if self.world.random.one_in(2) {
                        self.cut_off(at, Duration::ZERO);
                    }
                }
            }
            (4, _) => {
                world.note("database away", format_args!("until {until:?}"));
                world.database_back_at = world.database_back_at.max(until);
                // Whoever reaches it first gets a lease that has run out.
                if world.has_servers && until > world.agenda.now + LEASE && world.random.one_in(2) {
                    world.agenda.at(until, Happening::Succeed(epoch, true));
                }
            }
            (5, Some(holder)) => {
                if let Some(link) = world.machines[at].link.filter(|link| link.epoch == epoch) {
                    world.note("drain", format_args!("machine {at}"));
                    holder.crew.drain(link.worker, world);
                }
            }
            (6, _) => {
                world.note("busy elsewhere", format_args!("machine {at} until {until:?}"));
                world.machines[at].free_at = until;
            }
            (7 | 8, _) => {
                world.note("worker cut off", format_args!("machine {at} until {until:?}"));
                self.cut_off(at, until);
            }
            _ => self.kill(at, "worker dies"),
        }
        Ok(())
    }

    /// One that is at work, if any is.
    fn pick_machine(&mut self) -> usize {
        let machines = &self.world.machines;
        let busy = Vec::from_iter((0..machines.len()).filter(|&at| !machines[at].work.is_empty()));
        match busy.is_empty() || self.world.random.one_in(3) {
            true => self.world.random.below(machines.len()),
            false => self.world.random.pick(&busy),
        }
    }

    fn cut_off(&mut self, at: usize, until: Duration) {
        self.unlink(at);
        let machine = &mut self.world.machines[at];
        machine.back_at = machine.back_at.max(until);
        self.world.soon(1000, Happening::Join(at));
    }
}
