//! CommandLineTool and ExpressionTool.

use super::parameters::binding;
use super::{PROCESS_FIELDS, Reader, Scope, Version};
use crate::document::Node;
use crate::expression::as_text;
use crate::mistake::Result;
use crate::process::{Binding, Collect, Container, Dirent, Tool};
use levada_model::Digest;
use serde_json::{Value, json};

const COMMAND_FIELDS: &str =
    "baseCommand arguments stdin stdout stderr successCodes temporaryFailCodes permanentFailCodes";

impl Reader {
    pub fn tool(&mut self, node: &Node, scope: &Scope) -> Result<Tool> {
        let class = node.need("class")?;
        match class.text()? {
            "CommandLineTool" => node
                .check_fields("a CommandLineTool", &format!("{PROCESS_FIELDS} {COMMAND_FIELDS}"))?,
            "ExpressionTool" => {
                node.check_fields("an ExpressionTool", &format!("{PROCESS_FIELDS} expression"))?
            }
            "Operation" => return Err(class.mistake("an Operation cannot be run").unsupported()),
            _ => return Err(class.mistake("expected CommandLineTool, ExpressionTool or Workflow")),
        }
        let mut tool = Tool { interface: self.interface(node, scope)?, ..Tool::default() };
        if class.key() == "ExpressionTool" {
            tool.expression = Some(scope.expression(node.need("expression")?)?);
            return Ok(tool);
        }
        tool.base_command = node.texts_of("baseCommand")?;
        for argument in node.each("arguments") {
            tool.arguments.push(match argument.is_map() {
                true => binding(argument, scope)?,
                false => {
                    Binding { value_from: Some(scope.expression(argument)?), ..Binding::default() }
                }
            });
        }
        tool.success_codes = success_codes(node)?;
        streams(&mut tool, node, scope)?;
        self.requirements(&mut tool, scope)?;
        Ok(tool)
    }

    fn requirements(&mut self, tool: &mut Tool, scope: &Scope) -> Result<()> {
        tool.uses_shell = scope.requirement("ShellCommandRequirement").is_some();
        tool.network = match scope.field("NetworkAccess", "networkAccess") {
            // That version has no way to ask for it.
            None if scope.version == Some(Version::V1_0) => true.into(),
            access => scope.setting(access)?,
        };
        let limit = scope.field("ToolTimeLimit", "timelimit");
        tool.time_limit = scope.setting(limit)?;
        if let Some(limit) =
            limit.filter(|_| !tool.time_limit.is_string() && !tool.time_limit.is_u64())
        {
            return Err(limit.mistake("expected a number of seconds, or 0 for no limit"));
        }
        for (name, amount) in
            scope.requirement("ResourceRequirement").map_or(&[][..], Node::entries)
        {
            tool.resources.insert(name.key().into(), scope.setting(Some(amount))?);
        }
        if let Some(requirement) = scope.requirement("EnvVarRequirement") {
            for variable in requirement.records("envDef", "envName", "envValue")? {
                let value = as_text(&scope.setting(Some(variable.need("envValue")?))?);
                tool.variables.push((variable.need("envName")?.text()?.into(), value));
            }
        }
        let in_place = scope.requirement("InplaceUpdateRequirement");
        let in_place = in_place.map(|it| it.flag("inplaceUpdate")).transpose()?.flatten();
        for item in scope.field("InitialWorkDirRequirement", "listing").map_or(&[][..], Node::items)
        {
            let dirent = self.dirent(item, scope)?;
            if in_place == Some(true) && item.flag("writable")? == Some(true) {
                let entry = item.need("entry")?.key();
                let names = tool.interface.inputs.iter().map(|input| &input.name);
                tool.updates.extend(names.filter(|name| mentions(entry, name)).cloned());
            }
            tool.work_dir.push(dirent);
        }
        tool.updates.sort();
        tool.updates.dedup();
        tool.container =
            scope.requirement("DockerRequirement").map(|it| container(it, scope)).transpose()?;
        Ok(())
    }

    fn dirent(&mut self, item: &Node, scope: &Scope) -> Result<Dirent> {
        if item.as_str().is_some() {
            return scope.expression(item).map(Dirent::Expression);
        } else if !item.is_map() || item.get("class").is_some_and(|it| it.key() != "Dirent") {
            return self.literal(item, None, scope).map(Dirent::Files);
        }
        item.check_fields("an entry", "class entry entryname writable")?;
        let name = scope.expression_of(item, "entryname")?;
        Ok(Dirent::Entry { name, entry: scope.expression(item.need("entry")?)? })
    }
}

fn mentions(code: &str, input: &str) -> bool {
    let is_end = |rest: &str| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    [format!("inputs.{input}"), format!("inputs['{input}'"), format!("inputs[\"{input}\"")]
        .iter()
        .any(|spelling| code.split(spelling).skip(1).any(is_end))
}

fn success_codes(node: &Node) -> Result<Vec<i32>> {
    let codes = |field| {
        let code = |it: &Node| {
            serde_json::from_value(it.to_value()).map_err(|_| it.mistake("expected an exit code"))
        };
        node.each(field).iter().map(code).collect::<Result<Vec<i32>>>()
    };
    let failures = [codes("temporaryFailCodes")?, codes("permanentFailCodes")?].concat();
    let zero = (!failures.contains(&0)).then_some(0);
    Ok(codes("successCodes")?.into_iter().chain(zero).collect())
}

/// Also spells out the types `stdin`, `stdout` and `stderr`.
fn streams(tool: &mut Tool, node: &Node, scope: &Scope) -> Result<()> {
    tool.stdin = scope.expression_of(node, "stdin")?;
    tool.stdout = scope.expression_of(node, "stdout")?;
    tool.stderr = scope.expression_of(node, "stderr")?;
    let kind = |it: &Node| it.get("type").map_or("", Node::key).to_owned();
    for (input, written) in tool.interface.inputs.iter().zip(node.records("inputs", "id", "type")?)
    {
        let path = format!("$(inputs[{}].path)", Value::from(input.name.as_str()));
        if kind(&written) == "stdin" && tool.stdin.replace(path).is_some() {
            return Err(written.mistake("this tool has another `stdin`"));
        }
    }
    for (output, written) in
        tool.interface.outputs.iter_mut().zip(node.records("outputs", "id", "type")?)
    {
        let stream = match &*kind(&written) {
            "stdout" => &mut tool.stdout,
            "stderr" => &mut tool.stderr,
            _ => continue,
        };
        // The same in each run, and unlike that of another tool.
        let seed = json!([tool.base_command, tool.arguments, kind(&written), output.name]);
        let name = stream
            .get_or_insert_with(|| format!("{:.16}", Digest::of(seed.to_string().as_bytes())));
        output.collect = Some(Collect { glob: vec![name.clone()], ..Collect::default() });
    }
    Ok(())
}

/// The image is empty if it would have to be built or downloaded first.
fn container(requirement: &Node, scope: &Scope) -> Result<Container> {
    let image = requirement.text_of("dockerPull")?.or(requirement.text_of("dockerImageId")?);
    let output_directory = requirement.text_of("dockerOutputDirectory")?;
    if output_directory.as_ref().is_some_and(|path| !path.starts_with('/')) {
        return Err(requirement
            .need("dockerOutputDirectory")?
            .mistake("expected an absolute path"));
    }
    let is_required = scope.is_required("DockerRequirement");
    Ok(Container { image: image.unwrap_or_default(), output_directory, is_required })
}
