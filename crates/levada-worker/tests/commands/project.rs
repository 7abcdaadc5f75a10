//! A project with one step, and a worker for it.

use levada_model::plan::*;
use levada_model::record::{Attempt, Failure, Outputs, WriterId};
use levada_model::*;
use levada_store::Store;
use levada_worker::{Context, Worker};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub struct Project {
    pub plan: Plan,
    pub store: Arc<Store>,
    pub dir: tempfile::TempDir,
}

pub type Reports = Receiver<anyhow::Result<Report>>;

impl Project {
    pub fn new(text: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store =
            Arc::new(Store::for_run(&dir.path().join(".store"), WriterId(1), 8 << 20).unwrap());
        let action = Action::Command { text: text.into(), out: Vec::new() };
        let step = Step { name: "s".into(), dir: dir.path().into(), action, ..Step::default() };
        Self { plan: Plan { steps: vec![step], ..Plan::default() }, store, dir }
    }

    pub fn step(&mut self) -> &mut Step {
        &mut self.plan.steps[0]
    }

    pub fn bind(self, name: &str, mode: Mode, placed_as: Option<&str>) -> Self {
        self.bind_to(Source::Lines { path: PathBuf::new() }, name, mode, placed_as)
    }

    pub fn bind_to(mut self, source: Source, name: &str, mode: Mode, at: Option<&str>) -> Self {
        let number = self.plan.inputs.len() as u32;
        let (name, stream) = (name.to_owned(), StreamId(number));
        self.plan.inputs.push(Input { name: name.clone(), stream, source, optional: false });
        let producer = Producer::Input(InputId(number));
        self.plan.streams.push(Stream { name: name.clone(), producer });
        let (streams, placed_as) = (vec![stream], at.map(String::from));
        let binding = Binding { name, mode, streams, feedback: None, placed_as, optional: false };
        self.step().bindings.push(binding);
        self
    }

    pub fn out(mut self, port: &str, what: Collected, optional: bool) -> Self {
        if let Action::Command { out, .. } = &mut self.step().action {
            out.push(Collect { port: port.into(), what, optional });
        }
        self
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn worker(&self) -> (Worker, Reports) {
        let context = Context {
            store: self.store.clone(),
            scratch: tempfile::tempdir_in(&self.dir).unwrap().keep(),
            cache: self.dir.path().join(".cache"),
            live_logs: self.dir.path().join(".live"),
            gpus: vec!["4".into(), "7".into()],
            look_only: false,
        };
        let (sender, reports) = channel();
        let on_report = Box::new(move |report| drop(sender.send(report)));
        (Worker::prepare(Arc::new(self.plan.clone()), context, on_report).unwrap(), reports)
    }

    pub fn identity(&self) -> Identity {
        self.worker().0.identities()[0].clone()
    }

    pub fn attempts(&self, activations: Vec<Activation>) -> Vec<Attempt> {
        let (mut worker, reports) = self.worker();
        worker.start(task(activations));
        reports.recv().unwrap().unwrap().attempts
    }

    pub fn attempt(&self, args: &[Arg]) -> Attempt {
        self.attempts(vec![activation(args)]).remove(0)
    }

    pub fn outputs(&self, args: &[Arg]) -> Outputs {
        let attempt = self.attempt(args);
        let log = self.log(&attempt);
        attempt.result.unwrap_or_else(|failure| panic!("{failure:?}\n{log}"))
    }

    pub fn stdout(&self, args: &[Arg]) -> String {
        self.text(&self.outputs(args)[0].content)
    }

    pub fn failure(&self, args: &[Arg]) -> Failure {
        *self.attempt(args).result.unwrap_err()
    }

    pub fn log(&self, attempt: &Attempt) -> String {
        attempt.log.as_ref().map(|log| self.text(log)).unwrap_or_default()
    }

    pub fn text(&self, content: &Content) -> String {
        String::from_utf8_lossy(self.store.reader().read(content).unwrap()).into()
    }
}

pub fn task(activations: Vec<Activation>) -> Task {
    let (id, step, budget) = (TaskId(1), StepId(0), Duration::MAX);
    Task {
        id,
        step,
        worker: Default::default(),
        slot: 0,
        errand: levada_model::Errand::Run,
        activations,
        budget,
        keep: true,
        cpus: 2,
        memory: None,
        gpus: vec![1],
    }
}

pub fn activation(args: &[Arg]) -> Activation {
    let meta =
        [("sample id".into(), "08".into()), ("other".into(), 1.into())].into_iter().collect();
    Activation { key: Key::new("k"), meta, args: args.into(), ..Activation::default() }
}

pub fn document(key: &str, content: Content) -> Document {
    let (key, meta, extension) = (Key::new(key), Meta::default(), ".txt".into());
    Document { key, meta, extension, content, is_value: false, stream: StreamId(0), round: 0 }
}

pub fn one(key: &str, text: &str) -> Arg {
    Arg::Document(document(key, Content::inline(text.as_bytes())).into())
}

pub fn several(keys: &[&str]) -> Arg {
    let members = keys.iter().map(|key| document(key, Content::inline(key.as_bytes())).into());
    let collection = Collection { members: members.collect(), digest: Digest::default(), size: 0 };
    Arg::Collection(collection.into())
}
