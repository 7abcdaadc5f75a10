//! What a drawing of a plan shows, whatever its format.

use crate::keyword::keyword;
use crate::text;
use levada_model::plan::{Action, Binding, Mode, Producer, Source, Step};
use levada_model::record::Tally;
use levada_model::{LoopId, Plan, StepId, StreamId};
use std::path::Path;

const DETAIL_COLUMNS: usize = 36;

pub struct Diagram {
    pub name: String,
    /// Inputs, steps, then outputs: only feedback goes from a later node to an earlier one.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// Each comes after the one that holds it.
    pub groups: Vec<Group>,
}

pub struct Node {
    pub name: String,
    pub details: Vec<String>,
    pub kind: Kind,
    /// The innermost.
    pub group: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Input,
    Step,
    Output,
}

impl Kind {
    /// Fill and outline.
    pub fn colours(self) -> (&'static str, &'static str) {
        match self {
            Kind::Input => ("#e3f3e6", "#3f8f54"),
            Kind::Step => ("#ffffff", "#3b6ea8"),
            Kind::Output => ("#eef0f3", "#6b7480"),
        }
    }
}

pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub flow: Flow,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Documents,
    Collection,
    /// `with` and `lookup`.
    Beside,
    Feedback,
}

pub const EDGE_COLOUR: &str = "#5a6472";
pub const FEEDBACK_COLOUR: &str = "#c2610c";

pub struct Group {
    pub title: String,
    pub parent: Option<usize>,
    frames: Frames,
}

#[derive(Clone, Copy, PartialEq)]
enum Frames {
    Loop(LoopId),
    Call(StepId),
}

impl Group {
    pub fn colour(&self) -> &'static str {
        match self.frames {
            Frames::Loop(_) => "#fdebd3",
            Frames::Call(_) => "#e8e4f8",
        }
    }
}

impl Diagram {
    pub fn of(plan: &Plan) -> Self {
        let name = text::line(&plan.name).into_owned();
        let mut diagram = Self { name, nodes: Vec::new(), edges: Vec::new(), groups: Vec::new() };
        for input in &plan.inputs {
            diagram.add_node(&input.name, vec![source(plan, &input.source)], Kind::Input, None);
        }
        for id in plan.step_ids() {
            diagram.add_step(plan, id);
        }
        for output in &plan.outputs {
            let (from, label) = origin(plan, output.stream);
            diagram.edges.push(Edge {
                from,
                to: diagram.nodes.len(),
                label,
                flow: Flow::Documents,
            });
            diagram.add_node(&format!("results/{}", output.name), Vec::new(), Kind::Output, None);
        }
        diagram
    }

    /// The steps of an imported run, where any may read any other, or itself.
    pub fn of_import(plan: &Plan, tallies: &[Tally]) -> Self {
        let mut diagram = Self::of(&Plan { name: plan.name.clone(), ..Plan::default() });
        for input in &plan.inputs {
            diagram.add_node(&input.name, Vec::new(), Kind::Input, None);
        }
        for (step, tally) in plan.steps.iter().zip(tallies) {
            let to = diagram.nodes.len();
            for &stream in step.bindings.iter().flat_map(|binding| &binding.streams) {
                let (from, _) = origin(plan, stream);
                let maker = plan.producer_of(stream);
                let is_files = maker.is_none_or(|maker| plan.stream_of(maker, "") == Some(stream));
                let (label, flow) =
                    if is_files { ("", Flow::Documents) } else { ("after", Flow::Beside) };
                let flow = if from < to { flow } else { Flow::Feedback };
                diagram.edges.push(Edge { from, to, label: label.into(), flow });
            }
            let tasks = text::count(crate::fate::ended(tally), "task");
            diagram.add_node(&step.name, vec![tasks], Kind::Step, None);
        }
        diagram
    }

    /// A node's groups, innermost first.
    pub fn groups_of(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[node].group, |&group| self.groups[group].parent)
    }

    fn add_node(&mut self, name: &str, details: Vec<String>, kind: Kind, group: Option<usize>) {
        let short = |detail: &String| text::clip(&text::line(detail), DETAIL_COLUMNS).into_owned();
        let (name, details) = (text::line(name).into_owned(), details.iter().map(short).collect());
        self.nodes.push(Node { name, details, kind, group });
    }

    fn add_step(&mut self, plan: &Plan, id: StepId) {
        let step = &plan[id];
        let mut details = vec![action(&step.action)];
        details.extend(step.when.iter().map(|when| format!("when {}", when.text())));
        let mut group = step.caller.and_then(|caller| self.find_group(Frames::Call(caller)));
        if let Some(cycle) = step.in_loop {
            let until = format!("until {}", plan[cycle].until.text());
            group = Some(self.group(Frames::Loop(cycle), format!("loop {until}"), group));
            details.extend((plan[cycle].closer == id).then_some(until));
        }
        if matches!(step.action, Action::Workflow { .. }) {
            group = Some(self.group(Frames::Call(id), format!("workflow {}", step.name), group));
        }
        for binding in &step.bindings {
            self.add_edges(plan, step, binding);
        }
        self.add_node(&step.name, details, Kind::Step, group);
    }

    /// Into the node that is added next.
    fn add_edges(&mut self, plan: &Plan, step: &Step, binding: &Binding) {
        let word = keyword(&binding.mode);
        let (how, flow) = match (&binding.mode, &step.by) {
            (Mode::Group, Some(by)) => (format!("{word} by {by}"), Flow::Collection),
            (Mode::Group | Mode::All, _) => (word.to_owned(), Flow::Collection),
            (Mode::Lookup { field, .. }, _) => (format!("{word} {field}"), Flow::Beside),
            (Mode::With, _) => (word.to_owned(), Flow::Beside),
            _ => (word.to_owned(), Flow::Documents),
        };
        let first_round = if binding.feedback.is_some() { ", round 1" } else { "" };
        let forward = binding.streams.iter().map(|&stream| (stream, flow, first_round));
        let back = binding.feedback.map(|stream| (stream, Flow::Feedback, ", next round"));
        for (stream, flow, round) in forward.chain(back) {
            let (from, port) = origin(plan, stream);
            let label = text::line(format!("{how} {port}").trim_end()).into_owned() + round;
            self.edges.push(Edge { from, to: self.nodes.len(), label, flow });
        }
    }

    fn find_group(&self, frames: Frames) -> Option<usize> {
        self.groups.iter().position(|group| group.frames == frames)
    }

    fn group(&mut self, frames: Frames, title: String, parent: Option<usize>) -> usize {
        self.find_group(frames).unwrap_or_else(|| {
            self.groups.push(Group { title: text::line(&title).into_owned(), parent, frames });
            self.groups.len() - 1
        })
    }
}

/// The node that a stream leaves, and its name there (`.area`) unless it is the node's own.
fn origin(plan: &Plan, stream: StreamId) -> (usize, String) {
    let node = |step: StepId| plan.inputs.len() + step.index();
    let own_name = plan[stream].name.rsplit('/').next().unwrap_or_default();
    let port = own_name.find('.').map_or("", |dot| &own_name[dot..]).to_owned();
    match plan[stream].producer {
        Producer::Input(input) => (input.index(), port),
        Producer::Caller { step, .. } => (node(step), String::new()),
        Producer::Step { step, .. } => match &plan[step].action {
            Action::Workflow { exports } => (exports.iter().find(|&&(_, outer)| outer == stream))
                .map_or((node(step), port), |&(inner, _)| origin(plan, inner)),
            _ => (node(step), port),
        },
    }
}

fn source(plan: &Plan, source: &Source) -> String {
    let near = |path: &Path| path.strip_prefix(plan.dir()).unwrap_or(path).display().to_string();
    match source {
        Source::Files { pattern, .. } => pattern.clone(),
        Source::Rows { path, .. } => format!("rows of {}", near(path)),
        Source::Lines { path } => format!("lines of {}", near(path)),
        Source::Cwl(_) => "CWL input".to_owned(),
        Source::Values(values) => text::count(values.len() as u64, "value"),
        Source::Dataset { workflow, stream, .. } => format!("dataset {workflow}/{stream}"),
    }
}

fn action(action: &Action) -> String {
    match action {
        Action::Command { text, .. } => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Action::Python { file, name } => format!("{}:{name}", file.display()),
        Action::Cwl { summary, .. } => summary.clone(),
        Action::Filter { command } => command.join(" "),
        Action::Question(question) => question.summary(),
        Action::Workflow { .. } => "inner workflow".to_owned(),
    }
}
