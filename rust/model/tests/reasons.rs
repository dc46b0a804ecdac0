//! The crate gives the reasons that Python gives. Python's tests read the same `reasons.json`.

#[allow(dead_code, reason = "shared with the other test crates")]
mod common;

use std::collections::BTreeMap;

use common::{Expected, GOLDEN_DIRECTORY, model};

#[test]
fn reasons_golden_models_match_python() {
    let text = include_str!("golden/reasons.json");
    let expected: BTreeMap<String, Vec<Vec<String>>> = serde_json::from_str(text).unwrap();
    let golden = Expected::read(GOLDEN_DIRECTORY);
    for (kind, expected_columns) in expected {
        let model = model(GOLDEN_DIRECTORY, &kind);
        let mut scorer = model.scorer();
        let find_reasons = |row| -> Vec<String> {
            let explanation = scorer.score(row).unwrap().explain(1).unwrap();
            explanation.reasons().map(|reason| reason.column.to_owned()).collect()
        };
        let actual: Vec<_> = golden.rows().into_iter().map(find_reasons).collect();
        assert_eq!(actual, expected_columns, "{kind}");
    }
}
