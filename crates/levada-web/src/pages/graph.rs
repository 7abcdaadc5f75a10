//! A run's graph, laid out. The page draws it, and adds the counts.

use super::Visit;
use crate::{App, Caller, Error, Json, Path, Result};
use axum::extract::State;
use levada_inspect::graph::diagram::{Diagram, Flow, Kind, Node};
use levada_inspect::graph::layout::{Size, Spot};
use levada_inspect::graph::svg::{self, Stroke};
use levada_model::StreamId;
use serde::Serialize;
use utoipa::ToSchema;

/// The time to lay a graph out grows faster than its size.
const MOST_NODES: usize = 500;

#[derive(Serialize, ToSchema)]
pub struct Drawing {
    width: f64,
    height: f64,
    nodes: Vec<DrawnNode>,
    edges: Vec<DrawnEdge>,
    /// The titles of loops and inner workflows.
    groups: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct DrawnNode {
    name: String,
    /// `input`, `step` or `output`.
    kind: &'static str,
    details: Vec<String>,
    step: Option<String>,
    /// Of an input or an output.
    stream: Option<String>,
    /// A position in `groups`.
    group: Option<usize>,
    /// Of its centre.
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

#[derive(Serialize, ToSchema)]
struct DrawnEdge {
    /// Positions in `nodes`.
    from: usize,
    to: usize,
    label: String,
    /// `documents`, `collection`, `beside` or `feedback`.
    flow: &'static str,
    /// In SVG's notation.
    path: String,
    /// Where its arrow ends, and in which direction.
    tip: [f64; 2],
    heading: [f64; 2],
}

/// A run's graph, laid out from top to bottom
#[utoipa::path(get, path = "/api/runs/{run}/graph", tag = "inspection",
    params(("run" = u32, Path)), responses((status = OK, body = Drawing)))]
pub async fn run_graph(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<Drawing>> {
    app.visit(&caller, run, draw).await
}

fn box_size(node: &Node) -> Size {
    let width = svg::text_width(&node.name, 14.0) + 44.0;
    match node.kind {
        Kind::Step => Size { width: width.max(164.0), height: 54.0 },
        Kind::Input | Kind::Output => Size { width, height: 30.0 },
    }
}

fn draw(visit: &Visit) -> Result<Drawing> {
    let plan = visit.plan();
    let diagram = match visit.summary.import {
        Some(_) => Diagram::of_import(plan, &visit.summary.progress.tallies),
        None => Diagram::of(plan),
    };
    if diagram.nodes.len() > MOST_NODES {
        return Err(Error::invalid(format!("a graph of over {MOST_NODES} nodes is not drawn")));
    }
    let (layout, strokes) = svg::arrange(&diagram, box_size, |_| Size::default());
    let of_stream = |kind, stream: StreamId| (kind, None, Some(plan[stream].name.clone()));
    let subjects = (plan.inputs.iter().map(|input| of_stream("input", input.stream)))
        .chain(plan.steps.iter().map(|step| ("step", Some(step.name.clone()), None)))
        .chain(plan.outputs.iter().map(|output| of_stream("output", output.stream)));
    let nodes = (diagram.nodes.iter().zip(&layout.spots).zip(subjects))
        .map(|((node, &Spot { x, y, size: Size { width, height }, .. }), (kind, step, stream))| {
            let (name, details, group) = (node.name.clone(), node.details.clone(), node.group);
            DrawnNode { name, kind, details, step, stream, group, x, y, width, height }
        })
        .collect();
    Ok(Drawing {
        width: layout.size.width,
        height: layout.size.height,
        nodes,
        edges: strokes.into_iter().map(edge).collect(),
        groups: diagram.groups.iter().map(|group| group.title.clone()).collect(),
    })
}

fn edge(Stroke { edge, path, tip, heading, .. }: Stroke) -> DrawnEdge {
    let flow = match edge.flow {
        Flow::Documents => "documents",
        Flow::Collection => "collection",
        Flow::Beside => "beside",
        Flow::Feedback => "feedback",
    };
    let (label, tip, heading) = (edge.label.clone(), tip.into(), heading.into());
    DrawnEdge { from: edge.from, to: edge.to, label, flow, path, tip, heading }
}
