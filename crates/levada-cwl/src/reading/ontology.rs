//! Which formats may stand in for which, as the files of `$schemas` say.

use super::{Reader, Scope};
use crate::document::{self, read_text};
use crate::expression::is_expression;
use crate::mistake::Result;
use crate::process::{Formats, Interface, Parameter};
use std::path::Path;

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const SUBCLASS: &str = "http://www.w3.org/2000/01/rdf-schema#subClassOf";
const EQUIVALENT: &str = "http://www.w3.org/2002/07/owl#equivalentClass";

impl Reader {
    /// Only as much as this process can need, since each step carries it along.
    pub(super) fn formats(&mut self, interface: &Interface, scope: &Scope) -> Result<Formats> {
        let (wanted, made) = (formats_of(&interface.inputs), formats_of(&interface.outputs));
        let mut formats = scope.formats.clone();
        for schema in scope.schemas.iter().filter(|_| !wanted.is_empty()) {
            let local = document::reference(schema).ok().filter(|(path, _)| path.is_file());
            let Some((path, _)) = local else {
                formats.is_open = true;
                continue;
            };
            if !self.ontologies.contains_key(&path) {
                let unreadable =
                    |why| schema.mistake(format!("cannot read this ontology: {why:#}"));
                self.ontologies.insert(path.clone(), relations(&path).map_err(unreadable)?);
            }
            for (wide, narrow) in &self.ontologies[&path] {
                formats.narrower.entry(wide.clone()).or_default().push(narrow.clone());
            }
        }
        if !wanted.iter().any(|it| is_expression(it)) {
            let family = formats.family(wanted.iter().copied()).into_iter();
            let kept =
                family.filter_map(|it| Some((it.clone(), formats.narrower.get(it)?.clone())));
            formats.narrower = kept.collect();
        }
        if wanted.is_empty() && made.is_empty() {
            formats.namespaces.clear();
        }
        Ok(formats)
    }
}

fn formats_of(parameters: &[Parameter]) -> Vec<&String> {
    let fields = parameters.iter().flat_map(|it| it.kind.fields());
    parameters.iter().chain(fields).flat_map(|it| &it.format).collect()
}

/// Pairs of a class and one that may stand in for it, from RDF/XML or Turtle.
fn relations(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let (text, mut pairs) = (read_text(path)?, Vec::new());
    let mut note = |subject: &str, predicate: &str, object: &str| {
        if predicate == SUBCLASS || predicate == EQUIVALENT {
            pairs.push((object.to_owned(), subject.to_owned()));
        }
        if predicate == EQUIVALENT {
            pairs.push((subject.to_owned(), object.to_owned()));
        }
    };
    if !text.contains("xmlns") {
        for triple in oxttl::TurtleParser::new().lenient().for_slice(&text) {
            let triple = triple?;
            let (subject, object) = (triple.subject.to_string(), triple.object.to_string());
            let brackets = ['<', '>'];
            note(
                subject.trim_matches(brackets),
                triple.predicate.as_str(),
                object.trim_matches(brackets),
            );
        }
        return Ok(pairs);
    }
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let xml = roxmltree::Document::parse_with_options(&text, options)?;
    let base = xml.root_element().attribute((roxmltree::NS_XML_URI, "base")).unwrap_or_default();
    let absolute =
        |iri: &str| if iri.contains(':') { iri.to_owned() } else { format!("{base}{iri}") };
    let about = |node: roxmltree::Node| {
        let id = || Some(format!("{base}#{}", node.attribute((RDF, "ID"))?));
        node.attribute((RDF, "about")).map(absolute).or_else(id)
    };
    for property in xml.descendants().filter(|it| it.tag_name().name().contains("Class")) {
        let object = property.attribute((RDF, "resource")).map(absolute);
        let object = object.or_else(|| about(property.first_element_child()?));
        if let Some((subject, object)) = property.parent().and_then(about).zip(object) {
            let name = property.tag_name();
            note(&subject, &[name.namespace().unwrap_or_default(), name.name()].concat(), &object);
        }
    }
    Ok(pairs)
}
