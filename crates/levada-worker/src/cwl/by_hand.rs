//! A folder and a script with which a person can repeat one activation.

use super::execute::with_request;
use super::workplace::{Workplace, furnish};
use super::{CwlStep, StoreShelf};
use crate::Context;
use crate::by_hand::{Script, isolated, quote};
use crate::command::Copies;
use crate::stop::Stop;
use anyhow::{Result, bail};
use levada_cwl::Progress;
use levada_cwl::value::Files;
use levada_model::Activation;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl CwlStep {
    pub fn stage_by_hand(
        &self,
        context: &Context,
        activation: &Activation,
        folder: &Path,
    ) -> Result<Script> {
        let shelf =
            &mut Unwritten(StoreShelf { store: &context.store, reader: context.store.reader() });
        let files = &mut Files::new(shelf);
        let Progress::Command { tool, inputs, held } = self.operation.begin(activation, files)?
        else {
            bail!("this activation of `{}` runs no command", self.step.name);
        };
        let folders = Workplace::new(folder)?.folders(tool, self.image.is_some());
        let call = tool.invoke(inputs, &held, &folders, files)?;
        furnish(&call, &folders, &context.store, &mut Copies::new(folder))
            .map_err(Stop::into_error)?;
        let (gpus, secrets) =
            (Vec::from_iter(0..self.step.settings.gpus), &self.step.settings.secrets);
        let variables = self.variables(context, &gpus, &call, false).map_err(Stop::into_error)?;
        let mut lines = match &self.image {
            Some(image) => {
                with_request(&call, &folders, &variables, &context.gpu_ids(&gpus), |it| {
                    image.by_hand(it, secrets, folder)
                })?
            }
            None => {
                let words = Vec::from_iter(call.words.iter().map(|word| quote(word.as_bytes())));
                isolated(&variables, secrets, vec![words.join(&b' ')])
            }
        };
        let stdin = call.stdin.or_else(|| Some("/dev/null".into()));
        for (sign, path) in [(" < ", stdin), (" > ", call.stdout), (" 2> ", call.stderr)] {
            if let Some(path) = path {
                lines.extend([sign.as_bytes(), &quote(path.as_os_str().as_bytes())].concat());
            }
        }
        lines.push(b'\n');
        Ok(Script { lines, outputs: Vec::new() })
    }
}

/// The store is open for reading only.
struct Unwritten<'s>(StoreShelf<'s>);

impl levada_cwl::value::Shelf for Unwritten<'_> {
    fn read(&mut self, content: &levada_model::Content) -> Result<Vec<u8>> {
        self.0.read(content)
    }

    fn put(&mut self, bytes: Vec<u8>) -> Result<levada_model::Content> {
        Ok(levada_model::Content::inline(&bytes))
    }
}
