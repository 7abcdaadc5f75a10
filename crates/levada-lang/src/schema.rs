//! A JSON Schema of the workflow file, for editors.

use crate::settings::CAUSES;
use crate::{question, sheet};
use serde_json::{Value, json};

pub fn json_schema() -> Value {
    let sections = json!({
        "name": described("The workflow's name; by default, its folder's.", text()),
        "params": described("Values that `-p` can change, with their defaults.", named(json!(true))),
        "inputs": described("The streams that the workflow starts from.", named(reference("input"))),
        "steps": described("The steps, in any order.", named(reference("step"))),
        "outputs": described(
            "What is written to `results/`: a name, a path with `{key}` or a table's file name, with its stream.",
            json!({"type": ["object", "null"], "additionalProperties": {"type": "string"}}),
        ),
    });
    let header = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Levada workflow",
        "patternProperties": {"^x-": true},
        "definitions": {"input": input(), "step": step(), "binding": binding(), "lookup": lookup(), "out": out()},
    });
    merged(header, object(merged(sections, settings()), &["steps"]))
}

fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

fn described(description: &str, schema: Value) -> Value {
    merged(json!({"description": description}), schema)
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn named(value: Value) -> Value {
    let names = json!({"pattern": "^[a-z_][a-z0-9_]*$"});
    json!({"type": ["object", "null"], "propertyNames": names, "additionalProperties": value})
}

/// Any scalar is read as the text that it was written as.
fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

fn texts() -> Value {
    json!({"type": ["string", "number", "array", "null"], "items": text()})
}

fn count(minimum: u32) -> Value {
    json!({"type": "integer", "minimum": minimum})
}

fn optional(description: &str) -> Value {
    json!({"optional": described(description, json!({"type": "boolean"}))})
}

fn columns() -> Value {
    let types = json!({"enum": sheet::TYPES.map(|(name, _)| name)});
    json!({
        "key": described("The columns that make the key; by default, the row's number.", texts()),
        "types": described("Columns that are not text.", json!({"type": "object", "additionalProperties": types})),
        "sheet": described("Which worksheet of a workbook to read.", text()),
    })
}

fn input() -> Value {
    let path = |description| described(description, json!({"type": ["string", "null"]}));
    let pattern = path("A path or a pattern: one document per match.");
    let form = |name: &str, value: Value, others: Value| {
        let properties = merged(json!({name: value}), others);
        object(merged(properties, optional("It may have no documents.")), &[name])
    };
    let files = json!({"files": described("Columns that name files; each is a stream.", texts())});
    let filter = json!({"where": described("A condition on `key` and `meta`.", text())});
    let values = described(
        "One document per value: a list, or `params.NAME`.",
        json!({"type": ["array", "string"]}),
    );
    let count = described(
        "The values from 1 to this number, or to `params.NAME`.",
        json!({"type": ["integer", "string"]}),
    );
    json!({"anyOf": [
        pattern,
        form("rows", path("A CSV, TSV, xlsx or JSON Lines file: one document per row."), merged(columns(), files)),
        form("lines", path("A text file: one document per line."), json!({})),
        form("values", values, json!({})),
        form("count", count, json!({})),
        form("dataset", described("`WORKFLOW/STREAM` of an earlier run.", text()), filter),
        form("path", pattern.clone(), json!({})),
        form("pattern", pattern.clone(), json!({})),
        form("files", pattern.clone(), json!({})),
    ]})
}

fn long_form() -> Value {
    let properties = json!({
        "in": described("A stream, several to merge, or `[start, step]` in a loop.", texts()),
        "as": described("Where a command finds it; `{key}` and `{ext}` are replaced.", text()),
    });
    merged(properties, optional("The step fires without it too."))
}

fn binding() -> Value {
    json!({"anyOf": [texts(), object(long_form(), &["in"])]})
}

fn lookup() -> Value {
    let key = json!({"key": described("The meta field that holds the key to look up.", text())});
    object(merged(long_form(), key), &["in", "key"])
}

fn out() -> Value {
    let may_be_missing = || optional("If the command does not write it, the key is skipped.");
    let file = json!({"file": described("A file, a directory or a pattern.", text())});
    let rows = json!({"rows": described("A table: one document per row.", text())});
    json!({"anyOf": [
        {"type": ["string", "null"]},
        object(merged(file, may_be_missing()), &["file"]),
        object(merged(merged(rows, columns()), may_be_missing()), &["rows"]),
    ]})
}

fn ask() -> Value {
    let kind = json!({"enum": question::KINDS});
    let options = json!({"type": "array", "items": text(), "minItems": 1});
    let number = json!({"type": "number"});
    let long_form = json!({
        "type": kind, "required": {"type": "boolean"}, "min": number, "max": number,
        "options": options, "choice": options,
    });
    let field = json!({"anyOf": [kind, options, object(long_form, &[])]});
    let policies = json!({"enum": question::POLICIES.map(|(name, _)| name)});
    let properties = json!({
        "role": described("Who may answer.", text()),
        "prompt": described("What they are asked.", text()),
        "form": described("The answer's fields: a type, or a list of choices.", named(field)),
        "assign": described("Who of the role gets each task.", policies),
    });
    object(properties, &["role"])
}

fn wait() -> Value {
    let key = described("The meta field that has the event's key.", text());
    json!({"anyOf": [text(), object(json!({"event": text(), "key": key}), &["event"])]})
}

fn step() -> Value {
    let takes = |description| described(description, named(reference("binding")));
    let out = json!({"anyOf": [reference("out"), named(reference("out")), {"type": "array", "items": text()}]});
    let properties = json!({
        "each": takes("Fires once per key, when all these streams have it."),
        "first": takes("Fires once per key, on its first arrival."),
        "cross": takes("Fires once per combination."),
        "group": takes("Fires once per value of `by`, with a collection."),
        "all": takes("The whole stream, as a collection."),
        "with": takes("A stream's only document, for every activation."),
        "lookup": described("The document whose key is in a meta field.", named(reference("lookup"))),
        "run": described("A bash command.", text()),
        "python": described("A function or class: `FILE.py:NAME`.", text()),
        "filter": described("A program that speaks the filter protocol.", texts()),
        "workflow": described("Another workflow file, run once per firing.", text()),
        "cwl": described("A CWL tool or workflow, run once per firing.", text()),
        "ask": described("Gives the work to a person.", ask()),
        "wait": described("Awaits an event of this name, or a time like `3d`.", wait()),
        "default": described("The answer once `timeout` has passed.", json!({"type": ["object", "null"]})),
        "by": described("The meta fields that divide a group, or a stateful filter.", texts()),
        "when": described("A key is skipped where this condition is false.", text()),
        "until": described("Closes a loop: a key leaves when this holds of its output.", text()),
        "out": described("What a command yields; for a filter, its named streams.", out),
        "ext": described("The extension of the step's documents.", text()),
        "params": described("Values for the params of an inner workflow.", named(json!(true))),
    });
    object(merged(properties, settings()), &[])
}

fn settings() -> Value {
    let exit_code = json!({"type": "integer", "minimum": 1, "maximum": 255});
    let cause = json!({"anyOf": [exit_code, {"enum": CAUSES.map(|(name, _)| name)}]});
    let causes = json!({"anyOf": [cause, {"type": ["array", "null"], "items": cause}]});
    json!({
        "cpus": described("Cores for each activation.", count(1)),
        "memory": described("Memory for each activation, like `4G`.", json!({"type": ["string", "integer", "null"]})),
        "gpus": described("GPUs for each activation.", count(0)),
        "timeout": described("The longest that an attempt may take, like `90s`.", json!({"type": ["string", "null"]})),
        "retries": described("Further attempts after a failure.", count(0)),
        "retry_on": described("The exit codes and causes that `retries` is for; by default, all.", causes),
        "retry_delay": described("The wait before the first retry, like `5s`. It then doubles.", json!({"anyOf": [text(), {"const": 0}]})),
        "check": described("A command that must accept each output, which it gets as `$out`.", json!({"type": ["string", "null"]})),
        "allow_failures": described("How many keys may fail while gathers go on.", count(0)),
        "cache": described("Whether later runs reuse the results.", json!({"type": "boolean"})),
        "env": described("Variables to set; one without a value is passed on.", json!({"type": ["object", "array", "string", "null"]})),
        "secrets": described("Variables to pass on without recording them.", texts()),
        "pip": described("Python packages, installed once and cached.", texts()),
        "conda": described("Conda packages, or a file like `environment.yml`.", texts()),
        "container": described("The image to run in, like `debian:12` or `tools.sif`.", json!({"type": ["string", "null"]})),
        "files": described("Project files that a step needs.", texts()),
        "modules": described("Environment modules to load.", texts()),
        "site": described("Only workers of this site run the step.", json!({"type": ["string", "null"]})),
        "unmatched": described("What becomes of a key that a join lacks on one side.", json!({"enum": ["error", "skip"]})),
        "max_rounds": described("A key that is still in the loop then fails.", count(1)),
        "checkpoint": described("When a command or a stateful filter is saved: `auto`, `off` or a period, like `10m`.", json!({"type": ["string", "boolean", "null"]})),
        "keep": described("Which documents are stored.", json!({"enum": ["all", "needed", "auto"]})),
    })
}

#[cfg(test)]
mod tests {
    use crate::keys;
    use std::collections::BTreeSet;

    #[test]
    fn has_the_keys_that_the_parser_takes() {
        let schema = super::json_schema();
        let assert_keys = |pointer: &str, keys: &[&str]| {
            let properties = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
            let found: BTreeSet<_> = properties.keys().map(String::as_str).collect();
            assert_eq!(found, keys.iter().copied().collect(), "{pointer}");
        };
        assert_keys("", &keys::workflow());
        assert_keys("/definitions/step", &keys::step());
        assert_keys("/definitions/binding/anyOf/1", keys::BINDING);
        assert_keys("/definitions/step/properties/ask", keys::ASK);
        assert_keys("/definitions/step/properties/wait/anyOf/1", keys::WAIT);
        assert_keys("/definitions/lookup", keys::LOOKUP);
        assert_keys("/definitions/out/anyOf/1", keys::OUT_FILE);
        assert_keys("/definitions/out/anyOf/2", keys::OUT_ROWS);
        for (position, form) in keys::INPUT_FORMS.iter().enumerate() {
            assert_keys(&format!("/definitions/input/anyOf/{}", position + 1), form);
        }
    }
}
