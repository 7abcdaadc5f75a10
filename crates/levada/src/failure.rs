//! Showing a failure, with the command that repeats it.

use crate::args::HomeArg;
use crate::output::{Paint, Tone};
use crate::{text, workflow};
use levada_model::plan::{Action, Keep, Producer, Step};
use levada_model::record::{Problem, RunId};
use levada_model::{Key, Plan, StepId};
use std::path::Path;

const LOG_LINES: usize = 15;
const LOG_COLUMNS: usize = 400;

/// Writes commands that look at one particular run.
pub struct Pointer {
    home_option: String,
    run: Option<RunId>,
}

impl Pointer {
    /// `run` is needed for any but the latest.
    pub fn new(home: &HomeArg, run: Option<RunId>) -> Self {
        let option = |(name, path): (&str, &Option<std::path::PathBuf>)| {
            let path = path.as_ref()?.to_string_lossy();
            let joint = if path.starts_with('-') { '=' } else { ' ' };
            Some(format!(" --{name}{joint}{}", text::shell_word(&path)))
        };
        let given = [("home", &home.given), ("settings", &home.settings), ("server", &home.server)];
        Self { home_option: given.into_iter().filter_map(option).collect(), run }
    }

    /// With a space before each.
    pub fn options(&self) -> String {
        self.home_option.clone()
            + &self.run.map_or(String::new(), |run| format!(" --run {}", run.0))
    }

    pub fn command(&self, verb: &str, name: &str, key: &Key) -> String {
        let (options, word) = (self.options(), text::shell_word(key.as_str()));
        match key.as_str() {
            "" => format!("levada {verb} {name}{options}"),
            key if key.starts_with('-') => format!("levada {verb} {name}{options} -- {word}"),
            _ => format!("levada {verb} {name} {word}{options}"),
        }
    }

    /// The command that runs a plan again and stores all that it makes.
    pub fn run_keeping_all(&self, plan: &Plan, force: Option<StepId>) -> String {
        let file = Path::new(".").join(text::relative(&plan.file));
        let file = (text::relative(&plan.file) != Path::new(workflow::DEFAULT_FILE))
            .then(|| file.to_string_lossy().into_owned());
        let mut command = "levada run".to_owned();
        for word in file.iter().chain(&plan.options) {
            command += &format!(" {}", text::shell_word(word));
        }
        command.extend(force.map(|step| format!(" --force {}", plan[step].name)));
        format!("{command} --keep-all{}", self.home_option)
    }

    /// Stores an activation's inputs, then repeats it. That run may well fail, hence the `;`.
    pub fn restore_and_reproduce(
        &self,
        plan: &Plan,
        step: StepId,
        key: &Key,
        force: bool,
    ) -> String {
        let latest = Self { home_option: self.home_option.clone(), run: None };
        let run = self.run_keeping_all(plan, force.then_some(step));
        format!("{run}; {}", latest.command("reproduce", &plan[step].name, key))
    }

    /// Only what was started can be started again.
    pub fn reproduce(&self, plan: &Plan, problem: &Problem) -> Option<String> {
        let key = problem.key.as_ref().filter(|_| problem.attempts > 0)?;
        Some(match may_lack_inputs(plan, problem.step) {
            true => self.restore_and_reproduce(plan, problem.step, key, false),
            false => self.command("reproduce", &plan[problem.step].name, key),
        })
    }
}

/// Whether `keep: needed` may have dropped something that the step reads.
fn may_lack_inputs(plan: &Plan, step: StepId) -> bool {
    let drops = |step: &Step| step.settings.keep != Keep::All && step.settings.cache;
    let is_result = |stream| plan.outputs.iter().any(|output| output.stream == stream);
    let bindings = plan[step].bindings.iter();
    let mut streams = bindings.flat_map(|binding| binding.streams.iter().chain(&binding.feedback));
    streams.any(|&stream| match plan[stream].producer {
        Producer::Input(_) => false,
        Producer::Step { step, .. } if !matches!(plan[step].action, Action::Workflow { .. }) => {
            drops(&plan[step]) && !is_result(stream)
        }
        // Handed to or from an inner workflow.
        _ => plan.steps.iter().any(drops),
    })
}

pub fn describe(
    plan: &Plan,
    problem: &Problem,
    log: &str,
    pointer: &Pointer,
    paint: Paint,
) -> String {
    let (name, key) = (&plan[problem.step].name, problem.key.clone().unwrap_or_default());
    let mut heading = format!("{} failed", text::keyed(name, &key));
    if problem.attempts > 1 {
        heading += &format!(" after {} attempts", problem.attempts);
    }
    let mut report = paint.apply(Tone::Bad, &(heading + ":"));
    let message = text::lines(problem.failure.message.trim_end());
    if message.contains('\n') {
        report.push('\n');
        report.extend(message.lines().map(|line| format!("  {line}\n")));
    } else {
        report += &format!(" {message}\n");
    }
    let log = text::lines(log.trim_end());
    let log: Vec<_> = log.lines().collect();
    let (earlier, tail) = log.split_at(log.len().saturating_sub(LOG_LINES));
    let margin = paint.apply(Tone::Dim, "  |");
    report.extend(tail.iter().map(|line| format!("{margin} {}\n", text::clip(line, LOG_COLUMNS))));
    if !earlier.is_empty() {
        report += &format!("  the whole log: {}\n", pointer.command("logs", name, &key));
    }
    if let Some(command) = pointer.reproduce(plan, problem) {
        report += &format!("  to repeat it by hand: {}\n", paint.apply(Tone::Bold, &command));
    }
    report
}
