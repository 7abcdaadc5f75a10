//! Argon2id, with the library's defaults.

use crate::{Error, Result};
use anyhow::anyhow;
use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};

const CHARACTERS: std::ops::RangeInclusive<usize> = 8..=1024;

pub fn hash(password: &str) -> Result<String> {
    if !CHARACTERS.contains(&password.chars().count()) {
        let (least, most) = CHARACTERS.into_inner();
        return Err(Error::invalid(format!("a password has {least} to {most} characters")));
    }
    let mut salt = [0; 16];
    getrandom::fill(&mut salt)?;
    let hash = SaltString::encode_b64(&salt).and_then(|salt| {
        Ok(Argon2::default().hash_password(password.as_bytes(), &salt)?.to_string())
    });
    Ok(hash.map_err(|error| anyhow!("cannot hash the password: {error}"))?)
}

/// Takes as long without a hash, so that the time does not tell which users exist.
pub fn verify(password: &str, known: Option<&str>) -> bool {
    match known.and_then(|known| PasswordHash::new(known).ok()) {
        Some(known) => Argon2::default().verify_password(password.as_bytes(), &known).is_ok(),
        None => {
            let _ = std::hint::black_box(hash("nobody's password"));
            false
        }
    }
}
