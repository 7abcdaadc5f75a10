//! Reads YAML into a tree, within the limits, with aliases and merge keys resolved.

use crate::diagnostics::{Diagnostics, Result, Span};
use crate::node::{Entry, Kind, Node, Word};
use crate::{errors, limits};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};
use serde_json::value::RawValue;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// `named_at` is the line of another file that asks for this one.
pub fn load(path: &Path, named_at: Option<&Span>, report: &mut Diagnostics) -> Result<Node> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| errors::unreadable(named_at, path, &error))?;
    if bytes.len() > limits::FILE_BYTES {
        return Err(errors::file_too_large(named_at, path));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // The parser would take a NUL for the end of the file.
    if is_malformed || text.contains('\0') {
        return Err(errors::not_text(named_at, path));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_json = serde_json::from_str::<&RawValue>(&text).is_ok();
    let text = if is_json { without_surrogates(&text) } else { text };
    parse(&Span::whole(path.display().to_string(), text), report)
}

/// JSON escapes a character beyond 16 bits as two halves, which YAML does not read.
fn without_surrogates(json: &str) -> String {
    let (mut yaml, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('\\') {
        let pair = rest.get(at..at + 12).filter(|pair| pair[1..].starts_with('u'));
        let whole = pair.and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok());
        let (kept, length) = if whole.is_some() { (at, 12) } else { (at + 2, 2) };
        yaml.push_str(&rest[..kept]);
        yaml.extend(whole);
        rest = &rest[at + length..];
    }
    yaml + rest
}

pub fn parse(whole: &Span, report: &mut Diagnostics) -> Result<Node> {
    let text = whole.text();
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        offsets: text.char_indices().map(|(offset, _)| offset as u32).collect(),
        whole,
        anchors: HashMap::new(),
        weight: 0,
        deepest: 0,
        report,
    };
    let mut root = Node::scalar(whole.at(0..0), "", true);
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::DocumentStart(_), start) => {
                let (event, span) = reader.next()?;
                match reader.node(event, span, 0)? {
                    node if node.is_null() => {}
                    node if root.is_null() => root = node,
                    _ => return Err(errors::second_document(&start)),
                }
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// The parser counts characters; this is the byte at which each one starts.
    offsets: Vec<u32>,
    whole: &'a Span,
    /// Each with how deep it nests.
    anchors: HashMap<usize, (Node, usize)>,
    /// Of all that was read so far.
    weight: usize,
    /// The greatest depth reached within the node that is being read.
    deepest: usize,
    report: &'a mut Diagnostics,
}

impl<'a> Reader<'a> {
    fn span(&self, start: Marker, end: Marker) -> Span {
        let offset = |marker: Marker| {
            self.offsets.get(marker.index()).map_or(self.whole.range.end, |&at| at as usize)
        };
        self.whole.at(offset(start)..offset(end).max(offset(start)))
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.span(span.start, span.end))),
            Some(Err(error)) => {
                Err(errors::syntax(&self.span(*error.marker(), *error.marker()), error.info()))
            }
            None => Ok((Event::StreamEnd, self.whole.clone())),
        }
    }

    fn account(&mut self, weight: usize, depth: usize, at: &Span) -> Result<()> {
        self.weight += weight;
        self.deepest = self.deepest.max(depth);
        if depth > limits::NESTING {
            Err(errors::nested_too_deeply(at))
        } else if self.weight > limits::EXPANDED_VALUES {
            Err(errors::too_many_values(at))
        } else {
            Ok(())
        }
    }

    fn node(&mut self, event: Event, span: Span, depth: usize) -> Result<Node> {
        let (weight_before, deepest_before) = (self.weight, std::mem::take(&mut self.deepest));
        self.account(1, depth, &span)?;
        let (kind, span, anchor) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (node, height) = known.ok_or_else(|| errors::alias_within_itself(&span))?;
                self.account(node.weight, depth + height, &span)?;
                (node.kind, span, 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let plain = !says_text(tag.as_deref(), &span)? && style == ScalarStyle::Plain;
                let node = Node::scalar(span, &text, plain);
                self.account(node.weight - 1, depth, &node.span)?;
                (node.kind, node.span, anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                says_text(tag.as_deref(), &span)?;
                let (items, span) = self.children(span, depth)?;
                (Kind::List(items.into()), span, anchor)
            }
            Event::MappingStart(anchor, tag) => {
                says_text(tag.as_deref(), &span)?;
                let (items, span) = self.children(span, depth)?;
                (Kind::Mapping(self.entries(&items)?.into()), span, anchor)
            }
            _ => return Err(errors::syntax(&span, "expected a value")),
        };
        let node = Node { span, kind, weight: self.weight - weight_before };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn children(&mut self, start: Span, depth: usize) -> Result<(Vec<Node>, Span)> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, end) => {
                    let bracket = usize::from(end.text().starts_with([']', '}']));
                    let end = (end.range.start + bracket).max(start.range.start);
                    return Ok((items, start.at(start.range.start..end)));
                }
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn entries(&mut self, items: &[Node]) -> Result<Vec<Entry>> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        for [key, value] in items.as_chunks().0 {
            let Kind::Scalar { text, plain } = &key.kind else {
                return Err(errors::key_is_not_text(&key.span));
            };
            if *plain && &**text == "<<" {
                match &value.kind {
                    Kind::List(mappings) => merged.extend(mappings.iter()),
                    _ => merged.push(value),
                }
                continue;
            }
            let mut value = value.clone();
            if value.is_null() {
                // An absent value has no place of its own.
                value.span = key.span.clone();
            }
            let key = Word { text: text.to_string(), span: key.span.clone() };
            if seen.insert(&**text) {
                entries.push(Entry { key, value });
            } else if !self.report.is_full() {
                let first = entries.iter().find(|entry| entry.key.text == key.text);
                self.report
                    .add(errors::duplicate_key(&key, first.map_or(&key, |first| &first.key)));
            }
        }
        for mapping in merged {
            let inherited = mapping.entries("a mapping to merge, such as `*defaults`")?;
            entries.extend(inherited.iter().filter(|entry| seen.insert(&entry.key.text)).cloned());
        }
        Ok(entries)
    }
}

/// Whether the tag is `!!str`. A tag that would change a value in another way is refused.
fn says_text(tag: Option<&Tag>, at: &Span) -> Result<bool> {
    let Some(tag) = tag else { return Ok(false) };
    match tag.suffix.as_str() {
        "str" | "map" | "seq" if tag.is_yaml_core_schema() => Ok(tag.suffix == "str"),
        _ => Err(errors::unknown_tag(at)),
    }
}
