//! `ro-crate-metadata.json`.

use super::code::Code;
use super::data::MODIFIED;
use super::parameters::{self, Parameter};
use crate::export::Subject;
use crate::export::graph::{self, Activation, Graph};
use crate::export::json::{self, Json};
use crate::time;
use anyhow::Result;
use levada_model::plan::Action;
use levada_model::record::RunStatus;
use levada_model::{Digest, Key, StepId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::io::Write;

pub const FILE: &str = "ro-crate-metadata.json";

const CONTEXTS: [&str; 2] =
    ["https://w3id.org/ro/crate/1.1/context", "https://w3id.org/ro/terms/workflow-run/context"];
const WORKFLOW_CRATE: &str = "https://w3id.org/workflowhub/workflow-ro-crate/1.0";
const PROFILES: [(&str, &str, &str); 3] = [
    ("https://w3id.org/ro/wfrun/process/0.5", "Process Run Crate", "0.5"),
    ("https://w3id.org/ro/wfrun/workflow/0.5", "Workflow Run Crate", "0.5"),
    (WORKFLOW_CRATE, "Workflow RO-Crate", "1.0"),
];
const RUN: &str = "#run";
const LEVADA: &str = "#levada";
const CWL: &str = "https://w3id.org/workflowhub/workflow-ro-crate#cwl";

pub fn uri(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn to(id: &str) -> Value {
    json!({"@id": id})
}

struct Writer<'a> {
    subject: Subject<'a>,
    graph: &'a Graph,
    code: &'a [Code],
    workflow: String,
    parameters: Vec<Parameter>,
}

pub fn write(subject: Subject, graph: &Graph, code: &[Code], out: &mut dyn Write) -> Result<()> {
    let (workflow, parameters) = (uri(&code[0].path), parameters::of(&subject.run.plan));
    let writer = Writer { subject, graph, code, workflow, parameters };
    json::document(out, |document| {
        document.fields(&json!({"@context": CONTEXTS}))?;
        document.list("@graph", |entities| {
            entities.push_fields(&json!({
                "@id": FILE, "@type": "CreativeWork", "about": to("./"),
                "conformsTo": [to("https://w3id.org/ro/crate/1.1"), to(WORKFLOW_CRATE)],
            }))?;
            entities.push_with(|root| writer.root(root))?;
            for (id, name, version) in PROFILES {
                let profile =
                    json!({"@id": id, "@type": "CreativeWork", "name": name, "version": version});
                entities.push_fields(&profile)?;
            }
            writer.add_workflow(entities)?;
            entities.push_with(|action| writer.run(action))?;
            graph.activations(graph::ALL_ACTIVATIONS, [], |activation| {
                entities.push_with(|action| writer.activation(action, &activation))
            })?;
            graph.each("SELECT DISTINCT name FROM agents", [], |row| {
                let name = row.get_ref(0)?.as_str()?;
                entities
                    .push_fields(&json!({"@id": person_id(name), "@type": "Person", "name": name}))
            })?;
            writer.add_data(entities)
        })
    })
}

impl Writer<'_> {
    fn root(&self, root: &mut Json) -> Result<()> {
        let (name, id) = (&self.subject.run.plan.name, self.subject.run.id.0);
        let now = levada_model::clock::now();
        root.fields(&json!({
            "@id": "./", "@type": "Dataset", "name": format!("Run {id} of {name}"),
            "description": format!("The workflow {name} with its code, inputs and outputs, as Levada ran it."),
            "datePublished": time::format_millis(now), "license": "Not stated",
            "conformsTo": PROFILES.map(|(id, ..)| to(id)), "mainEntity": to(&self.workflow),
        }))?;
        root.list("hasPart", |parts| {
            self.code.iter().try_for_each(|file| parts.push(&to(&uri(&file.path))))?;
            self.graph.each("SELECT path FROM parts WHERE path NOT NULL", [], |row| {
                parts.push(&to(&uri(row.get_ref(0)?.as_str()?)))
            })
        })?;
        root.list("mentions", |actions| {
            actions.push(&to(RUN))?;
            self.graph.each("SELECT number FROM activations", [], |row| {
                actions.push(&to(&activation_id(row.get(0)?)))
            })
        })
    }

    fn add_workflow(&self, entities: &mut Json) -> Result<()> {
        let plan = &self.subject.run.plan;
        let runs_code = |&step: &StepId| !matches!(plan[step].action, Action::Workflow { .. });
        let is_cwl = plan.file.extension().is_some_and(|it| it == "cwl");
        let slots = |is_output| {
            let own = self.parameters.iter().filter(|it| it.is_output == is_output);
            Vec::from_iter(own.map(|parameter| to(&parameter.id)))
        };
        for (at, Code { path, size, is_modified }) in self.code.iter().enumerate() {
            let mut file = json!({
                "@id": uri(path), "@type": "File", "name": path.rsplit('/').next(),
                "contentSize": size.to_string(), "description": is_modified.then_some(MODIFIED),
            });
            if at == 0 {
                let language = if is_cwl { CWL } else { LEVADA };
                file["@type"] = json!(["File", "SoftwareSourceCode", "ComputationalWorkflow"]);
                (file["name"], file["programmingLanguage"]) = (json!(plan.name), to(language));
                (file["input"], file["output"]) = (slots(false).into(), slots(true).into());
                file["hasPart"] =
                    plan.step_ids().filter(runs_code).map(|it| to(&self.tool_id(it))).collect();
            }
            entities.push_fields(&file)?;
        }
        entities.push_fields(&match is_cwl {
            true => json!({
                "@id": CWL, "@type": "ComputerLanguage", "name": "Common Workflow Language",
                "alternateName": "CWL", "url": to("https://www.commonwl.org/"),
            }),
            false => json!({
                "@id": LEVADA, "@type": "ComputerLanguage", "name": "Levada",
                "version": env!("CARGO_PKG_VERSION"),
            }),
        })?;
        for step in plan.step_ids().filter(runs_code) {
            let description = match &plan[step].action {
                Action::Command { text, .. } | Action::Cwl { summary: text, .. } => {
                    Some(text.clone())
                }
                Action::Python { file, name } => Some(format!("{}:{name}", file.display())),
                Action::Filter { command } => Some(command.join(" ")),
                _ => None,
            };
            let identity = self.subject.run.identities.get(step.index());
            entities.push_fields(&json!({
                "@id": self.tool_id(step), "@type": "SoftwareApplication", "name": plan[step].name,
                "description": description,
                "softwareVersion": identity.map(|it| format!("{:.16}", it.signature())),
            }))?;
        }
        self.parameters
            .iter()
            .flat_map(Parameter::entities)
            .try_for_each(|it| entities.push_fields(&it))
    }

    fn run(&self, action: &mut Json) -> Result<()> {
        let summary = self.subject.summary;
        let ended = summary.started + (summary.progress.seconds * 1e6) as u64;
        let (status, error) = match summary.progress.status {
            RunStatus::Running | RunStatus::Waiting | RunStatus::Continued => ("Active", None),
            RunStatus::Done => ("Completed", None),
            RunStatus::Failed => ("Failed", Some("the run failed")),
            RunStatus::Interrupted => ("Failed", Some("the run was interrupted")),
        };
        action.fields(&json!({
            "@id": RUN, "@type": "CreateAction", "instrument": to(&self.workflow),
            "name": format!("Run {} of {}", summary.id.0, summary.workflow),
            "startTime": time::format_millis(summary.started),
            "endTime": (summary.progress.status != RunStatus::Running).then(|| time::format_millis(ended)),
            "actionStatus": action_status(status), "error": error,
        }))?;
        for (field, is_output) in [("object", false), ("result", true)] {
            action.list(field, |list| {
                let values = self.parameters.iter().filter(|it| it.is_output == is_output);
                values.filter_map(Parameter::value_id).try_for_each(|id| list.push(&to(&id)))?;
                let sql = "SELECT DISTINCT path, document FROM parts WHERE is_output = ?";
                self.graph.each(sql, [is_output], |row| match row.get::<_, Option<String>>(0)? {
                    Some(path) => list.push(&to(&uri(&path))),
                    None => list.push(&to(&self.document_id(row.get(1)?)?)),
                })
            })?;
        }
        Ok(())
    }

    fn activation(&self, action: &mut Json, activation: &Activation) -> Result<()> {
        let Activation { number, step, key, round, error, attempt, .. } = activation;
        let (run, attempt) = (self.subject.run, attempt.as_ref());
        let reused = attempt
            .filter(|it| it.run != run.id)
            .map(|it| format!("Reused from run {}.", it.run.0));
        let agent: Option<String> =
            self.graph.one("SELECT name FROM agents WHERE activation = ?", [number])?;
        action.fields(&json!({
            "@id": activation_id(*number), "@type": "CreateAction",
            "name": title(&run.plan[*step].name, key, *round), "description": reused,
            "instrument": to(&self.tool_id(*step)),
            "agent": agent.map(|name| to(&person_id(&name))),
            "startTime": attempt.map(|it| time::format_millis(it.started)),
            "endTime": attempt.map(|it| time::format_millis(it.ended())),
            "actionStatus": action_status(if error.is_some() { "Failed" } else { "Completed" }),
            "error": error,
        }))?;
        for (field, sql) in [("object", graph::READ), ("result", graph::MADE)] {
            action.list(field, |list| {
                self.graph
                    .documents(sql, [number], |it| list.push(&to(&self.document_id(it.number)?)))
            })?;
        }
        Ok(())
    }

    /// The crate's files, and then the documents whose bytes are not in it.
    fn add_data(&self, entities: &mut Json) -> Result<()> {
        let sql = "SELECT path, parameter, is_output, parts.size, remark, digest
            FROM parts LEFT JOIN documents ON number = document WHERE path NOT NULL";
        self.graph.each(sql, [], |row| {
            let path: String = row.get(0)?;
            entities.push_fields(&json!({
                "@id": uri(&path), "@type": if path.ends_with('/') { "Dataset" } else { "File" },
                "name": path.trim_end_matches('/').rsplit('/').next(),
                "exampleOfWork": to(&parameters::data_id(row.get_ref(1)?.as_str()?, row.get(2)?)),
                "contentSize": row.get::<_, u64>(3)?.to_string(),
                "description": row.get::<_, Option<String>>(4)?,
                "identifier": row.get::<_, Option<_>>(5)?.map(|digest| identifier(Digest(digest))),
            }))
        })?;
        let sql = "SELECT * FROM documents WHERE NOT EXISTS
            (SELECT 1 FROM parts WHERE document = number AND path NOT NULL)";
        self.graph.documents(sql, [], |document| {
            let mut slots = Vec::new();
            let sql = "SELECT parameter, is_output FROM parts WHERE document = ?";
            self.graph.each(sql, [document.number], |row| {
                slots.push(to(&parameters::data_id(row.get_ref(0)?.as_str()?, row.get(1)?)));
                Ok(())
            })?;
            let stream = &self.subject.run.plan[document.stream].name;
            entities.push_fields(&json!({
                "@id": described_id(document.number), "@type": "CreativeWork",
                "name": title(stream, &document.key, document.round),
                "contentSize": document.size.to_string(), "identifier": identifier(document.digest),
                "exampleOfWork": Some(slots).filter(|slots| !slots.is_empty()),
            }))
        })
    }

    fn tool_id(&self, step: StepId) -> String {
        format!("#step/{}", uri(&self.subject.run.plan[step].name))
    }

    fn document_id(&self, number: i64) -> Result<String> {
        let sql =
            "SELECT path FROM parts INDEXED BY by_document WHERE document = ? AND path NOT NULL";
        let path: Option<String> = self.graph.one(sql, [number])?;
        Ok(path.map_or_else(|| described_id(number), |path| uri(&path)))
    }
}

fn activation_id(number: i64) -> String {
    format!("#activation/{number}")
}

fn person_id(name: &str) -> String {
    format!("#person/{}", uri(name))
}

fn described_id(number: i64) -> String {
    format!("#document/{number}")
}

fn identifier(digest: Digest) -> String {
    format!("blake3:{digest}")
}

fn action_status(status: &str) -> String {
    format!("http://schema.org/{status}ActionStatus")
}

fn title(name: &str, key: &Key, round: u32) -> String {
    let keyed = if key.is_empty() { name.to_owned() } else { format!("{name} [{key}]") };
    if round == 0 { keyed } else { format!("{keyed} (round {round})") }
}
