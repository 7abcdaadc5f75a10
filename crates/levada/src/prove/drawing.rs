//! A net as a diagram: places are round, and transitions square.

use super::report::number;
use crate::exit::invalid;
use crate::{graph, text};
use anyhow::{Result, ensure};
use levada_inspect::graph::diagram::{Diagram, Edge, Flow, Kind, Node};
use levada_petri::Net;
use std::path::Path;

const MOST_ARCS: usize = 3000;

pub fn draw(net: &Net, file: &Path) -> Result<()> {
    let format = graph::format_of(file, "")?;
    let node = |name: &str, label: &Option<String>, details, kind| {
        let name = text::line(label.as_deref().unwrap_or(name)).into_owned();
        Some(Node { name, details, kind, group: None })
    };
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    for place in net.places() {
        let tokens = match place.tokens {
            0 => Vec::new(),
            tokens @ 1..=5 => vec!["●".repeat(tokens as usize)],
            tokens => vec![format!("{tokens} ●")],
        };
        nodes.push(node(&place.name, &place.label, tokens, Kind::Input));
    }
    for (_, transition) in net.present() {
        let kind = if transition.is_immediate { "at once, weight" } else { "rate" };
        let details = vec![format!("{kind} {}", number(transition.rate, 3))];
        edges.extend(transition.inputs.iter().map(|&(place, weight)| (place, nodes.len(), weight)));
        edges
            .extend(transition.outputs.iter().map(|&(place, weight)| (nodes.len(), place, weight)));
        nodes.push(node(&transition.name, &transition.label, details, Kind::Output));
    }
    let too_large = "a net of more than 3,000 arcs or nodes is not drawn; try `levada export pnml`";
    ensure!(edges.len().max(nodes.len()) <= MOST_ARCS, invalid(too_large));

    let marked = (0..net.places().len()).filter(|&place| net.places()[place].tokens > 0);
    let order = downward(nodes.len(), &edges, marked);
    let mut ranks = vec![0; nodes.len()];
    order.iter().enumerate().for_each(|(rank, &node)| ranks[node] = rank);
    let edge = |(from, to, weight): (usize, usize, u32)| Edge {
        from: ranks[from],
        to: ranks[to],
        label: if weight == 1 { String::new() } else { weight.to_string() },
        flow: if ranks[from] < ranks[to] { Flow::Documents } else { Flow::Feedback },
    };
    let diagram = Diagram {
        name: text::line(&net.name).into_owned(),
        nodes: order.iter().filter_map(|&at| nodes[at].take()).collect(),
        edges: edges.into_iter().map(edge).collect(),
        groups: Vec::new(),
    };
    Ok(fs_err::write(file, graph::render(&diagram, format))?)
}

/// Orders the nodes so that only an arc that closes a cycle goes upward.
fn downward(
    count: usize,
    edges: &[(usize, usize, u32)],
    starts: impl Iterator<Item = usize>,
) -> Vec<usize> {
    let mut onward = vec![Vec::new(); count];
    edges.iter().for_each(|&(from, to, _)| onward[from].push(to));
    let mut seen = vec![false; count];
    let explore = |start| levada_lang::graph::explore(&onward, start, &mut seen);
    let mut order: Vec<_> = starts.chain(0..count).flat_map(explore).collect();
    order.reverse();
    order
}
