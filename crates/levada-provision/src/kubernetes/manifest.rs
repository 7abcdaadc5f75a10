//! A worker's Job, and the Secret with which it joins.

use super::{Kubernetes, nodes};
use crate::cluster::Tag;
use crate::terms;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

pub const HOME_LABEL: &str = "levada-home";
pub const TAG_LABEL: &str = "levada-request";
/// A pod's deadline counts from before its image is pulled.
const TIME_TO_PULL: Duration = Duration::from_secs(300);
/// A Job's deadline also counts the wait for a node.
const TIME_TO_WAIT: Duration = Duration::from_secs(86_400);
/// Long enough to see why it ended.
const SECONDS_KEPT: u32 = 600;

impl Kubernetes {
    pub(super) fn job(&self, tag: Tag, avoid: &[&str]) -> Value {
        let profile = &self.terms.profile;
        let name = format!("{}-{:08x}", self.terms.name, tag.nonce);
        let labels = json!({
            "app.kubernetes.io/name": "levada-worker",
            HOME_LABEL: self.terms.name,
            TAG_LABEL: tag.to_string(),
        });
        let mut volumes = vec![
            json!({"name": "levada-join", "secret": {"secretName": name}}),
            json!({"name": "levada-scratch", "emptyDir": {}}),
        ];
        volumes.extend(profile.volumes.iter().cloned().map(Value::Object));
        let pull_secrets = profile.image_pull_secrets.iter().map(|name| json!({"name": name}));
        let deadline = self.time + TIME_TO_PULL.min(self.time / 4);
        let pod = json!({
            "containers": [self.container(&name, tag)],
            "volumes": volumes,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": deadline.as_secs(),
            "terminationGracePeriodSeconds": 10,
            "serviceAccountName": profile.service_account,
            "automountServiceAccountToken": profile.service_account.is_some(),
            "enableServiceLinks": false,
            // The worker is then not process 1, which would have to collect orphans.
            "shareProcessNamespace": true,
            "imagePullSecrets": Vec::from_iter(pull_secrets),
            "nodeSelector": profile.node_selector,
            "tolerations": profile.tolerations,
            "affinity": (!avoid.is_empty()).then(|| affinity(avoid)),
        });
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": SECONDS_KEPT,
                "activeDeadlineSeconds": (deadline + TIME_TO_WAIT).as_secs(),
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        })
    }

    fn container(&self, name: &str, Tag { size, .. }: Tag) -> Value {
        let profile = &self.terms.profile;
        let mut command = Vec::new();
        if !profile.setup.is_empty() {
            let script = format!("{}\nexec \"$@\"", profile.setup.join("\n"));
            command.extend(["bash", "-ec", &script, "setup"].map(String::from));
        }
        command.extend([
            profile.levada.clone().unwrap_or("levada".into()),
            "worker".into(),
            "--join=/levada/secret/join".into(),
            format!("--home={}/{name}", profile.scratch.as_deref().unwrap_or("/levada/scratch")),
            format!("--job={name}"),
            format!("--time-limit={}s", self.time.as_secs()),
            format!("--limits=Kubernetes job {name}{}", terms::limits_text(size, self.time)),
        ]);
        command.extend(self.terms.worker_options(size));

        let mut resources = json!({"cpu": size.cpus, "memory": size.memory});
        let mut variables = Vec::new();
        match size.gpus {
            0 => variables.push(json!({"name": "CUDA_VISIBLE_DEVICES", "value": ""})),
            gpus => resources[nodes::gpu_resource(profile)] = gpus.into(),
        }
        let mut mounts = vec![
            json!({"name": "levada-join", "mountPath": "/levada/secret", "readOnly": true}),
            json!({"name": "levada-scratch", "mountPath": "/levada/scratch"}),
        ];
        mounts.extend(profile.mounts.iter().cloned().map(Value::Object));
        json!({
            "name": "worker",
            "image": profile.image,
            "imagePullPolicy": profile.image_pull_policy,
            // Kubernetes expands `$(NAME)`, and turns `$$` into `$`.
            "command": Vec::from_iter(command.iter().map(|word| word.replace('$', "$$"))),
            "env": variables,
            "resources": {"requests": resources, "limits": resources},
            "volumeMounts": mounts,
            "securityContext": profile.security_context,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    pub(super) fn secret(&self, job: &Value) -> Result<Value> {
        let [name, uid, labels] = ["name", "uid", "labels"].map(|key| &job["metadata"][key]);
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid});
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
            "immutable": true,
            "stringData": {"join": fs_err::read_to_string(&self.terms.join_file)?},
        }))
    }
}

/// A field's condition takes one value only.
fn affinity(avoid: &[&str]) -> Value {
    let not = |node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
    let terms = json!([{"matchFields": Vec::from_iter(avoid.iter().map(not))}]);
    json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
    }})
}
