//! A diagram in the languages of Graphviz and Mermaid.

use super::diagram::{Diagram, EDGE_COLOUR, FEEDBACK_COLOUR, Flow, Group, Kind, Node};

/// One line of the nested list of nodes.
enum Item<'a> {
    Node(usize, &'a Node),
    Open(usize, &'a Group),
    Close,
}

fn nested(diagram: &Diagram, within: Option<usize>, line: &impl Fn(Item) -> String) -> Vec<String> {
    let nodes = diagram.nodes.iter().enumerate().filter(|(_, node)| node.group == within);
    let mut lines: Vec<_> = nodes.map(|(at, node)| line(Item::Node(at, node))).collect();
    for (at, group) in diagram.groups.iter().enumerate().filter(|(_, group)| group.parent == within)
    {
        lines.push(line(Item::Open(at, group)));
        lines.extend(nested(diagram, Some(at), line));
        lines.push(line(Item::Close));
    }
    lines.into_iter().map(|line| format!("  {line}")).collect()
}

/// For text in XML, and in Graphviz's labels that are like it.
pub fn xml(text: &str) -> String {
    let valid = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    valid.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn dot(diagram: &Diagram) -> String {
    // Graphviz expands `\N` and the like even in these labels.
    let escape = |text: &str| xml(text).replace('\\', "\\\\");
    let mut lines = vec![
        "digraph workflow {".to_owned(),
        "  graph [fontname=Helvetica, fontsize=11]".to_owned(),
        "  node [fontname=Helvetica, fontsize=12, shape=box, style=\"filled,rounded\"]".to_owned(),
        format!("  edge [fontname=Helvetica, fontsize=10, color=\"{EDGE_COLOUR}\"]"),
    ];
    lines.extend(nested(diagram, None, &|item| match item {
        Item::Node(at, node) => {
            let (name, (fill, outline)) = (escape(&node.name), node.kind.colours());
            let small =
                |detail: &String| format!("<br/><font point-size=\"9\">{} </font>", escape(detail));
            let details: String = node.details.iter().map(small).collect();
            format!(
                "n{at} [label=<<b>{name}</b>{details}>, fillcolor=\"{fill}\", color=\"{outline}\"]"
            )
        }
        Item::Open(at, group) => format!(
            "subgraph cluster_{at} {{ label=<{}>; style=\"filled,rounded\"; color=\"{}\"",
            escape(&group.title),
            group.colour()
        ),
        Item::Close => "}".to_owned(),
    }));
    for edge in &diagram.edges {
        let look = match edge.flow {
            Flow::Documents => String::new(),
            Flow::Collection => ", penwidth=2.5".to_owned(),
            Flow::Beside => ", style=dashed".to_owned(),
            Flow::Feedback => format!(", color=\"{FEEDBACK_COLOUR}\", constraint=false"),
        };
        lines.push(format!(
            "  n{} -> n{} [label=\" {}\"{look}]",
            edge.from,
            edge.to,
            escape(&edge.label)
        ));
    }
    lines.join("\n") + "\n}\n"
}

pub fn mermaid(diagram: &Diagram) -> String {
    let escape = |text: &str| -> String {
        let special = |c| "\"#&<>`$\\%|".contains(c);
        text.chars()
            .map(|c| if special(c) { format!("#{};", c as u32) } else { c.into() })
            .collect()
    };
    let mut lines = vec!["flowchart TD".to_owned()];
    lines.extend(nested(diagram, None, &|item| match item {
        Item::Node(at, node) => {
            let details: String =
                node.details.iter().map(|own| format!("<br/>{}", escape(own))).collect();
            let (open, close) = match node.kind {
                Kind::Input => ("([", "])"),
                Kind::Step => ("(", ")"),
                Kind::Output => ("[", "]"),
            };
            format!("n{at}{open}\"<b>{}</b>{details}\"{close}", escape(&node.name))
        }
        Item::Open(at, group) => format!("subgraph g{at} [\"{}\"]", escape(&group.title)),
        Item::Close => "end".to_owned(),
    }));
    for edge in &diagram.edges {
        let arrow = match edge.flow {
            Flow::Documents => "-->",
            Flow::Collection => "==>",
            Flow::Beside | Flow::Feedback => "-.->",
        };
        let label = match edge.label.as_str() {
            "" => String::new(),
            label => format!("|\"{}\"|", escape(label)),
        };
        lines.push(format!("  n{} {arrow}{label} n{}", edge.from, edge.to));
    }
    lines.join("\n") + "\n"
}
