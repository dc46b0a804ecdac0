//! Whatever loads must score, explain and save without a panic, and give probabilities.

#![no_main]

use lambdafair_model::{ColumnType, Model, ReasonCodes, Value};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    // The checksum would reject nearly every mutation before it could be scored.
    let unsealed = text.rsplit_once(",\"checksum\"").map(|(content, _)| format!("{content}}}"));
    for text in [Some(text), unsealed.as_deref()].into_iter().flatten() {
        if let Ok(model) = Model::from_json(text) {
            exercise(&model);
        }
    }
});

fn exercise(model: &Model) {
    let mut scorer = model.scorer();
    for number in [f64::NAN, 0.0, 700.0, -1e9, f64::MAX] {
        let row = model.schema().columns().iter().map(|column| match &column.kind {
            ColumnType::Categorical { categories, .. } if number == 0.0 => {
                Value::from(categories.first())
            }
            _ => Value::from(number),
        });
        let scores = scorer.score_in_order(row).unwrap();
        assert!(scores.probabilities().iter().all(|probability| (0.0..=1.0).contains(probability)));
        assert!((scores.probabilities().iter().sum::<f64>() - 1.0).abs() < 1e-6);
        if let Ok(explanation) = scores.explain(0) {
            let moved: f64 = explanation.contributions.iter().map(|c| c.effect).sum();
            assert!((explanation.base + moved - explanation.score).abs() < 1e-6);
            let codes = ReasonCodes::default();
            assert!(scores.find_reasons(0, &codes, 4).unwrap().iter().all(|r| r.effect < 0.0));
        }
    }
    assert!(&Model::from_json(model.to_json().unwrap()).unwrap() == model);
}
