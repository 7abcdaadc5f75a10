//! Writes the 2009 grammar. Rates, which it has no place for, go in `<toolspecific>`.

use super::TOOL;
use crate::Net;
use std::collections::HashSet;

const GRAMMAR: &str = "http://www.pnml.org/version-2009/grammar";

/// Leaves out the transitions of rate 0. A name that is no valid id is kept as the `<name>`.
pub fn write(net: &Net) -> String {
    let mut ids = Ids::default();
    let mut lines = Vec::new();
    let places: Vec<_> = net.places.iter().map(|place| ids.like(&place.name)).collect();
    for (place, id) in net.places.iter().zip(&places) {
        let marking = match place.tokens {
            0 => String::new(),
            tokens => labelled("initialMarking", &tokens.to_string()),
        };
        let name = name(id, &place.name, &place.label);
        lines.push(format!(r#"<place id="{id}">{name}{marking}</place>"#));
    }
    let mut arcs = Vec::new();
    for (_, transition) in net.present() {
        let id = ids.like(&transition.name);
        let (name, rate) = (name(&id, &transition.name, &transition.label), transition.rate);
        let timed = if transition.is_immediate { "<timed>false</timed>" } else { "" };
        lines.push(format!(
            r#"<transition id="{id}">{name}<toolspecific tool="{TOOL}" version="1"><rate>{rate:?}</rate>{timed}</toolspecific></transition>"#
        ));
        arcs.extend(transition.inputs.iter().map(|&(at, n)| (places[at].clone(), id.clone(), n)));
        arcs.extend(transition.outputs.iter().map(|&(at, n)| (id.clone(), places[at].clone(), n)));
    }
    for (at, (source, target, weight)) in arcs.into_iter().enumerate() {
        let id = ids.like(&format!("arc{at}"));
        let end = match weight {
            1 => "/>".into(),
            _ => format!(">{}</arc>", labelled("inscription", &weight.to_string())),
        };
        lines.push(format!(r#"<arc id="{id}" source="{source}" target="{target}"{end}"#));
    }
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<pnml xmlns="{GRAMMAR}/pnml">
  <net id="{}" type="{GRAMMAR}/ptnet">
    {}
    <page id="{}">
      {}
    </page>
  </net>
</pnml>
"#,
        ids.like("net"),
        labelled("name", &net.name),
        ids.like("page"),
        lines.join("\n      ")
    )
}

fn name(id: &str, name: &str, label: &Option<String>) -> String {
    labelled("name", label.as_deref().filter(|_| id == name).unwrap_or(name))
}

fn labelled(tag: &str, text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<{tag}><text>{text}</text></{tag}>")
}

#[derive(Default)]
struct Ids(HashSet<String>);

impl Ids {
    fn like(&mut self, name: &str) -> String {
        let mut id = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
        if !id.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            id.insert(0, '_');
        }
        while !self.0.insert(id.clone()) {
            id = format!("{id}_{}", self.0.len());
        }
        id
    }
}
