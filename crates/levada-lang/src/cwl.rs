//! `cwl:` steps.

use crate::compiler::{Compiler, Scope};
use crate::diagnostics::{Diagnostic, Diagnostics, Span};
use crate::errors;
use crate::node::{Node, Word};
use crate::step::StepDraft;
use crate::streams::stream_name;
use levada_cwl::{Embedding, Mistake};
use levada_model::StepId;
use levada_model::plan::Action;
use std::collections::HashMap;

impl Compiler<'_> {
    /// Adds the steps that `caller` stands for. There is no action after a mistake.
    pub fn add_cwl(
        &mut self,
        scope: &mut Scope,
        caller: StepId,
        draft: &StepDraft,
        file: &Word,
        params: Option<&Node>,
    ) -> Option<Action> {
        let path = file.text.split('#').next().unwrap_or_default();
        if !scope.dir.join(path).is_file() {
            self.report.add(errors::missing_file(&file.span, &scope.dir, path));
            return None;
        }
        let params = params.map(|node| node.entries("inputs of the process with their values"));
        let params = self.report.ok(params.transpose())?.unwrap_or_default();
        let embedding = Embedding {
            file: &scope.dir.join(&file.text),
            caller,
            params: params.iter().map(|it| (it.key.text.clone(), it.value.to_value())).collect(),
            settings: draft.options.for_inner_steps(&scope.dir, &scope.dir).settings,
            allows_containers: !self.overrides.forbids_cwl_containers,
        };
        let outputs = levada_cwl::embed(&mut self.plan, embedding);
        let outputs = self.report.ok(outputs.map_err(|it| diagnostic(it, Some(&file.span))))?;
        let (name, mut exports, mut taken) = (&draft.name.text, Vec::new(), HashMap::new());
        for (output, inner) in &outputs {
            // Names here are in lower case, and have no punctuation.
            let port = output.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
            if let Some(other) = taken.insert(port.clone(), output) {
                let why = format!("the outputs `{other}` and `{output}` would both be `{port}`");
                self.report.add(Diagnostic::new(Some(&file.span), why).help("rename one of them"));
                return None;
            }
            let own_port = if outputs.len() == 1 { "" } else { &port };
            let own = scope.streams.add_port(&mut self.plan, name, caller, own_port);
            scope.streams.insert(stream_name(name, &port), own);
            exports.push((*inner, own));
        }
        Some(Action::Workflow { exports })
    }
}

/// `named_at` is the place for a mistake that has none of its own.
fn diagnostic(mistake: Mistake, named_at: Option<&Span>) -> Diagnostic {
    let span = mistake.position.map(|position| {
        let (start, text) = (position.offset(), position.text());
        let word =
            text[start..].find([' ', '\r', '\n', ',', ']', '}']).unwrap_or(text.len() - start);
        Span::whole(position.file(), text).at(start..start + word)
    });
    Diagnostic::new(span.as_ref().or(named_at), mistake.message)
}

impl From<Mistake> for Diagnostics {
    fn from(mistake: Mistake) -> Self {
        let mut report = Self::default();
        report.add(diagnostic(mistake, None));
        report
    }
}
