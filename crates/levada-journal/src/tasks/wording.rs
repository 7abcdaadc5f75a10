//! How a task stands, in words.

use super::{Task, TaskState};
use levada_model::clock;
use levada_model::question::Respondent;

impl Task {
    pub fn standing(&self) -> String {
        let at = clock::text(self.settled.unwrap_or_default());
        let until = self.deadline.map(|time| format!(" until {}", clock::text(time)));
        let until = until.unwrap_or_default();
        match (self.state, &self.answered_by, &self.matter.question.to) {
            (TaskState::Open, _, Respondent::Person { role, .. }) => match &self.assignee {
                Some(name) => format!("waits for {name} ({role}){until}"),
                None => format!("waits for any {role}{until}"),
            },
            (TaskState::Open, _, Respondent::Event { name, .. }) => {
                format!("waits for the event `{name}`{until}")
            }
            (TaskState::Open, _, Respondent::Clock) => format!("waits{until}"),
            (TaskState::Answered, Some(name), Respondent::Person { .. }) => {
                format!("answered by {name} at {at}")
            }
            (TaskState::Answered, Some(name), _) => format!("signalled by {name} at {at}"),
            (TaskState::Answered, None, Respondent::Clock) => format!("the time was up at {at}"),
            (TaskState::Answered, ..) => format!("no answer came by {at}, so the default stands"),
            (TaskState::Expired, ..) => {
                format!("no answer came by {at}, and the step has no `default`")
            }
            (TaskState::Withdrawn, ..) => "withdrawn, since no run needs it any more".into(),
        }
    }
}
