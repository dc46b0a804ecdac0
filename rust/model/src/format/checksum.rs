//! A checksum of a JSON document's values: it detects a changed digit, and ignores whitespace, key
//! order and number formatting. It is not cryptographic.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::error::Result;

/// Where a file keeps its checksum, which cannot cover itself.
pub(crate) const CHECKSUM_KEY: &str = "checksum";

/// Sixteen hexadecimal digits.
pub(crate) fn compute_checksum(json: &[u8]) -> Result<String> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let Digest(digest) =
        reader.deserialize_any(Digester { skipped: Some(hash_text(CHECKSUM_KEY)) })?;
    Ok(format!("{digest:016x}"))
}

/// Each kind of value starts from a state of its own.
enum TypeTag {
    Null = 1,
    Bool,
    Number,
    Text,
    Array,
    Object,
}

/// A bijection in each argument, so a change of one value always changes the digest.
fn mix(state: u64, word: u64) -> u64 {
    let product = (state.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

fn hash_text(value: &str) -> u64 {
    value.bytes().fold(TypeTag::Text as u64, |state, byte| mix(state, byte.into()))
}

struct Digest(u64);

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> std::result::Result<Self, D::Error> {
        reader.deserialize_any(Digester { skipped: None })
    }
}

struct Digester {
    /// The digest of a key to leave out.
    skipped: Option<u64>,
}

type Digested<E> = std::result::Result<Digest, E>;

impl<'de> Visitor<'de> for Digester {
    type Value = Digest;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Digested<E> {
        Ok(Digest(mix(TypeTag::Null as u64, 0)))
    }

    fn visit_bool<E>(self, value: bool) -> Digested<E> {
        Ok(Digest(mix(TypeTag::Bool as u64, value.into())))
    }

    fn visit_i64<E: serde::de::Error>(self, value: i64) -> Digested<E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Digested<E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Digested<E> {
        // Adding zero turns -0 into 0.
        Ok(Digest(mix(TypeTag::Number as u64, (value + 0.0).to_bits())))
    }

    fn visit_str<E>(self, value: &str) -> Digested<E> {
        Ok(Digest(hash_text(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Digested<A::Error> {
        let mut state = TypeTag::Array as u64;
        while let Some(Digest(item)) = items.next_element()? {
            state = mix(state, item);
        }
        Ok(Digest(state))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Digested<A::Error> {
        let mut sum = 0_u64;
        while let Some((Digest(key), Digest(value))) = entries.next_entry()? {
            if Some(key) != self.skipped {
                sum = sum.wrapping_add(mix(key, value));
            }
        }
        Ok(Digest(mix(TypeTag::Object as u64, sum)))
    }
}
