//! Which service to talk to, and as whom.

use crate::profile::{self, Profile};
use anyhow::{Result, bail, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{ClientOptions, RetryConfig, StaticCredentialProvider};
use std::sync::Arc;

/// The environment.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Access {
    /// `None` for AWS's own.
    endpoint: Option<String>,
    region: String,
    credentials: Credentials,
}

enum Credentials {
    Anonymous,
    Keys(Arc<AwsCredential>),
    WebIdentity(Vec<(Key, String)>),
    /// Those of the cloud machine or container, from its metadata service.
    Machine(Vec<(Key, String)>),
}

const WEB_IDENTITY: [(Key, &str); 4] = [
    (Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"),
    (Key::RoleArn, "AWS_ROLE_ARN"),
    (Key::RoleSessionName, "AWS_ROLE_SESSION_NAME"),
    (Key::StsEndpoint, "AWS_ENDPOINT_URL_STS"),
];
const CONTAINER: [(Key, &str); 3] = [
    (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
    (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
];

impl Access {
    /// The settings come first, then the environment, then the profile.
    pub fn find(settings: &levada_settings::S3, variable: Variables) -> Result<Self> {
        let variable = &|name: &str| variable(name).filter(|value| !value.is_empty());
        let profile = profile::read(variable)?;
        let first = |setting: &Option<String>, variables: [&str; 2], in_profile: &str| {
            let from_variables = variables.into_iter().find_map(variable);
            setting.clone().or(from_variables).or(profile.get(in_profile).cloned())
        };
        let endpoint =
            first(&settings.endpoint, ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
        ensure!(
            endpoint.as_deref().is_none_or(is_endpoint),
            "the S3 endpoint must be like `https://s3.example.org:9000`, with no user or password"
        );
        let region = first(&settings.region, ["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        let region = region.unwrap_or_else(|| "us-east-1".into());
        ensure!(
            region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
            "`{region}` is not the name of a region, like `eu-west-1`"
        );
        Ok(Self { endpoint, region, credentials: Credentials::find(settings, variable, &profile)? })
    }

    /// For messages.
    pub fn service(&self) -> String {
        self.endpoint.clone().unwrap_or_else(|| format!("AWS in {}", self.region))
    }

    pub fn client(&self, bucket: &str) -> Result<AmazonS3> {
        // It fails only if there is a provider already.
        #[allow(deprecated, reason = "`ring` lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let is_plain = self.endpoint.as_ref().is_some_and(|it| it.starts_with("http://"));
        let needs_tls = !is_plain || matches!(self.credentials, Credentials::WebIdentity(_));
        // The link has its own time limits and repeats.
        let options = ClientOptions::new()
            .with_allow_http(is_plain)
            .with_no_system_certificates(!needs_tls)
            .with_timeout_disabled();
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(&self.region)
            .with_disable_bulk_delete(true)
            .with_client_options(options)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        // Given neither a provider nor a web identity, the builder turns to the metadata service.
        let provider = |key_id, secret_key, token| {
            Arc::new(StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token }))
        };
        let builder = match &self.credentials {
            Credentials::Anonymous => builder
                .with_credentials(provider(String::new(), String::new(), None))
                .with_skip_signature(true),
            Credentials::Keys(keys) => {
                let AwsCredential { key_id, secret_key, token } = &**keys;
                builder.with_credentials(provider(
                    key_id.clone(),
                    secret_key.clone(),
                    token.clone(),
                ))
            }
            Credentials::WebIdentity(config) | Credentials::Machine(config) => config
                .iter()
                .fold(builder, |builder, (key, value)| builder.with_config(*key, value)),
        };
        Ok(builder.build()?)
    }
}

fn is_endpoint(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://"))
        && !text.contains(['@', '?', '#'])
        && !text.contains(char::is_whitespace)
        && reqwest::Url::parse(text).is_ok()
}

impl Credentials {
    fn find(
        settings: &levada_settings::S3,
        variable: Variables,
        profile: &Profile,
    ) -> Result<Self> {
        let config = |names: &[(Key, &str)]| -> Vec<_> {
            names.iter().filter_map(|&(key, name)| Some((key, variable(name)?))).collect()
        };
        if settings.anonymous {
            return Ok(Self::Anonymous);
        }
        if let Some(keys) = Self::keys(variable)? {
            return Ok(keys);
        }
        if config(&WEB_IDENTITY[..2]).len() == 2 {
            return Ok(Self::WebIdentity(config(&WEB_IDENTITY)));
        }
        if let Some(keys) = Self::keys(&|name| profile.get(&name.to_ascii_lowercase()).cloned())? {
            return Ok(keys);
        }
        if let Some(name) = variable("AWS_PROFILE") {
            bail!(
                "the AWS profile `{name}` has no keys in ~/.aws/credentials\n\
                 for a profile that signs in another way: \
                 eval \"$(aws configure export-credentials --format env)\""
            );
        }
        ensure!(
            settings.instance_metadata,
            "there are no S3 credentials\n\
             set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials; \
             or, under [s3] in levada.toml, set `anonymous = true` for a public bucket \
             or `instance_metadata = true` for a cloud machine's own role"
        );
        Ok(Self::Machine(config(&CONTAINER)))
    }

    fn keys(value: Variables) -> Result<Option<Self>> {
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        let values = names.map(|name| value(name).map(|value| value.trim().to_owned()));
        let is_odd = |value: &String| !value.bytes().all(|byte| byte.is_ascii_graphic());
        if let Some(at) = [0, 2].into_iter().find(|&at| values[at].as_ref().is_some_and(is_odd)) {
            bail!("{} has a space or a character that is not ASCII; copy it again", names[at]);
        }
        match values {
            [Some(key_id), Some(secret_key), token] => {
                Ok(Some(Self::Keys(Arc::new(AwsCredential { key_id, secret_key, token }))))
            }
            [None, None, _] => Ok(None),
            _ => bail!("only one of {} and {} is set; S3 needs both", names[0], names[1]),
        }
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]
    use super::*;

    /// Only decides: no client is made.
    fn find(variables: &[(&str, &str)]) -> Result<Access> {
        let endpoint = Some("http://127.0.0.1:1".into());
        let settings = levada_settings::S3 { endpoint, ..Default::default() };
        let variables: std::collections::HashMap<_, _> = variables.iter().copied().collect();
        Access::find(&settings, &|name| variables.get(name).map(|value| value.to_string()))
    }

    fn key_id(access: &Access) -> &str {
        let Credentials::Keys(keys) = &access.credentials else { panic!("no keys") };
        &keys.key_id
    }

    #[test]
    fn incomplete_credentials_are_refused() {
        for (variables, complaint) in [
            (&[][..], "no S3 credentials"),
            (&[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")], "no S3 credentials"),
            (&[("AWS_ROLE_ARN", "role"), ("AWS_ROLE_SESSION_NAME", "s")], "no S3 credentials"),
            (&[("AWS_WEB_IDENTITY_TOKEN_FILE", "token")], "no S3 credentials"),
            (&[("AWS_ACCESS_KEY_ID", "id")], "needs both"),
            (&[("AWS_PROFILE", "lab")], "`lab` has no keys"),
        ] {
            let error = find(variables).err().unwrap().to_string();
            assert!(error.contains(complaint), "{variables:?}: {error}");
        }
    }

    #[test]
    fn variables_come_before_the_profile() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(".aws");
        std::fs::create_dir(&folder).unwrap();
        let keys = |id| format!("aws_access_key_id = {id}\naws_secret_access_key=a=b\n");
        let text = format!("[default]\n{}# [lab]\n\n[lab]\n{}", keys("usual"), keys("lab"));
        std::fs::write(folder.join("credentials"), text).unwrap();
        std::fs::write(folder.join("config"), "[profile lab]\nregion = eu-west-1\n").unwrap();
        let home = ("HOME", home.path().to_str().unwrap());

        assert_eq!(key_id(&find(&[home]).unwrap()), "usual");
        let lab = find(&[home, ("AWS_PROFILE", "lab")]).unwrap();
        assert_eq!((key_id(&lab), &*lab.region), ("lab", "eu-west-1"));
        let given = [home, ("AWS_ACCESS_KEY_ID", "given"), ("AWS_SECRET_ACCESS_KEY", "s")];
        assert_eq!(key_id(&find(&given).unwrap()), "given");
    }
}
