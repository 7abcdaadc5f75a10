//! Reads the 2009 grammar, and the older labels of tools such as PIPE.

use super::TOOL;
use crate::mistake::{self, Mistake};
use crate::net::check_rate;
use crate::{Net, Transition};
use roxmltree::{Document, Node};
use std::collections::HashMap;

/// The XML parser recurses.
const MOST_DEPTH: usize = 100;

type Read<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
enum End<'a> {
    Place(usize),
    Transition(usize),
    /// A `referencePlace` or `referenceTransition`.
    Alias(&'a str),
}

/// A transition without a rate gets 1.
pub fn read(bytes: &[u8]) -> Read<Net> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Mistake::new("it is not UTF-8 text; save it with that encoding"));
    }
    let text = &*text;
    check_depth(text)?;
    let document = Document::parse(text).map_err(|error| {
        let (position, said) = (error.pos(), error.to_string());
        let message =
            format!("this is not valid XML: {}", said.replace(&format!(" at {position}"), ""));
        match error {
            roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
                Mistake::at(text, text.trim_end().len()..text.len(), "the file is cut short")
            }
            roxmltree::Error::DtdDetected => {
                Mistake::new("it has a DOCTYPE, which could define entities; remove it")
            }
            _ => Mistake::at_position(text, position.row as usize, position.col as usize, message),
        }
    })?;
    let root = document.root_element();
    let mut nets = root.children().filter(|node| tag(node) == "net");
    match (nets.next(), nets.next()) {
        _ if tag(&root) != "pnml" => {
            Err(at(root, format!("expected <pnml>, not <{}>", tag(&root))))
        }
        (Some(net), None) => read_net(net),
        (_, Some(second)) => Err(at(second, "this is a second net; keep one to a file")),
        (None, _) => Err(at(root, "there is no <net> in it")),
    }
}

fn check_depth(text: &str) -> Read<()> {
    let (mut depth, mut from) = (0_usize, 0);
    while let Some(start) = text[from..].find('<').map(|at| from + at) {
        let rest = &text[start..];
        let others = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>")];
        let length = match others.iter().find(|(opener, _)| rest.starts_with(opener)) {
            Some((opener, closer)) => {
                rest[opener.len()..].find(closer).map_or(rest.len(), |at| opener.len() + at)
            }
            None => {
                let length = tag_length(rest);
                match rest.starts_with("</") {
                    true => depth = depth.saturating_sub(1),
                    false => depth += usize::from(!rest[..length].ends_with('/')),
                }
                length
            }
        };
        if depth > MOST_DEPTH {
            let message = format!("this is nested more than {MOST_DEPTH} deep");
            return Err(Mistake::at(text, start..start + length, message));
        }
        from = start + length;
    }
    Ok(())
}

/// Up to the first `>` that is not in quotes.
fn tag_length(text: &str) -> usize {
    let mut quote = None;
    let ends = |byte: u8| {
        match quote {
            None if matches!(byte, b'"' | b'\'') => quote = Some(byte),
            Some(open) if open == byte => quote = None,
            _ => {}
        }
        quote.is_none() && byte == b'>'
    };
    text.bytes().position(ends).unwrap_or(text.len())
}

fn tag<'a>(node: &Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

fn at(node: Node, message: impl Into<String>) -> Mistake {
    let (text, start) = (node.document().input_text(), node.range().start);
    Mistake::at(text, start..start + tag_length(&text[start..]) + 1, message)
}

fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    node.children().find(|child| tag(child) == name)
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Read<&'a str> {
    node.attribute(name).ok_or_else(|| at(node, format!("this <{}> has no `{name}`", tag(&node))))
}

/// What a label says, in any of the ways that tools write it.
fn content<'a>(label: Node<'a, '_>) -> &'a str {
    let holder = child(label, "text").or_else(|| child(label, "value")).unwrap_or(label);
    let texts = holder.children().filter(Node::is_text).filter_map(|text| text.text());
    let text = texts.map(str::trim).find(|text| !text.is_empty());
    text.or(label.attribute("value")).unwrap_or_default()
}

fn count(node: Node, name: &str, absent: u32) -> Read<u32> {
    let Some(label) = child(node, name).filter(|&label| !content(label).is_empty()) else {
        return Ok(absent);
    };
    let text = content(label);
    let wrong = |_| at(label, format!("`{text}` is not a whole number from 0 to {}", u32::MAX));
    text.strip_prefix("Default,").unwrap_or(text).parse().map_err(wrong)
}

fn label(node: Node, id: &str) -> Option<String> {
    child(node, "name").map(content).filter(|name| !["", id].contains(name)).map(str::to_owned)
}

/// The elements of a net and of its pages, in the order of the file.
fn collect<'a, 'i>(page: Node<'a, 'i>, elements: &mut Vec<Node<'a, 'i>>) {
    for node in page.children().filter(Node::is_element) {
        if tag(&node) == "page" { collect(node, elements) } else { elements.push(node) }
    }
}

fn read_net(element: Node) -> Read<Net> {
    let name = label(element, "").or(element.attribute("id").map(str::to_owned));
    let (mut net, mut elements) = (Net::new(name.unwrap_or_default()), Vec::new());
    collect(element, &mut elements);
    let (mut ends, mut transitions, mut priority) = (HashMap::new(), Vec::new(), None);
    for &node in &elements {
        refuse_extensions(node)?;
        let end = match tag(&node) {
            "place" => {
                let id = attribute(node, "id")?;
                let place = net.add_place(id, count(node, "initialMarking", 0)?);
                net.places[place].label = label(node, id);
                End::Place(place)
            }
            "transition" => {
                let (transition, own) =
                    (read_transition(node)?, child(node, "priority").map(content));
                if transition.is_immediate
                    && own.is_some_and(|own| *priority.get_or_insert(own) != own)
                {
                    return Err(at(node, "priorities are not supported; give all the same one"));
                }
                transitions.push(transition);
                End::Transition(transitions.len() - 1)
            }
            "referencePlace" | "referenceTransition" => End::Alias(attribute(node, "ref")?),
            _ => continue,
        };
        let id = attribute(node, "id")?;
        if ends.insert(id, end).is_some() {
            return Err(at(node, format!("the id `{id}` is used twice")));
        }
    }
    for &arc in elements.iter().filter(|node| tag(node) == "arc") {
        let weight = count(arc, "inscription", 1)?;
        match (end(arc, "source", &ends)?, end(arc, "target", &ends)?) {
            _ if weight == 0 => return Err(at(arc, "an arc's weight is at least 1")),
            (End::Place(place), End::Transition(to)) => {
                transitions[to].inputs.push((place, weight))
            }
            (End::Transition(from), End::Place(place)) => {
                transitions[from].outputs.push((place, weight))
            }
            (End::Place(_), _) => return Err(at(arc, "this arc joins two places")),
            _ => return Err(at(arc, "this arc joins two transitions")),
        }
    }
    for transition in transitions {
        net.add_transition(transition);
    }
    Ok(net)
}

/// To pass over these would give answers about another net.
fn refuse_extensions(node: Node) -> Read<()> {
    let kind = child(node, "type").or_else(|| child(node, "arctype")).map(content);
    let kind = kind.or(node.attribute("type")).filter(|_| tag(&node) == "arc");
    let coloured = ["hlinitialMarking", "hlinscription"].iter().find_map(|name| child(node, name));
    if let Some(label) = coloured {
        Err(at(label, "coloured nets are not supported; unfold it to a place/transition net"))
    } else if let Some(kind) = kind.filter(|it| !["normal", ""].contains(&&*it.to_lowercase())) {
        Err(at(node, format!("`{kind}` arcs are not supported, only normal ones")))
    } else if count(node, "capacity", 0)? > 0 {
        Err(at(node, "capacities are not supported; add a place that holds the free room"))
    } else if child(node, "infiniteServer").is_some_and(|label| content(label) == "true") {
        Err(at(node, "infinite servers are not supported: a rate does not grow with the tokens"))
    } else {
        Ok(())
    }
}

fn read_transition(node: Node) -> Read<Transition> {
    let id = attribute(node, "id")?;
    let is_ours = |it: &Node| tag(it) == "toolspecific" && it.attribute("tool") == Some(TOOL);
    let timing = node.children().find(is_ours).unwrap_or(node);
    let rate = child(timing, "rate").map_or(Ok(1.0), |label| {
        let text = content(label);
        let rate = check_rate(text.parse().unwrap_or(f64::NAN));
        rate.map_err(|why| at(label, format!("`{id}` has `{text}`, but {why}")))
    })?;
    let is_immediate = child(timing, "timed").is_some_and(|label| content(label) == "false");
    Ok(Transition { label: label(node, id), is_immediate, ..Transition::timed(id, rate, [], []) })
}

fn end<'a>(arc: Node<'a, '_>, side: &str, ends: &HashMap<&'a str, End<'a>>) -> Read<End<'a>> {
    let mut id = attribute(arc, side)?;
    for _ in 0..MOST_DEPTH {
        match ends.get(id) {
            Some(End::Alias(other)) => id = other,
            Some(&end) => return Ok(end),
            None => {
                let mut known: Vec<_> = ends.keys().copied().collect();
                known.sort_unstable();
                return Err(at(
                    arc,
                    mistake::unknown("place or transition", id, known.into_iter()),
                ));
            }
        }
    }
    Err(at(arc, format!("the references from `{id}` go round in a circle")))
}
