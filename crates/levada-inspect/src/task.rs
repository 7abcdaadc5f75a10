//! A task as the command and the API report it.

use crate::text;
use levada_journal::tasks::{Signalled, Task, TaskState};
use levada_model::question::{Fields, Form, Respondent};
use levada_model::{Key, Meta};
use serde::{Deserialize, Serialize};

/// Times are in RFC 3339.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskView {
    pub id: i64,
    pub step: String,
    pub key: Key,
    pub role: Option<String>,
    /// The name of the event that it awaits.
    pub event: Option<String>,
    pub run: u32,
    pub workflow: String,
    pub round: u32,
    pub state: TaskState,
    /// The same in words.
    pub standing: String,
    pub assignee: Option<String>,
    pub prompt: String,
    pub form: Form,
    pub meta: Meta,
    pub documents: Vec<Shown>,
    pub opened: String,
    pub deadline: Option<String>,
    pub answer: Option<Fields>,
    pub answered_by: Option<String>,
    pub answered_at: Option<String>,
}

/// One of the documents that a task is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shown {
    /// That of its binding.
    pub name: String,
    pub key: Key,
    pub extension: String,
    pub size: u64,
    pub is_directory: bool,
}

impl From<&Task> for TaskView {
    fn from(task: &Task) -> Self {
        let (prompt, form, event) = match task.matter.question.to.clone() {
            Respondent::Person { prompt, form, .. } => (prompt, form, None),
            Respondent::Event { name, .. } => (String::new(), Form::default(), Some(name)),
            Respondent::Clock => Default::default(),
        };
        let documents = task.matter.documents.iter().map(|(name, document)| Shown {
            name: name.clone(),
            key: document.key.clone(),
            extension: document.extension.to_string(),
            size: document.content.size,
            is_directory: document.content.is_directory(),
        });
        Self {
            id: task.id,
            step: task.step.clone(),
            key: task.key.clone(),
            role: task.role.clone(),
            event,
            run: task.run.0,
            workflow: task.matter.workflow.clone(),
            round: task.matter.round,
            state: task.state,
            standing: task.standing(),
            assignee: task.assignee.clone(),
            prompt,
            form,
            meta: task.matter.meta.clone(),
            documents: documents.collect(),
            opened: text::time(task.opened),
            deadline: task.deadline.map(text::time),
            answer: task.answer.as_ref().map(|answer| answer.fields.clone()),
            answered_by: task.answered_by.clone(),
            answered_at: task.settled.filter(|_| task.answer.is_some()).map(text::time),
        }
    }
}

/// What became of an event.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SignalView {
    /// To how many activations; to none if it is kept for later, or is ignored as repeated or late.
    pub delivered: u64,
    pub is_repeated: bool,
    pub is_late: bool,
}

impl From<Signalled> for SignalView {
    fn from(signalled: Signalled) -> Self {
        let delivered = if let Signalled::Delivered(count) = signalled { count } else { 0 };
        Self {
            delivered,
            is_repeated: signalled == Signalled::Repeated,
            is_late: signalled == Signalled::Late,
        }
    }
}
