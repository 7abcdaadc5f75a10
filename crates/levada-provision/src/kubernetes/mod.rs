//! Kubernetes, through `kubectl`.

mod manifest;
mod nodes;
mod status;

use crate::cluster::{Cluster, Listed, Phase, Rebuff, Tag};
use crate::command::Ending;
use crate::policy::Limits;
use crate::terms::{Terms, USUAL_TIME};
use anyhow::{Result, bail};
use levada_model::fleet::Capacity;
use manifest::HOME_LABEL;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::{Duration, Instant};

/// A job that takes longer to start may have its reason only among the events.
const QUICK_START: Duration = Duration::from_secs(5);

pub struct Kubernetes {
    terms: Terms,
    ending: Ending,
    time: Duration,
    largest: Capacity,
    /// Since when each job is known to have its Secret.
    furnished: BTreeMap<String, Instant>,
    /// The node of each job so far.
    nodes: BTreeMap<String, String>,
}

impl Kubernetes {
    pub fn open(terms: Terms, ending: Ending) -> Result<Self> {
        let time = terms.profile.time.unwrap_or(USUAL_TIME);
        let (largest, furnished, nodes) = Default::default();
        let mut this = Self { terms, ending, time, largest, furnished, nodes };
        let labels = this.terms.profile.node_selector.iter();
        let labels = Vec::from_iter(labels.map(|(name, value)| format!("{name}={value}")));
        // Many users may not list nodes.
        let nodes = this.get(&["nodes", &format!("--selector={}", labels.join(","))]);
        this.largest = nodes::largest(&nodes.unwrap_or_default(), &this.terms.profile);

        let job = this.job(Tag { nonce: 0, size: this.largest }, &[]).to_string();
        match this.kubectl(&["create", "--dry-run=server", "--filename=-"], &job).map_err(judge) {
            Err(Rebuff::Refused(words)) => bail!("Kubernetes refuses the profile's jobs: {words}"),
            _ => Ok(this),
        }
    }

    /// The options that say where the jobs are.
    fn place(&self) -> impl Iterator<Item = String> {
        let profile = &self.terms.profile;
        let context = profile.context.iter().map(|name| format!("--context={name}"));
        context.chain(profile.namespace.iter().map(|name| format!("--namespace={name}")))
    }

    fn selector(&self) -> String {
        format!("--selector={HOME_LABEL}={}", self.terms.name)
    }

    fn kubectl(&self, words: &[&str], input: &str) -> Result<String> {
        self.ending.run(Command::new("kubectl").args(self.place()).args(words), input)
    }

    fn get(&self, what: &[&str]) -> Result<Vec<Value>> {
        let answer = self.kubectl(&[&["get", "--output=json"], what].concat(), "")?;
        Ok(serde_json::from_value(serde_json::from_str::<Value>(&answer)?["items"].take())?)
    }

    fn create(&self, manifest: &Value) -> Result<Value> {
        let words = ["create", "--output=json", "--filename=-"];
        Ok(serde_json::from_str(&self.kubectl(&words, &manifest.to_string())?)?)
    }

    /// The Secret comes second so that the job can own it, and take it along when it is deleted.
    fn furnish(&mut self, job: &Value) -> Result<()> {
        let name = text(&job["metadata"]["name"]);
        if !self.furnished.contains_key(name) {
            match self.create(&self.secret(job)?) {
                Err(error) if !error.to_string().contains("already exists") => return Err(error),
                _ => self.furnished.insert(name.into(), Instant::now()),
            };
        }
        Ok(())
    }

    /// A worker's host name is its pod's. The only known node is never avoided: there may be no
    /// other, and the job would wait for ever.
    fn nodes_to_avoid(&self, machines: &[String]) -> Vec<&str> {
        let is_meant =
            |job: &str, node| machines.iter().any(|it| it == node || it.starts_with(job));
        let meant = self.nodes.iter().filter(|(job, node)| is_meant(job, *node));
        let meant = BTreeSet::from_iter(meant.map(|(_, node)| node.as_str()));
        let has_other = self.nodes.values().any(|node| !meant.contains(node.as_str()));
        meant.into_iter().filter(|_| has_other).collect()
    }

    fn delete(&self, which: &[&str]) -> Result<()> {
        let words = ["delete", "jobs", "--ignore-not-found", "--wait=false"];
        self.kubectl(&[&words, which].concat(), "").map(drop)
    }
}

impl Cluster for Kubernetes {
    fn name(&self) -> &'static str {
        "Kubernetes"
    }

    fn limits(&self) -> Limits {
        self.terms.limits(vec![self.largest], self.largest.memory / u64::from(self.largest.cpus))
    }

    fn submit(&mut self, tag: Tag, avoid: &[String]) -> Result<String, Rebuff> {
        let job = self.create(&self.job(tag, &self.nodes_to_avoid(avoid))).map_err(judge)?;
        self.furnish(&job).map_err(judge)?;
        Ok(text(&job["metadata"]["name"]).into())
    }

    fn list(&mut self) -> Result<Vec<Listed>> {
        let items = self.get(&["jobs,pods", &self.selector()])?;
        let (mut listing, mut events) = (Vec::new(), None);
        for job in items.iter().filter(|item| item["kind"] == "Job") {
            let owner = |pod: &&Value| pod["metadata"]["ownerReferences"][0]["uid"].clone();
            let pod = items.iter().find(|pod| owner(pod) == job["metadata"]["uid"]);
            let mut listed = status::read(job, pod, self.time);
            if matches!(listed.phase, Phase::Waiting(_)) {
                // Its request may have been cut short.
                if let Err(Rebuff::Refused(words)) = self.furnish(job).map_err(judge) {
                    listed.phase = Phase::Stuck(words);
                }
                if self.furnished.get(&listed.id).is_some_and(|at| at.elapsed() > QUICK_START) {
                    let warnings = || self.get(&["events", "--field-selector=type=Warning"]);
                    let events = events.get_or_insert_with(|| warnings().unwrap_or_default());
                    listed.phase = status::hindrance(pod.unwrap_or(job), events, listed.phase);
                }
            }
            self.nodes.extend(listed.node.clone().map(|node| (listed.id.clone(), node)));
            listing.push(listed);
        }
        Ok(listing)
    }

    fn cancel(&mut self, ids: &[String], _: bool) -> Result<()> {
        self.delete(&Vec::from_iter(ids.iter().map(String::as_str)))
    }

    fn cancel_all(&mut self) -> Result<()> {
        self.delete(&[&self.selector()])
    }

    fn cancel_command(&self) -> String {
        let options = Vec::from_iter(self.place().chain([self.selector()]));
        format!("kubectl delete jobs {}", options.join(" "))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn judge(error: anyhow::Error) -> Rebuff {
    const BUSY: [&str; 7] = [
        "exceeded quota",
        "unable to connect",
        "refused",
        "timeout",
        "timed out",
        "(serviceunavailable)",
        "(toomanyrequests)",
    ];
    const REFUSED: [&str; 5] =
        ["(forbidden)", "is forbidden", "(badrequest)", "(notfound)", "is invalid"];
    Rebuff::of(&error, &BUSY, &REFUSED)
}
