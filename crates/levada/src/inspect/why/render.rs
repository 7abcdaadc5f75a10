//! A lineage tree as text.

use super::tree::{Input, Node, Work};
use crate::inspect::activations::title;
use crate::output::{Paint, Tone};
use crate::text;

pub fn tree(root: &Node, paint: Paint) -> String {
    let mut lines = Vec::new();
    draw(&branch(root, "", paint), "", "", &mut lines);
    lines.concat()
}

struct Branch {
    text: String,
    twigs: Vec<Branch>,
}

fn draw(branch: &Branch, first: &str, indent: &str, lines: &mut Vec<String>) {
    lines.push(format!("{first}{}\n", branch.text));
    for (at, twig) in branch.twigs.iter().enumerate() {
        let (joint, stem) =
            if at + 1 == branch.twigs.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
        draw(twig, &format!("{indent}{joint}"), &format!("{indent}{stem}"), lines);
    }
}

fn branch(node: &Node, label: &str, paint: Paint) -> Branch {
    let mut facts = Vec::new();
    match (&node.document, &node.activation) {
        (Some(document), _) => {
            let digest = document.digest.as_ref().map(|digest| format!("{digest:.12} "));
            facts.push(digest.unwrap_or_default() + &text::size(document.size))
        }
        (None, Some(work)) if work.state != "failed" => {
            facts.push(text::count(work.outputs as u64, "document"))
        }
        (None, _) => {}
    }
    facts.extend(node.source.as_deref().map(|source| text::line(source).into_owned()));
    if node.shown_above {
        facts.push("see above".to_owned());
    } else {
        facts.extend(node.activation.as_ref().map(work));
    }
    if node.cut {
        facts.push("its inputs are left out".to_owned());
    }
    let title = paint.apply(Tone::Bold, &title(&node.name, &node.key, node.round));
    let facts = paint.apply(Tone::Dim, &facts.join(", "));
    let text = format!("{label}{title}  {facts}").trim_end().to_owned();
    Branch { text, twigs: node.inputs.iter().map(|own| input(own, paint)).collect() }
}

fn work(work: &Work) -> String {
    let mut took = text::seconds(work.seconds);
    took.extend(work.machine.as_deref().map(|machine| format!(" on {}", text::line(machine))));
    let done = match work.state {
        "reused" => format!("reused from run {}, took {took}", work.run),
        state => format!("{state} in {took}"),
    };
    match work.peak_memory {
        0 => done,
        peak => format!("{done}, peak {}", text::size(peak)),
    }
}

fn input(input: &Input, paint: Paint) -> Branch {
    let mut label = format!("{} {}: ", input.keyword, input.name);
    label += &match input.rounds_left_out {
        Some((first, last)) if first == last => format!("through round {first}, from "),
        Some((first, last)) => format!("through rounds {first} to {last}, from "),
        None => String::new(),
    };
    let leaf = |text| Branch { text, twigs: Vec::new() };
    match (input.count, input.documents.first()) {
        (None, Some(only)) => branch(only, &label, paint),
        (None, None) => leaf(label + "nothing"),
        (Some(count), _) => {
            let mut twigs: Vec<_> =
                input.documents.iter().map(|node| branch(node, "", paint)).collect();
            let more = count.saturating_sub(twigs.len() as u64);
            if more > 0 && !twigs.is_empty() {
                twigs.push(leaf(
                    paint.apply(Tone::Dim, &format!("and {} more", text::number(more))),
                ));
            }
            Branch { text: label + &text::count(count, "document"), twigs }
        }
    }
}
