//! People's tasks.

use super::uploads::Filled;
use super::{page_size, shapes};
use crate::app::{Lane, blocking};
use crate::{App, Caller, Error, Json, Path, Query, Result, accounts, data};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use levada_inspect::task::TaskView;
use levada_journal::tasks::{Answerer, Task, TaskFilter, TaskState};
use levada_journal::{Journal, Right};
use levada_model::Document;
use levada_model::record::RunId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_tasks))
        .routes(routes!(count_tasks))
        .routes(routes!(show_task))
        .routes(routes!(task_document))
        .routes(routes!(claim_task))
        .routes(routes!(assign_task))
        .routes(routes!(answer_task))
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TaskChoice {
    pub run: Option<u32>,
    pub step: Option<String>,
    pub role: Option<String>,
    pub assignee: Option<String>,
    /// Also those that are answered, expired or withdrawn.
    pub all: bool,
    /// Also the awaited events and the timers.
    pub waits: bool,
    /// Only those that are the caller's, or of their roles and nobody's. Always so without `read`.
    pub mine: bool,
    /// Only those with a higher id.
    pub after: i64,
    /// From 1 to 1,000; 100 if left out.
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TaskPage {
    #[schema(value_type = Vec<shapes::Task>)]
    pub tasks: Vec<TaskView>,
    /// The `after` of the next page, if there is one.
    pub next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct TaskCount {
    count: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    /// With none, it is for whoever claims it.
    pub user: Option<String>,
}

impl TaskChoice {
    fn filter<'a>(&'a self, caller: &'a Caller) -> TaskFilter<'a> {
        TaskFilter {
            includes_settled: self.all,
            includes_waits: self.waits,
            run: self.run.map(RunId),
            step: self.step.as_deref(),
            role: self.role.as_deref(),
            assignee: self.assignee.as_deref(),
            open_to: caller.as_reviewer().or(self.mine.then_some(&caller.user.name)),
            after: self.after,
            ..TaskFilter::default()
        }
    }
}

impl Caller {
    fn is_named(&self, name: &Option<String>) -> bool {
        name.as_ref() == Some(&self.user.name)
    }

    /// It is of their role, or was given to them.
    fn is_concerned_with(&self, task: &Task) -> bool {
        let has_role = |role: &String| self.user.roles.contains(role);
        task.role.as_ref().is_some_and(|role| has_role(role) || self.is_named(&task.assignee))
    }

    fn has_answered(&self, task: &Task) -> bool {
        task.role.is_some() && self.is_named(&task.answered_by)
    }

    fn may_see_matter_of(&self, task: &Task) -> bool {
        let is_free = task.assignee.is_none() || self.is_named(&task.assignee);
        self.may(Right::Read)
            || self.has_answered(task)
            || (task.state == TaskState::Open && is_free && self.is_concerned_with(task))
    }

    /// A colleague's task is known, so that one can be told who has it or was first.
    fn find_task(&self, journal: &Journal, id: i64) -> Result<Task> {
        let is_known = |task: &Task| self.may_see_matter_of(task) || self.is_concerned_with(task);
        let unknown = || Error::not_found(format!("there is no task {id}, or it is not for you"));
        journal.task(id)?.filter(is_known).ok_or_else(unknown)
    }

    /// Whether it is somebody else's is decided by the journal, together with the change.
    fn task_to_change(&self, journal: &Journal, id: i64) -> Result<Task> {
        let task = self.find_task(journal, id)?;
        match &task.role {
            None => Err(Error::invalid(format!("task {id} waits for an event or the clock"))),
            Some(_) if self.is_concerned_with(&task) || self.may(Right::Start) => Ok(task),
            Some(role) => Err(Error::forbidden(format!("task {id} is for the role `{role}`"))),
        }
    }

    fn as_answerer(&self) -> Answerer<'_> {
        Answerer { name: &self.user.name, may_override: self.may(Right::Start) }
    }

    fn view_of(&self, task: &Task) -> TaskView {
        let view = TaskView::from(task);
        match self.may_see_matter_of(task) {
            true => view,
            false => TaskView { meta: Default::default(), documents: vec![], answer: None, ..view },
        }
    }
}

impl App {
    /// With the name of its binding.
    pub(crate) async fn task_document(
        &self,
        caller: Caller,
        id: i64,
        position: usize,
    ) -> Result<(String, Document)> {
        self.journal(move |journal, _| {
            let task =
                Some(caller.find_task(journal, id)?).filter(|it| caller.may_see_matter_of(it));
            let found = task.and_then(|task| task.matter.documents.into_iter().nth(position));
            found.ok_or_else(|| {
                Error::not_found(format!("task {id} has no document {position} for you"))
            })
        })
        .await
    }
}

/// List tasks, oldest first; by default the open ones for people
#[utoipa::path(get, path = "/api/tasks", tag = "tasks", params(TaskChoice),
    responses((status = OK, body = TaskPage)))]
async fn list_tasks(
    State(app): State<App>,
    caller: Caller,
    Query(choice): Query<TaskChoice>,
) -> Result<Json<TaskPage>> {
    let size = page_size(choice.limit)?;
    app.journal(move |journal, _| {
        let mut tasks =
            journal.tasks(&TaskFilter { limit: Some(size + 1), ..choice.filter(&caller) })?;
        let has_more = tasks.len() > size as usize;
        tasks.truncate(size as usize);
        let next = tasks.last().filter(|_| has_more).map(|last| last.id);
        Ok(Json(TaskPage { tasks: tasks.iter().map(|task| caller.view_of(task)).collect(), next }))
    })
    .await
}

/// Count the tasks that a list would have on all its pages
#[utoipa::path(get, path = "/api/tasks/count", tag = "tasks", params(TaskChoice),
    responses((status = OK, body = TaskCount)))]
async fn count_tasks(
    State(app): State<App>,
    caller: Caller,
    Query(choice): Query<TaskChoice>,
) -> Result<Json<TaskCount>> {
    let count = app.journal(move |journal, _| Ok(journal.count_tasks(&choice.filter(&caller))?));
    Ok(Json(TaskCount { count: count.await? }))
}

/// One task; a colleague's comes without its documents, meta and answer
#[utoipa::path(get, path = "/api/tasks/{id}", tag = "tasks", params(("id" = i64, Path)),
    responses((status = OK, body = shapes::Task)))]
async fn show_task(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
) -> Result<Json<TaskView>> {
    app.journal(move |journal, _| Ok(Json(caller.view_of(&caller.find_task(journal, id)?)))).await
}

/// The bytes of one of a task's documents, counting from 0; a directory as a tar archive
#[utoipa::path(get, path = "/api/tasks/{id}/documents/{position}", tag = "tasks",
    params(("id" = i64, Path), ("position" = usize, Path)),
    responses((status = OK, content_type = "application/octet-stream")))]
async fn task_document(
    State(app): State<App>,
    caller: Caller,
    Path((id, position)): Path<(i64, usize)>,
) -> Result<Response> {
    let ((name, document), home) =
        (app.task_document(caller, id, position).await?, app.home.clone());
    let (file_name, content) = (document.key.to_path(&name, &document.extension), document.content);
    blocking(move || {
        let store = home.store();
        if !content.files().all(|file| store.has(file)) {
            let gone = format!("`{name}` is no longer stored; the next run rebuilds it");
            return Err(Error::new(StatusCode::GONE, gone));
        }
        if content.is_directory() {
            let scratch = home.new_scratch()?;
            let folder = scratch.path().join("document");
            store.reader().materialise(&content, &folder)?;
            return Ok(data::file(&format!("{file_name}.tar"), data::archive(scratch, folder)));
        }
        Ok(data::file(&file_name, data::streamed(move |out| store.reader().copy_to(&content, out))))
    })
    .await
}

/// Take a task that is nobody's
#[utoipa::path(post, path = "/api/tasks/{id}/claim", tag = "tasks", params(("id" = i64, Path)),
    responses((status = OK, body = shapes::Task)))]
async fn claim_task(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
) -> Result<Json<TaskView>> {
    app.journal(move |journal, _| {
        caller.task_to_change(journal, id)?;
        let who = Answerer { may_override: false, ..caller.as_answerer() };
        Ok(Json(caller.view_of(&journal.assign(id, who, Some(who.name))?)))
    })
    .await
}

/// Give a task to another of its role, or to nobody
#[utoipa::path(post, path = "/api/tasks/{id}/assign", tag = "tasks", params(("id" = i64, Path)),
    request_body = Assignment, responses((status = OK, body = shapes::Task)))]
async fn assign_task(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
    Json(Assignment { user }): Json<Assignment>,
) -> Result<Json<TaskView>> {
    user.iter().try_for_each(|name| accounts::check_name("user", name))?;
    app.journal(move |journal, _| {
        caller.task_to_change(journal, id)?;
        Ok(Json(caller.view_of(&journal.assign(id, caller.as_answerer(), user.as_deref())?)))
    })
    .await
}

/// Answer a task, with its fields as a JSON object or, to send files, as a form
#[utoipa::path(post, path = "/api/tasks/{id}/answer", tag = "tasks", params(("id" = i64, Path)),
    request_body(content((Object = "application/json"), (Object = "multipart/form-data"))),
    responses((status = OK, body = shapes::Task, description = "The answer is durable"),
        (status = CONFLICT, description = "Somebody else has the task, or was first")))]
async fn answer_task(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<i64>,
    request: Request,
) -> Result<Json<TaskView>> {
    let asker = caller.clone();
    let task = app.journal(move |journal, _| asker.task_to_change(journal, id)).await?;
    let form = task.matter.question.form().cloned().unwrap_or_default();
    let filled = Filled::read(request, &form, &app.home).await?;
    let lane = if filled.has_files() { Lane::Uploads } else { Lane::Quick };
    let answered = app.journal_in(lane, move |journal, _| {
        // An upload may have taken hours, in which the caller may have lost the right.
        let caller = caller.as_of_now(journal)?;
        caller.task_to_change(journal, id)?;
        let files = filled.attach_files(journal)?;
        Ok(caller.view_of(&journal.answer(id, caller.as_answerer(), &filled.fields, &files)?))
    });
    let answered = answered.await?;
    app.nudge();
    Ok(Json(answered))
}
