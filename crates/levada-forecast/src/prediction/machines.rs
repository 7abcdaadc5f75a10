//! How this machine compares with the others that a workflow's steps were observed on.

use super::experience::{Experience, seconds};
use super::models::TIME_GROWTH;
use super::speed::Slowness;
use super::trend::Trend;
use anyhow::Result;
use levada_journal::{Journal, Witness};
use levada_model::{Identity, Plan};
use std::collections::BTreeMap;

/// The name in the journal of the machine of a local run.
const HERE: &str = "";
/// So many steps of other workflows are compared at most.
const OTHER_STEPS: u32 = 64;

/// By machine, from the steps of any workflow that have run both there and here.
pub fn compare(
    journal: &Journal,
    (plan, identities): (&Plan, &[Identity]),
    experiences: &[Option<Experience>],
) -> Result<BTreeMap<String, Slowness>> {
    if experiences.iter().flatten().flat_map(Experience::witnesses).all(is_here) {
        return Ok(BTreeMap::new());
    }
    let mut others = Vec::new();
    let own_signatures = Vec::from_iter(identities.iter().map(Identity::signature));
    for (signature, run) in journal.ran_here_and_elsewhere(OTHER_STEPS)? {
        if !own_signatures.contains(&signature)
            && let Some(run) = journal.run(run)?
            && let Some(step) = run.identities.iter().position(|it| it.signature() == signature)
            && let Some(experience) = Experience::of(journal, signature)?
        {
            others.push((run.plan.steps[step].name.clone(), experience));
        }
    }
    let own = plan.steps.iter().zip(experiences);
    let own = own.filter_map(|(step, experience)| Some((&step.name, experience.as_ref()?)));
    let mut pairs = BTreeMap::<&str, Vec<_>>::new();
    for (name, experience) in own.chain(others.iter().map(|(name, it)| (name, it))) {
        let times_here = experience.series(|it| is_here(it).then(|| seconds(it)));
        let Some(here) = Trend::fit(&times_here, TIME_GROWTH) else { continue };
        for other in experience.witnesses().filter(|it| !is_here(it)) {
            let pair = (&**name, here.at(other.record.input_size as f64), seconds(other));
            pairs.entry(&other.machine).or_default().push(pair);
        }
    }
    let learn = |(machine, pairs): (&str, _)| Some((machine.to_owned(), Slowness::learn(pairs)?));
    Ok(pairs.into_iter().filter_map(learn).collect())
}

fn is_here(witness: &Witness) -> bool {
    &*witness.machine == HERE
}
