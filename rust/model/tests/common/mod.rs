//! Models that Python saved, with rows and the scores that it gave them.

use std::collections::BTreeMap;
use std::path::Path;

use lambdafair_model::{Model, Value};
use serde::Deserialize;

pub const GOLDEN_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");

/// A directory's `expected.json`. Each key of `scores` names a model file beside it.
#[derive(Deserialize)]
pub struct Expected {
    rows: Vec<BTreeMap<String, serde_json::Value>>,
    pub scores: BTreeMap<String, Vec<Vec<f64>>>,
}

impl Expected {
    pub fn read(directory: impl AsRef<Path>) -> Self {
        let text = std::fs::read(directory.as_ref().join("expected.json")).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    pub fn rows(&self) -> Vec<Vec<(&str, Value<'_>)>> {
        // All rows borrow the first one's names, as a caller's rows share its constants.
        let cells = self.rows.iter().map(|row| {
            let cell = |name: &String| Value::from_json(&row[name]).unwrap();
            self.rows[0].keys().map(|name| (name.as_str(), cell(name))).collect()
        });
        cells.collect()
    }
}

pub fn model(directory: impl AsRef<Path>, kind: &str) -> Model {
    Model::load(directory.as_ref().join(format!("{kind}.json"))).unwrap()
}

/// A row's pairs, borrowed.
pub fn pairs<'a>(row: &'a [(&str, Value)]) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    row.iter().map(|(name, value)| (*name, value.into()))
}
