//! A diagram as a picture.

use super::diagram::{Diagram, EDGE_COLOUR, Edge, FEEDBACK_COLOUR, Flow, Kind, Node};
use super::layout::{self, Layout, Link, Size, Spot};
use super::notation::xml;
use unicode_width::UnicodeWidthStr;

const MARGIN: f64 = 30.0;
const NAME_SIZE: f64 = 14.0;
const SMALL_SIZE: f64 = 11.0;
const LINE: f64 = 15.0;
const ARROW: f64 = 8.0;
/// How far an edge from a node to itself stands out.
const EAR: f64 = 26.0;

/// The viewer chooses the font, so this errs on the wide side.
pub fn text_width(text: &str, size: f64) -> f64 {
    text.width() as f64 * size * 0.56
}

fn box_size(node: &Node) -> Size {
    let details = node.details.iter().map(|detail| text_width(detail, SMALL_SIZE));
    let width = details.fold(text_width(&node.name, NAME_SIZE) * 1.1, f64::max) + 24.0;
    Size { width: width.max(80.0), height: 32.0 + LINE * node.details.len() as f64 }
}

fn label_size(label: &str) -> Size {
    match label {
        "" => Size::default(),
        _ => Size { width: text_width(label, SMALL_SIZE) + 6.0, height: LINE },
    }
}

/// Places the nodes, whose spots come first, and routes the edges.
pub fn arrange(
    diagram: &Diagram,
    box_size: impl Fn(&Node) -> Size,
    label_size: impl Fn(&str) -> Size,
) -> (Layout, Vec<Stroke<'_>>) {
    let (ears, edges): (Vec<_>, Vec<_>) =
        diagram.edges.iter().partition(|edge| edge.from == edge.to);
    let mut sizes: Vec<_> = diagram.nodes.iter().map(&box_size).collect();
    for ear in &ears {
        sizes[ear.to].width += 2.0 * (EAR + label_size(&ear.label).width);
    }
    let link = |edge: &&Edge| Link {
        from: edge.from.min(edge.to),
        to: edge.from.max(edge.to),
        label: label_size(&edge.label),
    };
    let mut layout = layout::layout(&sizes, &edges.iter().map(link).collect::<Vec<_>>());
    for (spot, node) in layout.spots.iter_mut().zip(&diagram.nodes) {
        spot.size = box_size(node);
    }
    let mut strokes: Vec<_> =
        edges.iter().enumerate().map(|(at, edge)| stroke(&layout, at, edge)).collect();
    for (at, edge) in ears.iter().enumerate() {
        let others = ears[..at].iter().filter(|other| other.to == edge.to).count();
        strokes.push(ear(&layout.spots[edge.to], edge, others));
    }
    (layout, strokes)
}

pub fn draw(diagram: &Diagram) -> String {
    let (layout, strokes) = arrange(diagram, box_size, label_size);
    let (width, height) = (layout.size.width + 2.0 * MARGIN, layout.size.height + 2.0 * MARGIN);
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}">"#
        ),
        format!("<title>{}</title>", xml(&diagram.name)),
        format!(
            r##"<rect width="{width:.0}" height="{height:.0}" fill="#ffffff" stroke="none"/>"##
        ),
        format!(
            r#"<g transform="translate({MARGIN} {MARGIN})" font-family="Helvetica, Arial, sans-serif" text-anchor="middle" stroke="none" stroke-linejoin="round">"#
        ),
    ];
    parts.extend((0..diagram.groups.len()).map(|group| ground(diagram, group, &layout, &strokes)));
    parts.extend(strokes.iter().map(arrow));
    parts.extend(
        strokes.iter().filter(|own| !own.edge.label.is_empty()).map(|own| label(diagram, own)),
    );
    parts.extend(diagram.nodes.iter().zip(&layout.spots).map(|(own, spot)| node(own, spot)));
    parts.join("\n") + "\n</g>\n</svg>\n"
}

type Point = (f64, f64);

pub struct Stroke<'a> {
    pub edge: &'a Edge,
    pub path: String,
    pub label: Point,
    pub tip: Point,
    /// The direction in which the arrow points.
    pub heading: Point,
}

/// Where a route meets a node. Routes share its side in the order in which they come to it.
fn port(layout: &Layout, route: usize, at_top: bool) -> Point {
    let ends = |route: &Vec<usize>| match route.as_slice() {
        [.., near, node] if at_top => (*node, layout.spots[*near].x),
        route => (route[0], layout.spots[route[1]].x),
    };
    let (node, near) = ends(&layout.routes[route]);
    let sharing: Vec<_> =
        layout.routes.iter().map(ends).filter(|&(other, _)| other == node).collect();
    let place = sharing.iter().filter(|&&(_, other)| other < near).count() as f64;
    let (Spot { x, y, size, .. }, count) = (&layout.spots[node], sharing.len() as f64);
    let pitch = ((size.width - 24.0) / count).min(44.0);
    let side = if at_top { -0.5 } else { 0.5 };
    (x + (place - (count - 1.0) / 2.0) * pitch, y + side * size.height)
}

fn stroke<'a>(layout: &Layout, at: usize, edge: &'a Edge) -> Stroke<'a> {
    // A layer with no labels has nothing to go around.
    let route = layout.routes[at].iter().map(|&spot| &layout.spots[spot]);
    let route: Vec<_> = route.filter(|spot| spot.layer_height > 0.0).collect();
    let (start, end, last) = (port(layout, at, false), port(layout, at, true), route.len() - 1);
    let upward = edge.from > edge.to;
    // Straight through each layer, and curved between them.
    let mut path = format!("M{:.1} {:.1}", start.0, start.1 + if upward { ARROW } else { 0.0 });
    let mut x = start.0;
    for (at, pair) in route.windows(2).enumerate() {
        let next = if at + 1 == last { end.0 } else { pair[1].x };
        let top =
            pair[0].y + pair[0].layer_height / 2.0 + if upward && at == 0 { ARROW } else { 0.0 };
        let bottom = pair[1].y
            - pair[1].layer_height / 2.0
            - if !upward && at + 1 == last { ARROW } else { 0.0 };
        let middle = (top + bottom) / 2.0;
        path += &format!(
            " L{x:.1} {top:.1} C{x:.1} {middle:.1} {next:.1} {middle:.1} {next:.1} {bottom:.1}"
        );
        x = next;
    }
    path += &format!(" L{:.1} {:.1}", end.0, end.1 - if upward { 0.0 } else { ARROW });
    let (tip, heading) = if upward { (start, (0.0, -1.0)) } else { (end, (0.0, 1.0)) };
    Stroke { edge, path, label: (route[last - 1].x, route[last - 1].y), tip, heading }
}

/// An edge from a node to itself, after so many `others`.
fn ear<'a>(spot: &Spot, edge: &'a Edge, others: usize) -> Stroke<'a> {
    let (x, y) = (spot.x + spot.size.width / 2.0, spot.y);
    let (out, high, low) = (x + EAR * 1.2, y - 12.0, y + 12.0);
    let path = format!(
        "M{x:.1} {low:.1} C{out:.1} {low:.1} {out:.1} {high:.1} {:.1} {high:.1}",
        x + ARROW
    );
    let label = (x + EAR + 2.0 + label_size(&edge.label).width / 2.0, y + others as f64 * LINE);
    Stroke { edge, path, label, tip: (x, high), heading: (-1.0, 0.0) }
}

fn colour(edge: &Edge) -> &'static str {
    if edge.flow == Flow::Feedback { FEEDBACK_COLOUR } else { EDGE_COLOUR }
}

fn arrow(Stroke { edge, path, tip: (x, y), heading: (dx, dy), .. }: &Stroke) -> String {
    let (look, half) = match edge.flow {
        Flow::Documents => (r#"stroke-width="1.3""#, 4.0),
        Flow::Collection => (r#"stroke-width="3""#, 6.0),
        Flow::Beside => (r#"stroke-width="1.3" stroke-dasharray="5 3""#, 4.0),
        Flow::Feedback => (r#"stroke-width="1.8""#, 4.5),
    };
    let corner =
        |side: f64| format!("{:.1},{:.1}", x - dx * ARROW + dy * side, y - dy * ARROW + dx * side);
    let (colour, left, right) = (colour(edge), corner(half), corner(-half));
    format!(
        r#"<path d="{path}" fill="none" stroke="{colour}" {look}/><polygon points="{x:.1},{y:.1} {left} {right}" fill="{colour}"/>"#
    )
}

/// The groups that hold both ends of an edge, innermost first.
fn groups_around(diagram: &Diagram, edge: &Edge) -> impl Iterator<Item = usize> {
    diagram.groups_of(edge.from).filter(|&group| diagram.groups_of(edge.to).any(|own| own == group))
}

fn label(diagram: &Diagram, &Stroke { edge, label: (x, y), .. }: &Stroke) -> String {
    let ground =
        groups_around(diagram, edge).next().map_or("#ffffff", |at| diagram.groups[at].colour());
    rectangle((x, y), label_size(&edge.label), 4.0, &format!(r#"fill="{ground}""#))
        + &text((x, y + 4.0), &edge.label, SMALL_SIZE, &format!(r#"fill="{}""#, colour(edge)))
}

/// A tint under a loop or an inner workflow: one patch where that covers no other node, or else
/// one for each of its nodes and labels.
fn ground(diagram: &Diagram, group: usize, layout: &Layout, strokes: &[Stroke]) -> String {
    let parent = |&at: &usize| diagram.groups[at].parent;
    let depth = std::iter::successors(parent(&group), parent).count();
    let rim = 13.0 * 0.5_f64.powi(depth as i32);
    let area = |(x, y): Point, size: Size| {
        let (across, down) = (size.width / 2.0 + rim, size.height / 2.0 + rim);
        [x - across, y - down, x + across, y + down]
    };
    let (mut patches, mut others) = (Vec::new(), Vec::new());
    for (node, spot) in layout.spots[..diagram.nodes.len()].iter().enumerate() {
        let inside = diagram.groups_of(node).any(|own| own == group);
        if inside { &mut patches } else { &mut others }.push(area((spot.x, spot.y), spot.size));
    }
    for Stroke { edge, label, .. } in strokes {
        if groups_around(diagram, edge).any(|own| own == group) {
            patches.push(area(*label, label_size(&edge.label)));
        }
    }
    let join =
        |a: [f64; 4], b: [f64; 4]| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])];
    let meet =
        |a: &[f64; 4], b: &[f64; 4]| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
    let whole = patches.iter().copied().reduce(join);
    if let Some(whole) = whole.filter(|whole| !others.iter().any(|other| meet(whole, other))) {
        patches = vec![whole];
    }
    let fill = format!(r#"fill="{}""#, diagram.groups[group].colour());
    let patch = |[left, top, right, bottom]: [f64; 4]| {
        let size = Size { width: right - left, height: bottom - top };
        rectangle((left.midpoint(right), top.midpoint(bottom)), size, 6.0 + rim, &fill)
    };
    let patches: String = patches.into_iter().map(patch).collect();
    format!("<g><title>{}</title>{patches}</g>", xml(&diagram.groups[group].title))
}

fn node(node: &Node, &Spot { x, y, size, .. }: &Spot) -> String {
    let radius = match node.kind {
        Kind::Input => size.height / 2.0,
        Kind::Step => 6.0,
        Kind::Output => 0.0,
    };
    let (fill, outline) = node.kind.colours();
    let baseline = y - size.height / 2.0 + 21.0;
    let mut svg = rectangle(
        (x, y),
        size,
        radius,
        &format!(r#"fill="{fill}" stroke="{outline}" stroke-width="1.4""#),
    );
    svg += &text((x, baseline), &node.name, NAME_SIZE, r##"font-weight="bold" fill="#1c2430""##);
    for (detail, line) in node.details.iter().zip(1..) {
        svg += &text(
            (x, baseline + LINE * f64::from(line)),
            detail,
            SMALL_SIZE,
            &format!(r#"fill="{EDGE_COLOUR}""#),
        );
    }
    svg
}

fn rectangle((x, y): Point, Size { width, height }: Size, radius: f64, look: &str) -> String {
    let (x, y) = (x - width / 2.0, y - height / 2.0);
    format!(
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{radius:.1}" {look}/>"#
    )
}

fn text((x, y): Point, text: &str, size: f64, look: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" font-size="{size}" {look}>{}</text>"#, xml(text))
}
