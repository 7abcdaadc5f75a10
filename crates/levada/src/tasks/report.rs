//! Tasks in words.

use crate::output::{self, Paint};
use crate::text;
use anyhow::Result;
use levada_inspect::task::TaskView;
use levada_journal::tasks::TaskState;
use levada_model::question::Kind;

const PROMPT_COLUMNS: usize = 50;

/// `Task 7, review [slide07]`.
pub fn title(task: &TaskView) -> String {
    format!("Task {}, {}{}", task.id, text::keyed(&task.step, &task.key), round(task))
}

fn round(task: &TaskView) -> String {
    if task.round > 1 { format!(" in round {}", task.round) } else { String::new() }
}

pub fn list(tasks: &[TaskView]) -> Result<()> {
    if tasks.is_empty() {
        output::tell("There are no such tasks.\n");
        return Ok(());
    }
    let row = |task: &TaskView| {
        vec![
            task.id.to_string(),
            task.run.to_string(),
            task.step.clone() + &round(task),
            text::line(task.key.as_str()).into_owned(),
            text::line(&task.standing).into_owned(),
            text::clip(&text::line(&task.prompt), PROMPT_COLUMNS).into_owned(),
        ]
    };
    let headings = [">task", ">run", "step", "key", "state", "prompt"];
    output::print(&output::table(&headings, tasks.iter().map(row).collect(), Paint::stdout()))
}

pub fn whole(task: &TaskView) -> String {
    let mut report = format!("{}: {}\n", title(task), task.standing);
    if !task.prompt.is_empty() {
        report += &format!("\n{}\n\n", task.prompt.trim_end());
    }
    for shown in &task.documents {
        let (name, size) = (text::keyed(&shown.name, &shown.key), text::size(shown.size));
        report += &format!("  {name}  {size}  {}\n", shown.extension);
    }
    if !task.meta.is_empty() {
        report += &format!("  meta: {}\n", task.meta.to_value());
    }
    for field in &task.form.0 {
        let need = if field.required { "" } else { ", or nothing" };
        report += &format!("  {}: {}{need}\n", field.name, field.kind);
    }
    if let Some(answer) = &task.answer {
        report += &format!("\nThe answer: {}\n", serde_json::Value::from(answer.clone()));
    } else if task.state == TaskState::Open && task.role.is_some() {
        report += &format!("\nTo answer: {}\n", answer_command(task));
    }
    text::lines(&report)
}

pub fn answer_command(task: &TaskView) -> String {
    let fields = task.form.0.iter().map(|field| {
        format!(" {}={}", field.name, if field.kind == Kind::File { "PATH" } else { "…" })
    });
    format!("levada answer {}{}", task.id, String::from_iter(fields))
}
