//! From a file or a run to a net.

use super::findings::Analysis;
use super::{history, translation};
use crate::args::{HomeArg, WorkflowArgs};
use crate::exit::invalid;
use crate::inspect::journal_of;
use crate::{text, workflow};
use anyhow::{Result, ensure};
use levada_exchange::import;
use levada_journal::Journal;
use levada_model::Plan;
use levada_petri::flow::FlowNet;
use levada_petri::{Net, pnml};
use std::io::Read;
use std::path::Path;

const MOST_BYTES: u64 = 256 << 20;

enum Model {
    Net(Net),
    Flow(Box<FlowNet>),
}

pub struct Subject {
    model: Model,
    findings: Vec<String>,
    /// The transitions whose rates are made up, since nothing is known of them.
    unrated: Vec<usize>,
}

impl Subject {
    pub fn read(file: Option<&Path>, params: &[(String, String)], home: &HomeArg) -> Result<Self> {
        let extension = file.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
        let is_workflow = ["yaml", "yml", "cwl"].iter().any(|own| extension == *own);
        if let Some(file) = file.filter(|file| !is_workflow && !file.is_dir()) {
            let bytes = bytes_of(file)?;
            let head: Vec<_> = bytes.iter().copied().take(1 << 16).filter(|&it| it != 0).collect();
            let head = String::from_utf8_lossy(&head);
            let is_net = extension == "pnml" || head.contains("<pnml");
            let is_trace = head.trim_start_matches('\u{feff}').trim_start().starts_with('<')
                || bytes.starts_with(&[0x1f, 0x8b])
                || head.contains("\"schemaVersion\"");
            if is_net || is_trace {
                ensure!(params.is_empty(), invalid("only a workflow has params; leave out -p"));
                let read = if is_net { Self::of_pnml(&bytes) } else { Self::of_trace(&bytes) };
                return read.map_err(|error| invalid(format!("{}: {error:#}", text::path(file))));
            }
        }
        let plan = workflow::outline(&WorkflowArgs {
            file: file.map(Into::into),
            param: params.to_vec(),
            ..WorkflowArgs::default()
        })?;
        let home = home.locate()?;
        Self::of_plan(&plan, journal_of(&home)?.as_ref(), &home.name_of(&plan.file))
    }

    fn of_pnml(bytes: &[u8]) -> Result<Self> {
        let net = pnml::read(bytes)?;
        let has_rates = net.transitions().iter().any(|transition| transition.rate != 1.0);
        let unrated = if has_rates { Vec::new() } else { (0..net.transitions().len()).collect() };
        Ok(Self { model: Model::Net(net), findings: Vec::new(), unrated })
    }

    fn of_trace(bytes: &[u8]) -> Result<Self> {
        let (flow, unrated) = translation::of_trace(&import::read(bytes)?)?;
        Ok(Self::of_flow(flow.net(), &unrated, Vec::new()))
    }

    /// `file` is the workflow's file, as the journal names it.
    pub fn of_plan(plan: &Plan, journal: Option<&Journal>, file: &str) -> Result<Self> {
        let past = history::of(plan, journal, file)?;
        // Only its code tells whether a filter is stateful, and that is not loaded here.
        let analysis = Analysis::of(plan, &|_| true);
        let (flow, unrated) = translation::of_plan(plan, &past, &analysis)?;
        Ok(Self::of_flow(flow.net(), &unrated, analysis.findings))
    }

    fn of_flow(flow: FlowNet, unrated_steps: &[String], findings: Vec<String>) -> Self {
        let first = |step| flow.net().transition_named(&format!("ok0_{step}")).ok();
        let unrated = unrated_steps.iter().filter_map(first).collect();
        Self { model: Model::Flow(flow.into()), findings, unrated }
    }

    pub fn set_rates(&mut self, file: &Path) -> Result<()> {
        let bytes = bytes_of(file)?;
        let json = String::from_utf8_lossy(&bytes);
        let named = match &mut self.model {
            Model::Net(net) => net.set_rates(&json),
            Model::Flow(flow) => flow.set_rates(&json),
        };
        let mut named =
            named.map_err(|mistake| invalid(format!("{}: {mistake}", text::path(file))))?;
        named.sort_unstable();
        self.unrated.retain(|transition| named.binary_search(transition).is_err());
        Ok(())
    }

    pub fn net(&self) -> &Net {
        match &self.model {
            Model::Net(net) => net,
            Model::Flow(flow) => flow.net(),
        }
    }

    pub fn flow(&self) -> Option<&FlowNet> {
        match &self.model {
            Model::Net(_) => None,
            Model::Flow(flow) => Some(flow),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let names = self.unrated.iter().map(|&at| &self.net().transitions()[at].name);
        let names = text::some_of(names, self.unrated.len() as u64);
        let unrated = match self.model {
            Model::Net(_) => format!("these have no rate, and get 1: {names}"),
            Model::Flow(_) => {
                format!("no past attempt gives a rate, so these take 1 s and succeed: {names}")
            }
        };
        self.findings.iter().cloned().chain((!self.unrated.is_empty()).then_some(unrated)).collect()
    }
}

fn bytes_of(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        fs_err::File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let length = read.map_err(|error| invalid(error.to_string()))? as u64;
    ensure!(length <= MOST_BYTES, invalid(format!("{} is larger than 256 MiB", text::path(file))));
    Ok(bytes)
}
