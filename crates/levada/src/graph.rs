//! `levada graph`.

use crate::args::{GraphArgs, GraphFormat, HomeArg, RunChoice};
use crate::exit::invalid;
use crate::inspect::View;
use crate::{output, text, workflow};
use anyhow::Result;
use levada_inspect::graph::diagram::Diagram;
use levada_inspect::graph::{notation, svg};
use std::path::Path;

pub fn graph(args: &GraphArgs, home: &HomeArg) -> Result<()> {
    let format = match (args.format, &args.output) {
        (Some(format), _) => format,
        (None, Some(file)) => format_of(file, ", or give --format")?,
        (None, None) => GraphFormat::Svg,
    };
    let diagram = match args.run {
        Some(run) => of_run(run, home)?,
        None => Diagram::of(&workflow::outline(&args.workflow)?),
    };
    let drawing = render(&diagram, format);
    match &args.output {
        Some(file) => Ok(fs_err::write(file, drawing)?),
        None => output::print(&drawing),
    }
}

pub fn render(diagram: &Diagram, format: GraphFormat) -> String {
    match format {
        GraphFormat::Svg => svg::draw(diagram),
        GraphFormat::Dot => notation::dot(diagram),
        GraphFormat::Mermaid => notation::mermaid(diagram),
    }
}

fn of_run(run: u32, home: &HomeArg) -> Result<Diagram> {
    anyhow::ensure!(
        !home.is_remote(),
        invalid("a server draws only to standard output; leave out -o")
    );
    let View { run, summary, .. } = View::open(home, &RunChoice { id: Some(run) })?;
    Ok(match summary.import {
        Some(_) => Diagram::of_import(&run.plan, &summary.progress.tallies),
        None => Diagram::of(&run.plan),
    })
}

/// `other_way` ends the advice for a name that tells none.
pub fn format_of(file: &Path, other_way: &str) -> Result<GraphFormat> {
    match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => Ok(GraphFormat::Svg),
        Some("dot" | "gv") => Ok(GraphFormat::Dot),
        Some("mmd" | "mermaid") => Ok(GraphFormat::Mermaid),
        _ => Err(invalid(format!(
            "cannot tell a format from {}; end its name in .svg, .dot or .mmd{other_way}",
            text::path(file)
        ))),
    }
}
