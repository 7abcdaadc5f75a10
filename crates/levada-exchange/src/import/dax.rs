//! Pegasus' DAX, versions 2 and 3, with the run times and sizes that its generator adds.

use super::trace::{self, File, Task, Trace, quoted};
use super::{MOST_DEPTH, MOST_TASKS};
use anyhow::{Context, Result, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use std::collections::{BTreeSet, HashMap};

const MOST_ATTRIBUTES: usize = 64;

/// An open element.
enum Within {
    Root,
    Job,
    /// A job's `<profile key="runtime">`.
    RunTime,
    Child(String),
    Other,
}

#[derive(Default)]
struct Parser {
    trace: Trace,
    open: Vec<Within>,
    parents: HashMap<String, Vec<String>>,
    namespaces: BTreeSet<Option<String>>,
    sizeless: usize,
}

pub fn parse(text: &str) -> Result<Trace> {
    let (mut reader, mut parser) = (Reader::from_str(text), Parser::default());
    let line = |at: u64| {
        let breaks = text.bytes().take(at as usize).filter(|&byte| byte == b'\n');
        format!("line {}", breaks.count() + 1)
    };
    loop {
        let event = reader.read_event().context("its XML is not valid");
        match event.with_context(|| line(reader.error_position()))? {
            Event::Eof => return parser.finish(),
            event => parser.take(event).with_context(|| line(reader.buffer_position()))?,
        }
    }
}

struct Element<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, String)>,
}

impl<'a> Element<'a> {
    fn read(start: &'a BytesStart) -> Result<Self> {
        let mut attributes = Vec::new();
        for attribute in start.attributes() {
            ensure!(attributes.len() < MOST_ATTRIBUTES, "more than {MOST_ATTRIBUTES} attributes");
            let attribute = attribute.context("its XML is not valid")?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            attributes.push((attribute.key.into_inner(), value.into_owned()));
        }
        Ok(Self { name: start.local_name().into_inner(), attributes })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|(_, value)| value.as_str())
    }

    /// The first of these attributes that it has.
    fn need(&self, names: &[&str]) -> Result<String> {
        let found = names.iter().find_map(|name| self.get(name)).map(str::to_owned);
        let found = found.with_context(|| format!("<{}> has no `{}`", self.name, names[0]))?;
        trace::check_length(&found).map(|()| found)
    }
}

fn number(text: &str) -> Result<f64> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.with_context(|| format!("{} is not a number", quoted(text)))
}

impl Parser {
    fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Start(start) => {
                let within = self.enter(&Element::read(&start)?)?;
                self.open.push(within);
            }
            Event::Empty(start) => drop(self.enter(&Element::read(&start)?)?),
            Event::End(_) => drop(self.open.pop()),
            Event::Text(text) if matches!(self.open.last(), Some(Within::RunTime)) => {
                self.set_run_time(&text.into_inner())?;
            }
            Event::DocType(_) => bail!("it has a DOCTYPE, which could define entities; remove it"),
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, element: &Element) -> Result<Within> {
        ensure!(self.open.len() < MOST_DEPTH, "its XML is nested more than {MOST_DEPTH} deep");
        match (self.open.last(), element.name) {
            (None, _) if !self.trace.format.is_empty() => bail!("more follows after </adag>"),
            (None, "adag") => {
                let version = element.get("version").map(trace::plain_name).transpose()?;
                self.trace.format =
                    version.map_or("DAX".into(), |version| format!("DAX {version}"));
                self.trace.name = element.get("name").unwrap_or("dax").into();
                return Ok(Within::Root);
            }
            (None, other) => bail!("it is XML, but not DAX: {} is not `adag`", quoted(other)),
            (Some(Within::Root), "job" | "dag" | "dax") => {
                let (id, step) = (element.need(&["id"])?, element.need(&["name", "file"])?);
                ensure!(self.trace.tasks.len() < MOST_TASKS, "more than 2,000,000 jobs");
                self.trace.tasks.push(Task { id, step, ..Task::default() });
                self.namespaces.insert(element.get("namespace").map(str::to_owned));
                element.get("runtime").map_or(Ok(()), |seconds| self.set_run_time(seconds))?;
                return Ok(Within::Job);
            }
            (Some(Within::Root), "child") => return Ok(Within::Child(element.need(&["ref"])?)),
            (Some(Within::Child(child)), "parent") => {
                self.parents.entry(child.clone()).or_default().push(element.need(&["ref"])?);
            }
            (Some(Within::Job), "uses") => self.add_file(element)?,
            (Some(Within::Job), "profile") if element.get("key") == Some("runtime") => {
                return Ok(Within::RunTime);
            }
            _ => {}
        }
        Ok(Within::Other)
    }

    fn set_run_time(&mut self, seconds: &str) -> Result<()> {
        let Some(job) = self.trace.tasks.last_mut() else { return Ok(()) };
        let what = format!("the run time of job {}", quoted(&job.id));
        job.nanos = Some(trace::nanos(&what, number(seconds)?)?);
        Ok(())
    }

    fn add_file(&mut self, uses: &Element) -> Result<()> {
        let Some(job) = self.trace.tasks.last_mut() else { return Ok(()) };
        let (name, size) = (uses.need(&["file", "name"])?, uses.get("size").map(number));
        self.sizeless += usize::from(size.is_none());
        let what = || format!("the size of {} in job {}", quoted(&name), quoted(&job.id));
        let file = File { size: trace::bytes(what, size.unwrap_or(Ok(0.0))?)?, name };
        let link = uses.get("link").unwrap_or("none");
        job.inputs.extend(matches!(link, "input" | "inout").then(|| file.clone()));
        job.outputs.extend(matches!(link, "output" | "inout").then_some(file));
        Ok(())
    }

    fn finish(self) -> Result<Trace> {
        let Self { mut trace, open, mut parents, namespaces, sizeless } = self;
        ensure!(!trace.format.is_empty(), "it is XML, but not DAX: it has no <adag>");
        ensure!(open.is_empty(), "it is cut short: </adag> is missing");
        for job in &mut trace.tasks {
            job.parents = parents.remove(&job.id).unwrap_or_default();
        }
        if let Some(child) = parents.keys().min() {
            bail!("a <child> refers to {}, which is no job", quoted(child));
        }
        // The generator calls every graph "test", and puts the workflow's name here.
        if let ("test", [Some(only)]) = (&*trace.name, &Vec::from_iter(namespaces)[..]) {
            trace.name.clone_from(only);
        }
        if sizeless > 0 {
            trace.notes.push(format!("uses of files with no size count as empty: {sizeless}"));
        }
        Ok(trace)
    }
}
