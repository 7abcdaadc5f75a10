//! A folder and a script with which a person can repeat one activation.

use super::execute::BASH_OPTIONS;
use super::stage::INPUTS;
use super::{Check, Command, Copies, Stop, identity};
use crate::Context;
use crate::by_hand::{Script, isolated, quote, write_script};
use crate::environment::Variables;
use levada_model::Activation;
use levada_model::plan::Collected;
use std::path::Path;

impl Command {
    /// The command runs in `work`, so that it meets nothing but its inputs.
    pub fn stage_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<Script, Stop> {
        let variables = self.furnish(context, activation, folder)?;
        let mut lines = self.invocation(context, folder, &variables, None)?;
        let extension = self.step.extension.as_deref().unwrap_or(".txt");
        let stdout = quote(format!("../stdout{extension}").as_bytes());
        let keeps_stdout = self.out.iter().any(|part| part.what == Collected::Stdout);
        lines.extend(b" < /dev/null");
        if keeps_stdout && self.step.settings.check.is_some() {
            lines.extend([b" > ", &stdout[..], b"\nstatus=$?\ncat ", &stdout].concat());
            lines.extend(b"\n[ $status = 0 ] || exit $status\n");
        } else {
            lines.extend(b" || exit\n");
        }
        let outputs = self.out.iter().filter_map(|part| match &part.what {
            Collected::Stdout => Some(stdout.clone()),
            Collected::Path(path) => Some(quote(path.as_bytes())),
            Collected::Matches(pattern) => Some(as_glob(pattern)),
            Collected::Rows { .. } => None,
        });
        Ok(Script { lines, outputs: outputs.collect() })
    }

    fn furnish(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<Variables, Stop> {
        let (work, bin) = (folder.join("work"), folder.join("bin"));
        let mut reader = context.store.reader();
        fs_err::create_dir_all(&work)?;
        self.bin.place(&mut reader, &bin)?;
        let bins = (!self.bin.is_empty()).then_some(bin).into_iter().chain(self.python_bin.clone());
        let settings = &self.step.settings;
        let (gpus, bins) = (Vec::from_iter(0..settings.gpus), Vec::from_iter(bins));
        let mut variables =
            self.environment.variables_without_secrets(context, settings.cpus, &gpus, &bins)?;
        self.add_defaults(settings.memory, &mut variables)?;
        self.set_up_desk(&work, &mut variables)?;
        let deliveries = identity::as_files(&self.deliveries);
        self.stage(
            activation,
            (&deliveries, &[]),
            (&mut reader, &mut Copies::new(folder)),
            &work,
            &mut variables,
        )?;
        Ok(variables)
    }

    /// With no line end. It takes the variable `passed` from the script.
    fn invocation(
        &self,
        context: &Context,
        folder: &Path,
        variables: &Variables,
        passed: Option<&str>,
    ) -> Result<Vec<u8>, Stop> {
        let settings = &self.step.settings;
        let Some(image) = &self.image else {
            let passed = passed.map(|name| format!(r#"{name}="${name}""#).into_bytes());
            let words = passed.into_iter().chain([self.in_bash()]).collect();
            return Ok(isolated(variables, &settings.secrets, words));
        };
        let taken = Vec::from_iter(settings.secrets.iter().cloned().chain(passed.map(Into::into)));
        let gpus = context.gpu_ids(&Vec::from_iter(0..settings.gpus));
        let (work, bin) = (folder.join("work"), (!self.bin.is_empty()).then(|| folder.join("bin")));
        Ok(self.with_request(&work, bin.as_deref(), variables, &gpus, |request| {
            image.by_hand(request, &taken, folder)
        })?)
    }

    fn in_bash(&self) -> Vec<u8> {
        let options = BASH_OPTIONS.map(|option| option.to_bytes()).join(&b' ');
        [b"bash ", &options[..], b" -c -- ", &quote(self.shell_text().as_bytes())].concat()
    }
}

impl Check {
    /// Writes `check.sh`, and has `script` end with it. Each output gets the activation's key and meta.
    pub fn stage_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
        script: &mut Script,
    ) -> Result<(), Stop> {
        let Self(command) = self;
        let (key, meta) = (activation.key.clone(), activation.meta.clone());
        let trial = Activation { key, meta, ..Activation::default() };
        let variables = command.furnish(context, &trial, &folder.join("check"))?;
        fs_err::create_dir_all(folder.join("check/work").join(INPUTS))?;
        let start = format!(
            r#"; do
  [[ -e $output && $output != {INPUTS}/* ]] || continue
  out={INPUTS}/out/$(basename -- "$output") copies=../check/work/{INPUTS}/out
  rm -rf $copies && mkdir -p $copies && cp -RL -- "$output" "../check/work/$out" || exit
  if [[ -d $output ]]; then input=/dev/null; else input=$out; fi
  (cd ../check/work && "#
        );
        let end =
            br#" < "$input") || { status=$?; echo "\`check:\` refused $output" >&2; exit $status; }
  echo "\`check:\` accepted $output" >&2
done
"#;
        let lines = [
            &b"shopt -s globstar\nfor output in "[..],
            &script.outputs.join(&b' '),
            start.as_bytes(),
            &command.invocation(context, &folder.join("check"), &variables, Some("out"))?,
            end,
        ];
        write_script(&folder.join("check.sh"), "/usr/bin/env bash", &lines.concat())?;
        script.lines.extend(b"exec ../check.sh\n");
        Ok(())
    }
}

/// Bash has the same wildcards and lists, but no captures.
fn as_glob(pattern: &str) -> Vec<u8> {
    let (mut glob, mut rest) = (Vec::new(), pattern);
    while let Some(at) = rest.find(|c| "*?[!]{,}".contains(c)) {
        if at > 0 {
            glob.extend(quote(&rest.as_bytes()[..at]));
        }
        let capture = rest[at..].strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (wildcard, after) = match capture.filter(|(name, _)| !name.contains(',')) {
            Some((_, after)) => ("?*", after),
            None => rest[at..].split_at(1),
        };
        glob.extend(wildcard.as_bytes());
        rest = after;
    }
    [glob, quote(rest.as_bytes())].concat()
}
