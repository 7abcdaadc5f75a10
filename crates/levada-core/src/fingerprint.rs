//! What of an activation decides whether it can be reused: exactly what its step can see.

use levada_model::{Activation, Arg, Collection, Digest, Document, Fingerprint};
use levada_model::{Identity, Key, Members, Meta, MetaSight, Sight};
use serde_json::Value;
use std::sync::Arc;

/// Long inputs are hashed in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

/// `buffer` is scratch space.
pub fn of_activation(
    signature: Digest,
    identity: &Identity,
    activation: &Activation,
    buffer: &mut Vec<u8>,
) -> Fingerprint {
    buffer.clear();
    add_call(buffer, identity, activation);
    for call in &activation.feed {
        condense(buffer);
        add_call(buffer, identity, call);
    }
    Digest::from(blake3::keyed_hash(&signature.0, buffer)).into()
}

pub fn of_key(signature: Digest, key: &Key) -> Fingerprint {
    Digest::from(blake3::keyed_hash(&signature.0, key.as_str().as_bytes())).into()
}

/// Each round has records of its own. Or else a rejection, by a person or by a random draw, would
/// stand for all later rounds with the same input.
pub fn in_rounds(fingerprint: Fingerprint, rounds: impl Iterator<Item = u32>) -> Fingerprint {
    Digest::of_parts([fingerprint.0.into(), Vec::from_iter(rounds.flat_map(u32::to_le_bytes))])
        .into()
}

/// The error is a key that two members have.
pub fn collection(members: Members, sight: Sight) -> Result<Arg, Key> {
    let (mut buffer, mut size, mut last) = (Vec::new(), 0, None::<Arc<Document>>);
    for member in members.iter() {
        if last.is_some_and(|last| last.key == member.key) {
            return Err(member.key.clone());
        }
        condense(&mut buffer);
        add_document(&mut buffer, &member, sight);
        size += member.content.size;
        last = Some(member);
    }
    Ok(Arg::Collection(Arc::new(Collection { digest: Digest::of(&buffer), size, members })))
}

/// Replaces a long buffer with its digest, behind a mark that nothing else starts with.
fn condense(buffer: &mut Vec<u8>) {
    if buffer.len() >= PIECE_BYTES {
        let digest = Digest::of(buffer);
        buffer.clear();
        buffer.push(b'#');
        buffer.extend(digest.0);
    }
}

fn add_call(buffer: &mut Vec<u8>, identity: &Identity, call: &Activation) {
    buffer.push(b'(');
    if identity.sees_key {
        add_text(buffer, call.key.as_str());
    }
    match &identity.sees_meta {
        MetaSight::Nothing => {}
        MetaSight::Everything => add_meta(buffer, &call.meta),
        MetaSight::Fields(fields) => {
            fields.iter().for_each(|f| add_value(buffer, call.meta.get_as_variable(f)))
        }
    }
    for (arg, &sight) in call.args.iter().zip(&identity.bindings) {
        match arg {
            Arg::Missing => buffer.push(b'-'),
            Arg::Document(document) => add_document(buffer, document, sight),
            Arg::Collection(collection) => {
                buffer.push(b'c');
                buffer.extend(collection.digest.0);
            }
        }
    }
}

fn add_document(buffer: &mut Vec<u8>, document: &Document, sight: Sight) {
    buffer.push(b'd');
    if sight.content {
        buffer.push(u8::from(document.content.executable) | u8::from(document.is_value) << 1);
        buffer.extend(document.content.digest.0);
        add_text(buffer, &document.extension);
    }
    if sight.key {
        add_text(buffer, document.key.as_str());
    }
    if sight.meta {
        add_meta(buffer, &document.meta);
    }
}

fn add_meta(buffer: &mut Vec<u8>, meta: &Meta) {
    for (name, value) in meta.iter() {
        add_text(buffer, name);
        add_value(buffer, Some(value));
    }
    buffer.push(0xFE);
}

fn add_value(buffer: &mut Vec<u8>, value: Option<&Value>) {
    add_text(buffer, &value.map(Value::to_string).unwrap_or_default());
}

/// Ends with a byte that UTF-8 never holds.
fn add_text(buffer: &mut Vec<u8>, text: &str) {
    buffer.extend(text.as_bytes());
    buffer.push(0xFF);
}
