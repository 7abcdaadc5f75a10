//! `levada graph`.

mod diagram;
mod layout;
mod notation;
mod svg;

use crate::args::{GraphArgs, GraphFormat};
use crate::exit::invalid;
use crate::{output, text, workflow};
use anyhow::Result;
use diagram::Diagram;
use std::path::Path;

pub fn graph(args: &GraphArgs) -> Result<()> {
    let format = match (args.format, &args.output) {
        (Some(format), _) => format,
        (None, Some(file)) => format_of(file)?,
        (None, None) => GraphFormat::Svg,
    };
    let diagram = Diagram::of(&workflow::compile(&args.workflow)?);
    let drawing = match format {
        GraphFormat::Svg => svg::draw(&diagram),
        GraphFormat::Dot => notation::dot(&diagram),
        GraphFormat::Mermaid => notation::mermaid(&diagram),
    };
    match &args.output {
        Some(file) => Ok(fs_err::write(file, drawing)?),
        None => output::print(&drawing),
    }
}

fn format_of(file: &Path) -> Result<GraphFormat> {
    match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => Ok(GraphFormat::Svg),
        Some("dot" | "gv") => Ok(GraphFormat::Dot),
        Some("mmd" | "mermaid") => Ok(GraphFormat::Mermaid),
        _ => Err(invalid(format!(
            "cannot tell a format from {}; end its name in .svg, .dot or .mmd, or give --format",
            text::path(file)
        ))),
    }
}
