//! A published version as one server has it: a single copy of the code, for all its runs.

use super::{Package, Start, compile, outline};
use crate::{Refused, parcel};
use anyhow::{Result, ensure};
use levada_engine::Home;
use levada_lang::Overrides;
use levada_model::Plan;
use levada_model::plan::Source;
use std::path::{Path, PathBuf};

pub struct Edition {
    name: String,
    /// The folder that stands for `/` in the copy.
    root: PathBuf,
    /// The plan as it was published, with its paths leading into the copy where that has the files.
    published: Plan,
}

impl Edition {
    pub fn unpack(Package { name, parcel }: &Package, home: &Home) -> Result<Self> {
        // The compiler resolves links in its paths.
        let root =
            fs_err::canonicalize(parcel.copy_into(&home.cache(), &mut home.store().reader())?)?;
        Ok(Self { name: name.clone(), published: parcel.plan_under(&root)?, root })
    }

    /// Fails if the copy has been removed, as a cache may be.
    pub fn touch(&self) -> Result<()> {
        parcel::mark_as_used(&self.root)
    }

    /// A version must not depend on workflow files that can change after it.
    pub fn outline(&self) -> Result<Plan> {
        let plan = compile(&self.published.file, &self.root, &outline())?;
        match plan.inner_files.iter().find(|file| !file.starts_with(&self.root)) {
            Some(file) => Err(Refused(format!(
                "{} would not be part of the version; name it by a relative path",
                file.display()
            ))
            .into()),
            None => Ok(plan),
        }
    }

    pub fn plan(&self, Start { params, inputs, .. }: &Start) -> Result<Plan> {
        for (name, path) in inputs {
            ensure!(
                Path::new(path).is_absolute() || path.contains("://"),
                Refused(format!("give the input `{name}` an absolute path or an s3:// address"))
            );
        }
        let overrides =
            Overrides { params: params.clone(), inputs: inputs.clone(), ..Overrides::default() };
        let mut plan = compile(&self.published.file, &self.root, &overrides)?;
        // The runs share a folder, so their results stay in the store until they are fetched.
        (plan.name, plan.leaves_results) = (self.name.clone(), true);
        for (step, published) in plan.steps.iter_mut().zip(&self.published.steps) {
            step.surroundings = published.surroundings.clone();
        }
        for (input, published) in plan.inputs.iter_mut().zip(&self.published.inputs) {
            if inputs.iter().any(|(name, _)| *name == input.name) {
                continue;
            }
            // What was too large to be published is read where it lay.
            if let Source::Files { .. } | Source::Rows { .. } | Source::Lines { .. } = input.source
            {
                (input.source, input.optional) = (published.source.clone(), published.optional);
            }
        }
        Ok(plan)
    }
}
