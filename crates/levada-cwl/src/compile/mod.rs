//! From a CWL document to a plan, or to part of one.

mod embedding;
mod job;
mod sources;
mod wiring;
mod workflow;

pub use embedding::{Embedding, embed};
pub use job::Job;

use crate::document::Node;
use crate::links::Sink;
use crate::mistake::{Mistake, Result};
use crate::operation::{Exit, Work};
use crate::process::{Interface, Tool};
use crate::reading::{Reader, Scope};
use crate::value::location;
use levada_model::paths;
use levada_model::plan::{Deliverable, Keep, Settings};
use levada_model::{Plan, StepId, StreamId};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use wiring::{Draft, Link};

#[derive(Clone)]
pub struct Options {
    /// Without one, the process is only checked, and its plan is not fit to run.
    pub job: Option<Job>,
    /// Otherwise tools that hint at a container run on the host, and those that need one are refused.
    pub allows_containers: bool,
    /// The longest that one JavaScript expression may take.
    pub script_seconds: f64,
    /// Whether the outputs go to `results/`, or only to the stream of the output object.
    pub writes_results: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { job: None, allows_containers: true, script_seconds: 60.0, writes_results: true }
    }
}

pub struct Compiled {
    pub plan: Plan,
    /// Its one document is the output object, unless the plan writes results.
    pub object: Option<StreamId>,
    /// The job file, and what it imports.
    pub job_files: BTreeSet<PathBuf>,
    /// The name of each input, and what it takes.
    pub inputs: Vec<(String, String)>,
}

struct Compiler<'a> {
    plan: &'a mut Plan,
    options: &'a Options,
    reader: Reader,
    /// What each command starts with.
    settings: Settings,
    /// The image that a `cwl:` step gives all its tools.
    container: Option<String>,
    dir: PathBuf,
    depth: usize,
    bytes: usize,
}

struct Process {
    node: Node,
    scope: Scope,
    interface: Interface,
    /// Unless it is a workflow.
    tool: Option<Tool>,
}

/// `file` may end in `#` and the identifier of a process in it.
pub fn compile(file: &Path, options: &Options) -> Result<Compiled> {
    let (file, id) = split_fragment(file)?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut plan = Plan { name: name.clone(), file: file.clone(), ..Plan::default() };
    plan.leaves_results = !options.writes_results;
    let dir = plan.dir().to_owned();
    let mut compiler = Compiler::new(&mut plan, options, Settings::default(), dir);
    let job_file = options.job.as_ref().and_then(|job| job.file.as_ref());
    let job_file = job_file.map(|path| compiler.reader.loader.load(path, None)).transpose()?;
    let job_files = std::mem::take(&mut compiler.reader.loader.read);
    let process = compiler.open(&file, id.as_deref(), job_file.as_ref())?;
    let held = std::mem::take(&mut compiler.reader.held);
    let read = |job: &Job| {
        let (interface, held) = (&process.interface, held.clone().into());
        job::read(job_file.as_ref(), &job.flags, interface, &held, &process.scope)
    };
    let mut values = options.job.as_ref().map(read).transpose()?;
    let given = |name: &String| {
        // Without a job, an empty array makes each input show as one.
        let value = values.as_mut().map_or(Value::Array(Vec::new()), |it| it[name].take());
        Link::Given(name.clone(), value.into())
    };
    let inputs = process.interface.inputs.iter().map(|input| &input.name).map(given).collect();
    let exit = if options.writes_results { Exit::Results } else { Exit::Object };
    let last = compiler.add_process(&process, &name, inputs, &held, None, exit)?;
    let object = (exit == Exit::Object).then(|| compiler.port(last, ""));
    for output in process.interface.outputs.iter().filter(|_| options.writes_results) {
        let (name, stream) = (
            levada_model::Key::new(&output.name).to_path("", ""),
            compiler.port(last, &output.name),
        );
        compiler.plan.outputs.push(Deliverable { name, stream, table: None });
    }
    plan.inner_files = compiler.reader.loader.read;
    plan.inner_files.remove(&file);
    Ok(Compiled {
        plan,
        object,
        job_files,
        inputs: job::describe(&process.node, &process.interface),
    })
}

fn split_fragment(file: &Path) -> Result<(PathBuf, Option<String>)> {
    let text = file.to_string_lossy();
    let split = text.rsplit_once('#').filter(|_| !file.exists());
    let (path, id) = split.map_or((&*text, None), |(path, id)| (path, Some(id.to_owned())));
    let path = location::to_path(path).unwrap_or_else(|| path.into());
    Ok((paths::plain(&std::path::absolute(path).map_err(Mistake::new)?), id))
}

impl<'a> Compiler<'a> {
    fn new(plan: &'a mut Plan, options: &'a Options, mut settings: Settings, dir: PathBuf) -> Self {
        let container = settings.container.take();
        Self {
            plan,
            options,
            reader: Reader::default(),
            settings,
            container,
            dir,
            depth: 0,
            bytes: 0,
        }
    }

    fn open(&mut self, file: &Path, id: Option<&str>, job: Option<&Node>) -> Result<Process> {
        let root = self.reader.loader.load(file, None)?;
        let (node, scope) =
            self.reader.select(&root, id, &Scope::new(self.options.script_seconds))?;
        self.process(node, &scope, job)
    }

    /// A job's requirements take the place of the process's own.
    fn process(&mut self, node: Node, outer: &Scope, job: Option<&Node>) -> Result<Process> {
        let mut scope = outer.enter(&node)?;
        job.into_iter().try_for_each(|job| scope.add(job, "cwl:requirements"))?;
        if node.need("class")?.key() == "Workflow" {
            let interface = self.reader.workflow(&node, &scope)?;
            return Ok(Process { node, scope, interface, tool: None });
        }
        let mut tool = self.reader.tool(&node, &scope)?;
        let obstacle = match &tool.container {
            Some(_) if self.options.job.is_none() => None,
            Some(_) if !self.options.allows_containers => {
                Some("this tool requires a container, which --no-container rules out")
            }
            Some(it) if it.image.is_empty() && self.container.is_none() => {
                Some("build or load the image first, and name it with `dockerImageId`")
            }
            _ => None,
        };
        if let Some((obstacle, at)) = obstacle.zip(scope.requirement("DockerRequirement"))
            && tool.container.take().is_some_and(|it| it.is_required)
        {
            return Err(at.mistake(obstacle).unsupported());
        }
        Ok(Process { node, scope, interface: tool.interface.clone(), tool: Some(tool) })
    }

    /// The outermost process. Returns the step that gives its outputs.
    fn add_process(
        &mut self,
        process: &Process,
        name: &str,
        inputs: Vec<Link>,
        held: &[Value],
        caller: Option<StepId>,
        exit: Exit,
    ) -> Result<StepId> {
        if process.tool.is_none() {
            return self.add_workflow(process, inputs, caller, exit);
        }
        let sink = |name: &String| Sink { name: name.clone(), ..Sink::default() };
        let mut draft = self.draft(name, caller, &process.node);
        for (input, link) in process.interface.inputs.iter().zip(inputs) {
            self.feed(&mut draft, sink(&input.name), &[link]);
        }
        let step = self.add_tool(process, draft, held)?;
        let names = process.interface.outputs.iter().map(|output| &output.name);
        let outputs =
            names.map(|name| (sink(name), vec![Link::Whole(vec![self.port(step, name)])]));
        let outputs = outputs.collect();
        self.add_exit(process, outputs, caller, exit)
    }

    fn add_tool(&mut self, process: &Process, mut draft: Draft, held: &[Value]) -> Result<StepId> {
        let (tool, scope) = (process.tool.clone().unwrap_or_default(), &process.scope);
        if tool.expression.is_none() {
            let image = tool
                .container
                .as_ref()
                .filter(|it| it.is_required || self.settings.conda.is_none());
            let container = self.container.clone().or(image.map(|it| it.image.clone()));
            draft.settings = Settings {
                container,
                check: None,
                pip: Vec::new(),
                keep: Keep::All,
                ..self.settings.clone()
            };
        }
        let resources = scope.requirement("ResourceRequirement").unwrap_or(&process.node);
        tool.reserve(&mut draft.settings).map_err(|why| resources.mistake(why))?;
        // Reuse is decided before an expression could be evaluated.
        let reuse = scope.field("WorkReuse", "enableReuse");
        draft.settings.cache &= reuse.is_none_or(|it| it.to_value() == true);
        draft.operation.work = Work::Run(tool.into());
        self.add(draft, held)
    }
}
