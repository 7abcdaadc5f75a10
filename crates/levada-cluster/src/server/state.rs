//! How runs and servers stand, as the journal has it.

use super::leases::LEASE;
use crate::client::{ServerState, Standing};
use crate::desk::no_such;
use crate::{Desk, Refused};
use anyhow::Result;
use levada_model::record::RunId;

impl Desk {
    pub fn standing(&self, run: RunId) -> Result<Standing> {
        let journal = self.journal()?;
        let open = journal.submission(run)?;
        let is_unloaded = journal.is_unloaded(run)?;
        let progress = journal.progress(run)?.ok_or_else(|| Refused(no_such(run)))?;
        let is_moving = (open.as_ref()).is_some_and(|it| {
            it.wanted_by.as_ref().is_some_and(|to| Some(to) != it.holder.as_ref())
        });
        let holder = open.map(|it| it.holder.unwrap_or_default());
        Ok(Standing { progress, is_moving, is_unloaded, holder })
    }

    pub fn servers(&self) -> Result<Vec<ServerState>> {
        let journal = self.journal()?;
        let submissions = journal.submissions()?;
        let state = |server: levada_journal::ServerEntry| {
            let held = submissions.iter().filter(|it| it.holder.as_ref() == Some(&server.name));
            let (runs, is_alive) = (held.map(|it| it.run).collect(), server.silent_for < LEASE);
            ServerState {
                name: server.name,
                site: server.site,
                addresses: server.addresses,
                is_alive,
                runs,
            }
        };
        Ok(journal.servers()?.into_iter().map(state).collect())
    }
}
