//! Gets what steps ask for with `modules`, `conda` and `container`.

use crate::Context;
use crate::conda::Condas;
use crate::container::{self, Image, Images};
use anyhow::{Context as _, Result, bail, ensure};
use levada_model::plan::{Action, Step};
use levada_model::{Digest, Plan, StepId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// This machine lacks a program that another one may have.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

pub(crate) struct Provisions {
    /// With each step's surroundings filled in.
    pub plan: Arc<Plan>,
    pub images: BTreeMap<StepId, Image>,
    pub warnings: BTreeSet<String>,
}

/// If the steps run `elsewhere`, commands may ask for what this machine cannot get.
pub(crate) fn provide(plan: Arc<Plan>, context: &Context, elsewhere: bool) -> Result<Provisions> {
    let mut plan = crate::modules::load(plan)?;
    let (mut images, mut warnings) = (BTreeMap::new(), BTreeSet::new());
    let (mut known_images, mut condas) = (Images::default(), Condas::default());
    for id in Vec::from_iter(plan.step_ids().filter(|&id| asks_for_any(&plan[id]))) {
        let step = &mut Arc::make_mut(&mut plan).steps[id.index()];
        let is_command = matches!(step.action, Action::Command { .. } | Action::Cwl { .. });
        let is_hint = matches!(step.action, Action::Cwl { container_is_hint: true, .. });
        let found = match step.settings.container.clone() {
            Some(reference) => image(&mut known_images, &reference, step, context)
                .map(|image| image.map(|image| _ = images.insert(id, image)).is_some()),
            None => condas.activate(step, context),
        };
        let may_lack = context.look_only || (elsewhere && is_command);
        step.surroundings.lack = match found {
            Ok(true) => continue,
            Ok(false) => Some("its environment is yet to be made".into()),
            Err(error) if is_hint && error.is::<Unavailable>() => {
                step.surroundings.ingredients.remove(container::INGREDIENT);
                step.settings.container = None;
                let hinted = format!("tools that hint at a container run without one, as {error}");
                warnings.extend((!elsewhere).then_some(hinted));
                continue;
            }
            Err(error) if may_lack && error.is::<Unavailable>() => {
                warnings.extend((!elsewhere).then(|| error.to_string()));
                Some(error.to_string())
            }
            Err(error) => return Err(error).with_context(|| format!("in step `{}`", step.name)),
        };
        // Until there is an image, this machine's Python reads the step's code.
        step.settings.container.take_if(|_| !is_command);
    }
    Ok(Provisions { plan, images, warnings })
}

fn asks_for_any(step: &Step) -> bool {
    !matches!(step.action, Action::Workflow { .. })
        && (step.settings.container.is_some() || step.settings.conda.is_some())
}

fn image(
    images: &mut Images,
    reference: &str,
    step: &mut Step,
    context: &Context,
) -> Result<Option<Image>> {
    ensure!(step.settings.conda.is_none(), "a step cannot have both `container` and `conda`");
    if !step.settings.pip.is_empty() {
        bail!("`pip` cannot add to a `container`; install the packages in the image");
    }
    // No machine that has the image comes to this value, so what it runs is marked as its own.
    let unknown = Digest::of_parts(["unknown", reference]);
    step.surroundings.ingredients.insert(container::INGREDIENT.into(), unknown);
    let image = images.resolve(reference, step, context)?;
    step.surroundings.ingredients.extend(image.iter().map(Image::ingredient));
    Ok(image)
}
