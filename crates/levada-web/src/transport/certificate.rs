//! The server's certificate, given or made.

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn load(chain: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let load = || {
        let certificates = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
        let builder = ServerConfig::builder_with_provider(levada_cluster::tls_provider());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        anyhow::Ok(builder.with_single_cert(certificates, PrivateKeyDer::from_pem_file(key)?)?)
    };
    let failed = || format!("cannot use {} with the key {}", chain.display(), key.display());
    load().map(Arc::new).with_context(failed)
}

/// The files of a self-signed certificate and its key. Since people have told their browsers to
/// trust it, it is made anew only when it lacks one of the names.
pub fn own(root: &Path, names: &[String]) -> Result<(PathBuf, PathBuf)> {
    let [chain, key, listed] = ["web.crt", "web.key", "web.names"].map(|name| root.join(name));
    let known = std::fs::read_to_string(&listed).unwrap_or_default();
    let names = BTreeSet::from_iter(names.iter().filter(|name| name.is_ascii()).cloned());
    let has_all = names.iter().all(|name| known.lines().any(|line| line == name));
    if !(has_all && load(&chain, &key).is_ok()) {
        let names = Vec::from_iter(names);
        let made = rcgen::generate_simple_self_signed(names.clone())?;
        // A temporary file is its owner's alone from the start.
        let mut draft = tempfile::NamedTempFile::new_in(root)?;
        draft.write_all(made.signing_key.serialize_pem().as_bytes())?;
        draft.persist(&key)?;
        fs_err::write(&chain, made.cert.pem())?;
        fs_err::write(&listed, names.join("\n"))?;
    }
    Ok((chain, key))
}
