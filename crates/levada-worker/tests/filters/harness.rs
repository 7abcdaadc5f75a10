//! A project in a temporary folder, and a worker that runs its steps on hand-made documents.

use levada_model::plan::{Action, Binding, Mode, Step};
use levada_model::record::{Attempt, Failure, Output, WriterId};
use levada_model::{
    Activation, Arg, Collection, Content, Document, Fact, Identity, Key, Plan, Report, StepId,
    StreamId, Task, TaskId,
};
use levada_store::Store;
use levada_worker::{Context, Worker};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use tempfile::TempDir;

pub struct Project {
    pub store: Arc<Store>,
    folder: TempDir,
}

impl Project {
    /// `code` is that of `filters.py`.
    pub fn new(code: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("a project's ").tempdir().unwrap();
        let store = Store::for_run(&folder.path().join(".levada/store"), WriterId(1), 64 << 20);
        let project = Self { store: Arc::new(store.unwrap()), folder };
        project.write("filters.py", code);
        project
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    /// A step for `file.py:name`, or for a name in `filters.py`.
    pub fn python(&self, entry: &str, inputs: &[(&str, Mode)]) -> Step {
        let (file, name) = entry.split_once(':').unwrap_or(("filters.py", entry));
        self.step(name, Action::Python { file: file.into(), name: name.into() }, inputs)
    }

    /// A Python step with the one input `x`.
    pub fn each(&self, entry: &str) -> Step {
        self.python(entry, &[("x", Mode::Each)])
    }

    pub fn step(&self, name: &str, action: Action, inputs: &[(&str, Mode)]) -> Step {
        let binding = |(name, mode): &(&str, Mode)| Binding {
            name: name.to_string(),
            mode: mode.clone(),
            streams: Vec::new(),
            feedback: None,
            placed_as: None,
            optional: false,
        };
        let (dir, bindings) = (self.dir().to_owned(), inputs.iter().map(binding).collect());
        Step { name: name.into(), dir, bindings, action, ..Step::default() }
    }

    pub fn prepare(&self, steps: Vec<Step>, look_only: bool) -> Result<Bench, String> {
        let home = self.dir().join(".levada");
        let scratch = tempfile::tempdir_in(&home).unwrap();
        let context = Context {
            store: self.store.clone(),
            scratch: scratch.path().to_owned(),
            cache: home.join("cache"),
            live_logs: home.join("live"),
            gpus: Vec::new(),
            look_only,
        };
        let plan = Plan { file: self.dir().join("levada.yaml"), steps, ..Plan::default() };
        let (sender, reports) = channel();
        let on_report = Box::new(move |report| drop(sender.send(report)));
        let worker = Worker::prepare(plan.into(), context, on_report);
        Ok(Bench { worker: worker.map_err(|e| format!("{e:#}"))?, reports, _scratch: scratch })
    }

    pub fn bench(&self, steps: Vec<Step>) -> Bench {
        self.prepare(steps, false).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn refusal(&self, step: Step) -> String {
        self.prepare(vec![step], false).err().expect("the step was accepted")
    }

    pub fn identity(&self, step: Step) -> Identity {
        self.bench(vec![step]).worker.identities()[0].clone()
    }

    pub fn bytes(&self, content: &Content) -> Vec<u8> {
        self.store.reader().read(content).unwrap().to_owned()
    }

    pub fn text(&self, content: &Content) -> String {
        String::from_utf8(self.bytes(content)).unwrap()
    }

    /// For each attempt its outputs' texts joined by `|`, or `!` and its failure's last line.
    pub fn texts(&self, attempts: &[Attempt]) -> Vec<String> {
        let text = |attempt: &Attempt| match &attempt.result {
            Ok(made) => Vec::from_iter(made.iter().map(|o| self.text(&o.content))).join("|"),
            Err(failure) => format!("!{}", failure.message.lines().last().unwrap()),
        };
        attempts.iter().map(text).collect()
    }

    pub fn logs(&self, attempts: &[Attempt]) -> Vec<String> {
        attempts
            .iter()
            .map(|a| a.log.as_ref().map(|log| self.text(log)).unwrap_or_default())
            .collect()
    }
}

pub struct Bench {
    pub worker: Worker,
    reports: Receiver<anyhow::Result<Report>>,
    _scratch: TempDir,
}

impl Bench {
    pub fn start(&mut self, step: u32, activations: Vec<Activation>, budget: Duration) {
        let (id, step) = (TaskId(1), StepId(step));
        self.worker.start(Task {
            id,
            step,
            worker: Default::default(),
            slot: 0,
            errand: levada_model::Errand::Run,
            activations,
            budget,
            cpus: 1,
            gpus: vec![],
            keep: true,
            memory: None,
        });
    }

    pub fn report(&self) -> anyhow::Result<Report> {
        self.reports.recv_timeout(Duration::from_secs(120)).unwrap()
    }

    pub fn observe(&mut self, step: u32, calls: Vec<Activation>) -> (Vec<Attempt>, Vec<Fact>) {
        let count = calls.len();
        self.start(step, calls, Duration::from_secs(600));
        let report = self.report().unwrap();
        assert_eq!(report.attempts.len(), count);
        (report.attempts, report.observed)
    }

    pub fn run(&mut self, step: u32, calls: Vec<Activation>) -> Vec<Attempt> {
        self.observe(step, calls).0
    }
}

pub fn stored(key: &str, extension: &str, content: Content) -> Arc<Document> {
    let (key, meta, extension) = (Key::new(key), Default::default(), extension.into());
    Arc::new(Document {
        key,
        meta,
        extension,
        content,
        is_value: false,
        stream: StreamId(0),
        round: 0,
    })
}

pub fn document(key: &str, extension: &str, text: &str) -> Arc<Document> {
    stored(key, extension, Content::inline(text.as_bytes()))
}

pub fn call(key: &str, args: impl IntoIterator<Item = Arg>) -> Activation {
    Activation { key: Key::new(key), args: args.into_iter().collect(), ..Activation::default() }
}

pub fn call_on(document: Arc<Document>) -> Activation {
    call(document.key.clone().as_str(), [Arg::Document(document)])
}

/// One call for each text, keyed from 1.
pub fn calls(extension: &str, texts: impl IntoIterator<Item = impl ToString>) -> Vec<Activation> {
    let one = |(text, key): (String, u32)| call_on(document(&key.to_string(), extension, &text));
    texts.into_iter().map(|text| text.to_string()).zip(1..).map(one).collect()
}

/// One call for the first output of each attempt.
pub fn calls_after(attempts: &[Attempt]) -> Vec<Activation> {
    let one = |(attempt, key): (&Attempt, u32)| {
        let output = &outputs(attempt)[0];
        call_on(stored(&key.to_string(), &output.extension, output.content.clone()))
    };
    attempts.iter().zip(1..).map(one).collect()
}

/// The documents of these calls, as a collection.
pub fn collection(calls: &[Activation]) -> Arg {
    let members = calls.iter().flat_map(|call| call.args[0].documents()).collect();
    Arg::Collection(Arc::new(Collection { members, digest: Default::default(), size: 0 }))
}

pub fn outputs(attempt: &Attempt) -> &[Output] {
    attempt.result.as_ref().unwrap_or_else(|failure| panic!("{}", failure.message))
}

pub fn failure(attempt: &Attempt) -> &Failure {
    attempt.result.as_ref().unwrap_err()
}

/// Whether a test can run. In CI it must.
pub fn has(what: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "this test needs {what}");
        eprintln!("skipped: this test needs {what}");
    }
    is_there
}

pub fn has_numpy() -> bool {
    let import = std::process::Command::new("python3").args(["-c", "import numpy"]).output();
    has("NumPy", import.unwrap().status.success())
}
