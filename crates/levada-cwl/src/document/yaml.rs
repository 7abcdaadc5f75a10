//! Reads YAML or JSON into nodes, within the limits.

use super::{Loader, Node, SourceText, indentation};
use crate::mistake::{Position, Result};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const NESTING: usize = 100;
/// With aliases and imports expanded.
const VALUES: usize = 4_000_000;

pub fn parse(start: &Position, loader: &mut Loader) -> Result<Node> {
    let parser = Parser::new_from_str(start.text());
    let mut reader = Reader { parser, start, loader, anchors: HashMap::new(), is_broken: false };
    let mistake = match reader.document() {
        Err(mistake) if reader.is_broken => mistake,
        read => return read,
    };
    // Some JSON is not YAML, such as a character escaped in two halves.
    if let Ok(value) = serde_json::from_str(start.text()) {
        return Ok(Node::from_value(start, value));
    }
    let text = indentation::repaired(start.text()).ok_or(mistake)?;
    let source = SourceText { text, path: start.source.path.clone(), name: start.file().into() };
    parse(&Position { source: source.into(), ..start.clone() }, loader)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    start: &'a Position,
    loader: &'a mut Loader,
    anchors: HashMap<usize, Node>,
    is_broken: bool,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<Node> {
        loop {
            match self.next()? {
                (Event::StreamEnd, at) => return Ok(Node::scalar(at, Value::Null)),
                (Event::DocumentStart(_), _) => {
                    let (event, at) = self.next()?;
                    let root = self.node(event, at, 0)?;
                    return self.next().map(|_| root);
                }
                _ => {}
            }
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        Position { index: marker.index(), line: marker.line(), ..self.start.clone() }
    }

    fn next(&mut self) -> Result<(Event<'a>, Position)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.position(&span.start))),
            Some(Err(error)) => {
                self.is_broken = true;
                Err(self.position(error.marker()).mistake(format!("not YAML: {}", error.info())))
            }
            None => Ok((Event::StreamEnd, self.start.clone())),
        }
    }

    fn node(&mut self, event: Event, at: Position, depth: usize) -> Result<Node> {
        let too_deep = |at: &Position| at.mistake(format!("nested more than {NESTING} deep"));
        if depth > NESTING {
            return Err(too_deep(&at));
        }
        let (node, anchor) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                (known.ok_or_else(|| at.mistake("an alias cannot be within its own anchor"))?, 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = tag.is_some_and(|tag| tag.suffix == "str");
                let is_plain = style == ScalarStyle::Plain && !is_text;
                (Node::scalar(at, if is_plain { plain(&text) } else { text.into() }), anchor)
            }
            Event::SequenceStart(anchor, _) => (Node::list(at, self.items(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Node::map(at, self.entries(depth)?), anchor),
            _ => return Err(at.mistake("not YAML: expected a value")),
        };
        let at = node.at.clone();
        let node = self.loader.resolve(node)?;
        if node.height + depth > NESTING {
            return Err(too_deep(&at));
        }
        within_limit(node.weight, &at)?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next()?;
            let is_mapping = matches!(event, Event::MappingStart(..));
            if event == Event::SequenceEnd {
                return Ok(items);
            }
            within_limit(items.len(), &at)?;
            match self.node(event, at, depth + 1)? {
                imported if is_mapping && imported.is_list() => {
                    items.extend_from_slice(imported.items())
                }
                item => items.push(item),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Node, Node)>> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let (name, at) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(name, ..), at) => (name.into_owned(), at),
                (_, at) => return Err(at.mistake("a key must be text")),
            };
            let (event, value_at) = self.next()?;
            let value = self.node(event, value_at, depth + 1)?;
            if !seen.insert(name.clone()) {
                return Err(at.mistake(format!("`{name}` is given twice")));
            } else if name == "<<" {
                merged.extend_from_slice(value.items());
            } else {
                entries.push((Node::scalar(at, name.into()), value));
            }
        }
        let inherited = merged.iter().flat_map(Node::entries);
        entries.extend(inherited.filter(|(key, _)| seen.insert(key.key().into())).cloned());
        Ok(entries)
    }
}

fn within_limit(values: usize, at: &Position) -> Result<()> {
    let message = || format!("over {VALUES} values, with aliases and imports expanded");
    if values > VALUES { Err(at.mistake(message())) } else { Ok(()) }
}

/// By YAML 1.2's core schema.
fn plain(text: &str) -> Value {
    let radix = |prefix, radix| i64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "true" | "True" | "TRUE" => return true.into(),
        "false" | "False" | "FALSE" => return false.into(),
        _ => {}
    }
    if let Some(whole) = text.parse().ok().or_else(|| radix("0x", 16)).or_else(|| radix("0o", 8)) {
        return whole.into();
    }
    match text.parse::<f64>() {
        // So that `1e6` reaches a command line as 1000000, while `1.0` stays as written.
        Ok(number) if text.contains(['e', 'E']) && number.fract() == 0.0 && number.abs() < 1e15 => {
            (number as i64).into()
        }
        Ok(number) if number.is_finite() => number.into(),
        _ => text.into(),
    }
}
