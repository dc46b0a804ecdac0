//! Reads files of format version 1.
//!
//! Version 2 only adds optional keys and enum variants, and an absent key means what version 1
//! did. So a version 1 file migrates by taking those defaults, once it is known to hold nothing
//! that a version 1 reader would reject.
//!
//! The types here list the keys of version 1 and never change. A new key of the header, a column
//! or `predictor.certified` needs only `#[serde(default)]` on its field.

#![allow(dead_code, reason = "the fields only name the keys that deserialization accepts")]

use serde::Deserialize;
use serde::de::IgnoredAny as Any;

use crate::error::{Error, Result};

/// Checks that `text`, which is a valid file of the current version, uses only version 1's keys.
pub(super) fn check_version_1(text: &[u8]) -> Result<()> {
    match serde_json::from_slice::<File>(text) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::Invalid(format!("it is not of format version 1: {cause}"))),
    }
}

#[derive(Deserialize)]
struct File {
    header: Header,
    schema: Vec<Column>,
    predictor: Predictor,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    classes: Any,
    inputs: Any,
    named: Any,
    protected: Any,
    estimator: Any,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: Any,
    kind: Kind,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Kind {
    Numeric { scale: Any, has_gaps: Any },
    Categorical { weight: Any, labels: Any },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Predictor {
    Tree {
        tree: Any,
        probabilities: Any,
        probabilities_before: Any,
        sizes: Any,
        weights: Any,
        promise: Option<Any>,
    },
    Certified {
        link: Link,
        trees: Vec<SoftTree>,
    },
    Network {
        inputs: Any,
        biases: Any,
        layers: Any,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Link {
    Identity,
    Softmax,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SoftTree {
    tree: Any,
    gates: Any,
    values: Any,
    weights: Any,
}
