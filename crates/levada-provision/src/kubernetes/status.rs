//! What a Job, its pod and their events say.

use super::manifest::TAG_LABEL;
use super::text;
use crate::cluster::{End, Listed, Phase, Tag};
use serde_json::Value;
use std::time::Duration;

/// Kubernetes would keep trying in these cases, out of the user's sight.
const HOPELESS: [&str; 6] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];
/// After about a minute, as the kubelet backs off.
const FAILED_MOUNTS: u64 = 8;

pub fn read(job: &Value, pod: Option<&Value>, time: Duration) -> Listed {
    let tag = Tag::parse(text(&job["metadata"]["labels"][TAG_LABEL]));
    let failure = condition(job, "FailureTarget", "True").or(condition(job, "Failed", "True"));
    let phase = match (pod, failure) {
        (_, Some(failure)) if failure["reason"] == "DeadlineExceeded" => {
            Phase::Ended(End::by("waited too long for a node"))
        }
        (Some(pod), _) => pod_phase(pod, tag, time),
        (None, Some(_)) => Phase::Ended(End::by("lost its pod, which was deleted")),
        _ if job["status"]["succeeded"] == 1 => Phase::Ended(End::default()),
        _ => Phase::Waiting("it has no pod yet".into()),
    };
    let node = pod.and_then(|pod| pod["spec"]["nodeName"].as_str()).map(String::from);
    Listed { id: text(&job["metadata"]["name"]).into(), tag, node, phase }
}

fn pod_phase(pod: &Value, tag: Option<Tag>, time: Duration) -> Phase {
    let status = &pod["status"];
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    let state =
        containers.find(|it| it["name"] == "worker").map_or(&Value::Null, |it| &it["state"]);
    let (waiting, terminated) = (&state["waiting"], &state["terminated"]);
    let end = if terminated["reason"] == "OOMKilled" {
        let end = End::out_of_memory(tag);
        End { how: end.how.map(|how| format!("{how} (OOMKilled)")), ..end }
    } else if status["reason"] == "DeadlineExceeded" {
        End::out_of_time(time)
    } else if status["reason"] == "Evicted" {
        End::by(format!("was evicted: {}", text(&status["message"])))
    } else if let Some(disruption) = condition(pod, "DisruptionTarget", "True") {
        End::by(format!("was evicted: {}", reason(disruption)))
    } else if pod["metadata"]["deletionTimestamp"].is_string() {
        End::by("lost its pod, which was deleted")
    } else if let Some(code) = terminated["exitCode"].as_i64() {
        End {
            how: (code != 0).then(|| format!("failed with exit status {code}")),
            ..End::default()
        }
    } else if status["phase"] == "Failed" {
        End::by(format!("failed: {}", reason(status)))
    } else if state["running"].is_object() {
        return Phase::Running;
    } else if HOPELESS.contains(&text(&waiting["reason"])) {
        return Phase::Stuck(reason(waiting));
    } else {
        return Phase::Waiting(reason(condition(pod, "PodScheduled", "False").unwrap_or(waiting)));
    };
    Phase::Ended(End { last_words: text(&terminated["message"]).into(), ..end })
}

/// Refines the phase of a waiting Job or pod by the last warning about it.
pub fn hindrance(object: &Value, warnings: &[Value], phase: Phase) -> Phase {
    let own = warnings.iter().filter(|it| it["involvedObject"]["uid"] == object["metadata"]["uid"]);
    let Some(last) = own.max_by_key(|it| text(&it["lastTimestamp"])) else { return phase };
    let is_final = match text(&last["reason"]) {
        "FailedCreate" => {
            let message = text(&last["message"]);
            message.contains("forbidden") && !message.contains("exceeded quota")
        }
        "FailedMount" => last["count"].as_u64() >= Some(FAILED_MOUNTS),
        _ => false,
    };
    if is_final { Phase::Stuck(reason(last)) } else { Phase::Waiting(reason(last)) }
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|it| it["type"] == kind && it["status"] == status)
}

fn reason(of: &Value) -> String {
    match (text(&of["reason"]), text(&of["message"])) {
        ("", "") => "Pending".into(),
        (only, "") | ("", only) => only.into(),
        (reason, message) => format!("{reason}: {message}"),
    }
}
