//! Mistakes in a file as a whole, and in its YAML.

use super::{closest, not_among};
use crate::diagnostics::{Diagnostic, Span};
use crate::node::Word;
use crate::{keys, limits};
use std::path::Path;

pub fn unreadable(at: Option<&Span>, path: &Path, error: &std::io::Error) -> Diagnostic {
    match error.kind() {
        std::io::ErrorKind::NotFound => {
            let mistake = Diagnostic::new(at, format!("there is no file `{}`", path.display()));
            if path.ends_with("levada.yaml") {
                return mistake.help("name the workflow file, or start one with `levada init`");
            }
            mistake
        }
        _ => Diagnostic::new(at, format!("cannot read `{}`: {error}", path.display())),
    }
}

pub fn missing_file(at: &Span, dir: &Path, path: &str) -> Diagnostic {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let entries = dir.join(folder).read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    let others: Vec<_> = names.iter().map(String::as_str).filter(|other| *other != name).collect();
    match closest(name, &others) {
        Some(meant) => Diagnostic::new(
            at,
            format!("there is no file `{path}`; did you mean `{folder}{meant}`?"),
        ),
        None => Diagnostic::new(at, format!("there is no file `{path}`"))
            .help("paths start from the folder of the workflow file"),
    }
}

pub fn file_too_large(at: Option<&Span>, path: &Path) -> Diagnostic {
    let limit = limits::FILE_BYTES >> 20;
    Diagnostic::new(at, format!("`{}` is larger than the limit of {limit} MiB", path.display()))
        .help("move long lists into a file of their own, and read it with `rows:` or `lines:`")
}

pub fn not_text(at: Option<&Span>, path: &Path) -> Diagnostic {
    Diagnostic::new(at, format!("`{}` is not UTF-8 text", path.display()))
        .help("save it as plain text, with the encoding UTF-8")
}

pub fn empty_params_file(path: &Path) -> Diagnostic {
    Diagnostic::new(None, format!("the params file `{}` is empty", path.display()))
        .help("to keep all defaults, write `{}` in it, or leave `--params` out")
}

pub fn syntax(at: &Span, problem: &str) -> Diagnostic {
    let (before, after) = at.line();
    let line = format!("{before}{after}");
    let content = line.trim_start();
    // The parser notices a key that has no end only on the next line.
    let above = at.at(0..at.range.start - before.len());
    let near = format!("{}{line}", above.text().lines().next_back().unwrap_or_default());
    let value = content.split_once(": ").map_or("", |(_, value)| value.trim_start());
    let has_capture = line
        .split('{')
        .skip(1)
        .any(|rest| rest.split_once('}').is_some_and(|(name, _)| crate::node::is_identifier(name)));
    let help = if line[..line.len() - content.len()].contains('\t') {
        "indent with spaces; YAML allows no tabs there"
    } else if near.contains(":\u{a0}") {
        "a colon is followed by a no-break space, as in text from a web page; type a plain space"
    } else if content.starts_with("```") {
        "remove the ``` lines around the text"
    } else if after.starts_with('*') {
        "put a pattern that starts with `*` in quotes, like \"*.png\"; bare, it names a YAML anchor"
    } else if content.starts_with("run:") {
        "write `run: |` and put the command on the lines below, indented; there it needs no quoting"
    } else if content.starts_with("check:") {
        "write `check: |` and put the command on the lines below, indented; there it needs no quoting"
    } else if has_capture {
        "put text that holds `{…}` in quotes, like \"{sample}.fq\""
    } else if value.starts_with(['"', '\'']) {
        "quotes must enclose the whole value; use the other kind of quote inside it"
    } else {
        "check the indentation and the brackets up to here, and put text that holds `: ` in quotes"
    };
    Diagnostic::new(at, format!("this is not valid YAML: {problem}")).help(help)
}

pub fn second_document(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "a second YAML document starts here").help("remove the `---`")
}

pub fn nested_too_deeply(at: &Span) -> Diagnostic {
    Diagnostic::new(
        at,
        format!("lists and mappings nest deeper than the limit of {}", limits::NESTING),
    )
}

pub fn too_many_values(at: &Span) -> Diagnostic {
    let limit = limits::EXPANDED_VALUES;
    Diagnostic::new(at, format!("with its aliases expanded, the file has more than {limit} values"))
        .help("use fewer aliases within aliases, and read long lists with `rows:` or `lines:`")
}

pub fn workflow_too_large(at: &Span) -> Diagnostic {
    let limit = limits::TOTAL_VALUES;
    Diagnostic::new(
        at,
        format!("with its inner workflows, the workflow has more than {limit} values"),
    )
    .help("call an inner workflow from one step, with `each`")
}

pub fn too_many_steps(at: &Span) -> Diagnostic {
    Diagnostic::new(at, format!("the workflow has more than the limit of {} steps", limits::STEPS))
        .help("one step with `each` serves any number of documents")
}

pub fn params_too_large(at: &Span) -> Diagnostic {
    let limit = limits::COPIED_VALUES;
    Diagnostic::new(
        at,
        format!("params and defaults give the steps more than {limit} values in all"),
    )
    .help("move long lists into a file of their own, and make it an input")
}

pub fn alias_within_itself(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "this alias stands within the value that it names")
}

pub fn unknown_tag(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "YAML tags other than `!!str` are not read")
        .help("put text that starts with `!` in quotes; in a condition, write `not`")
}

pub fn key_is_not_text(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "a key must be text")
        .help("there are no `{{ … }}` templates; put text that starts with `{` or `[` in quotes")
}

pub fn duplicate_key(key: &Word, first: &Word) -> Diagnostic {
    let line = first.span.line_number();
    Diagnostic::new(&key.span, format!("`{}` is given twice, first on line {line}", key.text))
        .help("rename or remove one of them")
}

pub fn unknown_key(key: &Word, owner: &str, known: &[&str]) -> Diagnostic {
    let name = key.text.as_str();
    let message = format!("{owner} has no key `{name}`");
    if let Some((name, value)) = name.split_once(':') {
        return Diagnostic::new(&key.span, message)
            .help(format!("put a space after the colon: `{name}: {value}`"));
    }
    let elsewhere_called = match name {
        "shell" | "script" | "command" | "cmd" => "run",
        "input" | "inputs" | "in" => "each",
        "output" | "outputs" => "out",
        "threads" | "cores" => "cpus",
        "mem" | "mem_mb" => "memory",
        "if" => "when",
        "rules" | "jobs" | "tasks" => "steps",
        "file" | "glob" => "files",
        _ => name,
    };
    let name = if known.contains(&elsewhere_called) { elsewhere_called } else { name };
    not_among(Some(&key.span), message, name, "it takes", known)
}

pub fn unknown_top_key(key: &Word, known: &[&str]) -> Diagnostic {
    if keys::step().contains(&key.text.as_str()) {
        return Diagnostic::new(&key.span, format!("`{}` belongs in a step", key.text))
            .help("indent it below a step's name, under `steps:`");
    }
    unknown_key(key, "a workflow", known)
}

pub fn no_steps(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "the workflow has no steps")
        .help("add one, like `steps: {hello: {run: echo hello}}`")
}

pub fn slash_in_name(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "a workflow's name cannot hold `/`")
        .help("`dataset:` uses the slash to part the name from a stream; write `-` instead")
}
