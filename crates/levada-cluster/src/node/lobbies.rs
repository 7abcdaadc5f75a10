//! Staying in touch with every coordinator, to learn which runs there are.

use super::{Event, Node};
use crate::link::{self, Invitation, Refused};
use crate::wire::{Notice, Posting, Purpose};
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const RETRY: Duration = Duration::from_millis(200);

/// The addresses that lead to one lobby; none for that of the join file.
type Name = Vec<String>;

pub struct Lobbies {
    node: Arc<Node>,
    /// The join file as it was last read.
    invitation: Option<Invitation>,
    open: BTreeMap<Name, (Invitation, Notice)>,
    /// When each may be tried again; `None` while a thread is at it.
    due: BTreeMap<Name, Option<Instant>>,
    pub is_closing: bool,
    pub last_failure: Option<String>,
}

impl Lobbies {
    pub fn new(node: Arc<Node>) -> Self {
        let due = [(Name::new(), Some(Instant::now()))].into();
        Self {
            node,
            invitation: None,
            open: BTreeMap::new(),
            due,
            is_closing: false,
            last_failure: None,
        }
    }

    pub fn is_in_touch(&self) -> bool {
        !self.open.is_empty()
    }

    /// Each run's latest holder, and the way to it.
    pub fn postings(&self) -> impl Iterator<Item = (Posting, &Invitation)> {
        let all =
            self.open.values().flat_map(|(way, it)| it.postings.iter().map(move |&it| (it, way)));
        let by_epoch = BTreeMap::from_iter(all).into_iter();
        BTreeMap::from_iter(by_epoch.map(|found| (found.0.run, found))).into_values()
    }

    pub fn note(&mut self, name: Name, invitation: Invitation, notice: Notice) {
        if !self.is_in_touch() {
            (self.node.log)(&format!(
                "worker {} has reached {}",
                self.node.name, invitation.addresses[0]
            ));
        }
        self.is_closing |= notice.is_closing;
        self.last_failure = None;
        self.open.insert(name, (invitation, notice));
        let listed: Vec<_> = self.open.values().flat_map(|(_, notice)| &notice.servers).collect();
        self.due.retain(|name, due| name.is_empty() || due.is_none() || listed.contains(&name));
        for name in listed {
            self.due.entry(name.clone()).or_insert(Some(Instant::now()));
        }
    }

    /// Fails if the join file's coordinator will never take this worker.
    pub fn lose(&mut self, name: &Name, error: anyhow::Error) -> Result<()> {
        let was_open = self.open.remove(name).is_some();
        self.due.insert(name.clone(), Some(Instant::now() + RETRY));
        if error.is::<Refused>() && !self.is_in_touch() {
            return Err(error);
        }
        if name.is_empty() && !self.is_in_touch() && !self.is_closing {
            let why = format!("{error:#}");
            if self.last_failure.replace(why.clone()).is_none() {
                let what = if was_open { "the coordinator is gone" } else { "no coordinator yet" };
                (self.node.log)(&format!("{what} ({why}); waiting for one"));
            }
        }
        Ok(())
    }

    pub fn keep_up(&mut self) {
        let now = Instant::now();
        for (name, due) in self.due.iter_mut().filter(|(_, due)| due.is_some_and(|due| due <= now))
        {
            *due = None;
            let (node, name, file) = (self.node.clone(), name.clone(), &self.node.options.join);
            let invitation = match Invitation::read(file) {
                Ok(read) => Ok(self.invitation.insert(read).clone()),
                Err(error) if error.is::<Refused>() => Err(error),
                // A run removes it when it has ended, but a shared file system may also be away.
                Err(error) => self.invitation.clone().ok_or(error),
            };
            self.is_closing |= self.invitation.is_some()
                && self.last_failure.is_some()
                && matches!(file.try_exists(), Ok(false))
                && file.with_file_name("levada.lock").exists();
            let attend = move || {
                let Err(error) = invitation.and_then(|it| attend(&node, &name, it));
                node.tell(Event::LobbyClosed(name, error));
            };
            if link::spawn("lobby", attend).is_err() {
                *due = Some(now + RETRY);
            }
        }
    }
}

fn attend(
    node: &Node,
    name: &Name,
    mut invitation: Invitation,
) -> Result<std::convert::Infallible> {
    if !name.is_empty() {
        invitation.addresses = name.clone();
    }
    let (mut link, contact) = invitation.open(Purpose::Lobby)?;
    invitation.addresses = vec![contact.address];
    loop {
        let notice = Event::Notice(name.clone(), invitation.clone(), link.inlet.receive()?);
        node.events.send(notice).map_err(|_| anyhow!("the worker has ended"))?;
    }
}
