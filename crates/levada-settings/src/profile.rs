//! How to ask a cluster for workers.

use crate::Settings;
use anyhow::{Context, Result, bail, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Slurm,
    Kubernetes,
}

const SYSTEMS: [(&str, System); 2] = [("slurm", System::Slurm), ("kubernetes", System::Kubernetes)];

/// The keys are described in `docs/slurm.md` and `docs/kubernetes.md`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// Always there in what [`Settings::profile`] returns.
    pub system: Option<System>,
    #[serde(deserialize_with = "duration")]
    pub time: Option<Duration>,
    pub cpus: Option<NonZeroU32>,
    #[serde(deserialize_with = "size")]
    pub memory: Option<u64>,
    pub gpus: Option<u32>,
    pub gpu_resource: Option<String>,
    pub max_workers: Option<NonZeroU32>,
    pub site: Option<String>,
    pub setup: Vec<String>,
    pub scratch: Option<String>,
    pub levada: Option<String>,
    pub listen: Option<String>,
    pub advertise: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub poll: Option<Duration>,

    pub partition: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub constraint: Option<String>,
    pub options: Vec<String>,

    pub image: Option<String>,
    pub image_pull_policy: Option<String>,
    pub image_pull_secrets: Vec<String>,
    pub namespace: Option<String>,
    pub context: Option<String>,
    pub service_account: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Map<String, Value>>,
    pub security_context: Option<Map<String, Value>>,
    pub volumes: Vec<Map<String, Value>>,
    pub mounts: Vec<Map<String, Value>>,
}

impl Settings {
    pub fn profile(&self, name: &str) -> Result<Profile> {
        let named = SYSTEMS.iter().find(|(known, _)| *known == name).map(|&(_, system)| system);
        let file = self.file.as_ref().map_or(Self::NAME.into(), |file| file.to_string_lossy());
        let Some(mut profile) = self.profiles.get(name).cloned().or(named.map(|_| <_>::default()))
        else {
            let known =
                self.profiles.keys().map(String::as_str).chain(SYSTEMS.map(|(name, _)| name));
            let known = Vec::from_iter(BTreeSet::from_iter(known)).join(", ");
            bail!("there is no `[profiles.{name}]` in {file}; the profiles are {known}");
        };
        profile.system = profile.system.or(named);
        profile.check().with_context(|| format!("in `[profiles.{name}]` of {file}"))?;
        Ok(profile)
    }
}

impl Profile {
    fn check(&self) -> Result<()> {
        let (other, foreign) = match self.system {
            None => bail!("add `system = \"slurm\"` or `system = \"kubernetes\"`"),
            Some(System::Slurm) => ("Kubernetes", self.first_kubernetes_key()),
            Some(System::Kubernetes) => ("Slurm", self.first_slurm_key()),
        };
        if let Some(key) = foreign {
            bail!("`{key}` only has a meaning on {other}");
        }
        ensure!(
            self.system == Some(System::Slurm) || self.image.is_some(),
            "Kubernetes needs `image = \"NAME\"`: an image with levada, bash and the steps' programs"
        );
        let is_under = |time: Option<Duration>, least| time.is_some_and(|it| it.as_secs() < least);
        ensure!(!is_under(self.time, 10), "`time` must be at least 10s");
        ensure!(!is_under(self.poll, 1), "`poll` must be at least 1s");
        ensure!(self.memory.is_none_or(|bytes| bytes >= 16 << 20), "`memory` must be at least 16M");
        if let Some(word) = self.options.iter().find(|word| !word.starts_with("--")) {
            bail!("`{word}` in `options` is not a long option; write each as `--name=value`");
        }
        Ok(())
    }

    fn first_slurm_key(&self) -> Option<&'static str> {
        first_given([
            ("partition", self.partition.is_some()),
            ("account", self.account.is_some()),
            ("qos", self.qos.is_some()),
            ("constraint", self.constraint.is_some()),
            ("options", !self.options.is_empty()),
        ])
    }

    fn first_kubernetes_key(&self) -> Option<&'static str> {
        first_given([
            ("image", self.image.is_some()),
            ("image_pull_policy", self.image_pull_policy.is_some()),
            ("image_pull_secrets", !self.image_pull_secrets.is_empty()),
            ("namespace", self.namespace.is_some()),
            ("context", self.context.is_some()),
            ("service_account", self.service_account.is_some()),
            ("node_selector", !self.node_selector.is_empty()),
            ("tolerations", !self.tolerations.is_empty()),
            ("security_context", self.security_context.is_some()),
            ("volumes", !self.volumes.is_empty()),
            ("mounts", !self.mounts.is_empty()),
        ])
    }
}

fn first_given<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
}

pub(crate) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    levada_lang::parse_size(&String::deserialize(from)?).map(Some).map_err(Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    levada_lang::parse_duration(&String::deserialize(from)?).map(Some).map_err(Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(text: &str, name: &str) -> Result<Profile, String> {
        let settings: Settings = toml::from_str(text).map_err(|error| error.to_string())?;
        settings.profile(name).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_profile_named_after_a_system_need_not_say_which() {
        assert_eq!(profile("", "slurm").unwrap().system, Some(System::Slurm));
        let read =
            profile("[profiles.kubernetes]\nimage='a'\nmemory='2G'\ntime='2h'", "kubernetes");
        let Profile { system, memory, time, .. } = read.unwrap();
        assert_eq!(system, Some(System::Kubernetes));
        assert_eq!((memory, time), (Some(2 << 30), Some(Duration::from_secs(7200))));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, name, words) in [
            ("[profiles.big]", "bug", "the profiles are big, kubernetes, slurm"),
            ("[profiles.big]", "big", "add `system = "),
            ("", "kubernetes", "needs `image"),
            ("[profiles.slurm]\nimage='a'", "slurm", "`image` only has a meaning on Kubernetes"),
            ("[profiles.slurm]\nqueue='a'", "slurm", "unknown field `queue`"),
            ("[profiles.slurm]\nmemory='lots'", "slurm", "`lots` is not a size"),
            ("[profiles.slurm]\nmemory='4000'", "slurm", "at least 16M"),
            ("[profiles.slurm]\ntime='01:00:00'", "slurm", "is not a duration"),
            ("[profiles.slurm]\nmax_workers=0", "slurm", "nonzero"),
            ("[profiles.slurm]\noptions=['-p', 'a']", "slurm", "`-p` in `options`"),
        ] {
            let error = profile(text, name).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
