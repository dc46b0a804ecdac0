//! The crate as a service uses it.

mod common;

use common::{Expected, GOLDEN_DIRECTORY, model, pairs};
use lambdafair_model::{Error, Explainer, Model, Rows, Scorer, Value};

#[test]
fn golden_files_give_expected_scores_from_every_method() {
    let expected = Expected::read(GOLDEN_DIRECTORY);
    let rows = expected.rows();
    for (kind, scores) in &expected.scores {
        let model = model(GOLDEN_DIRECTORY, kind);
        let (mut scorer, mut encoded) = (model.scorer(), Vec::new());
        for (row, scores) in rows.iter().zip(scores) {
            assert_eq!(scorer.score(pairs(row)).unwrap().probabilities(), scores, "{kind}");
            let value = |name: &str| &row.iter().find(|cell| cell.0 == name).unwrap().1;
            let ordered = model.schema().columns().iter().map(|column| value(&column.name));
            let output = scorer.score_in_order(ordered).unwrap();
            assert_eq!(output.probabilities(), scores, "{kind}");
            encoded.extend(output.encoded());
        }
        let batch = scorer.score_batch(rows.iter().map(|row| pairs(row))).unwrap();
        assert_eq!(&batch.map(|row| row.probabilities()).collect::<Vec<_>>(), scores, "{kind}");
        let mut flat = vec![0.0; rows.len() * model.n_classes()];
        model.score_encoded(Rows::row_major(&encoded, model.schema().columns().len()), &mut flat);
        assert_eq!(flat, scores.concat(), "{kind}");
    }
}

#[test]
fn golden_files_round_trip() {
    for kind in Expected::read(GOLDEN_DIRECTORY).scores.keys() {
        // Saving writes the current version, and so another checksum.
        let json = |text: String| {
            let file: serde_json::Value = serde_json::from_str(&text).unwrap();
            ["header", "schema", "predictor"].map(|key| file[key].clone())
        };
        let original = std::fs::read_to_string(format!("{GOLDEN_DIRECTORY}/{kind}.json")).unwrap();
        assert_eq!(
            json(model(GOLDEN_DIRECTORY, kind).to_json().unwrap()),
            json(original),
            "{kind}"
        );
    }
}

#[test]
fn from_json_truncated_or_mutated_never_gives_another_model() {
    let original = std::fs::read(format!("{GOLDEN_DIRECTORY}/fcart.json")).unwrap();
    let model = Model::from_json(&original).unwrap();
    for offset in 0..original.len() {
        assert!(Model::from_json(&original[..offset]).is_err());
        let mut changed = original.clone();
        changed[offset] ^= 1;
        // The seventeenth digit of a number may change and leave it the same number.
        assert!(Model::from_json(&changed).ok().is_none_or(|loaded| loaded == model), "{offset}");
    }
}

#[test]
fn scorer_hard_tree_does_not_allocate() {
    let (model, expected) =
        (model(GOLDEN_DIRECTORY, "fair_tree"), Expected::read(GOLDEN_DIRECTORY));
    let (rows, mut scorer) = (expected.rows(), model.scorer());
    let mut score_all = || {
        let mut unseen = 0;
        for row in &rows {
            unseen += scorer.score(pairs(row)).unwrap().unseen().count();
        }
        assert!(unseen > 0);
        assert_eq!(scorer.score_batch(rows.iter().map(|r| pairs(r))).unwrap().len(), rows.len());
    };
    assert!(allocation_counter::measure(&mut score_all).count_total > 0);
    assert_eq!(allocation_counter::measure(&mut score_all).count_total, 0);
}

#[test]
fn scorer_invalid_row_names_column_and_stays_usable() {
    let (model, expected) =
        (model(GOLDEN_DIRECTORY, "fair_tree"), Expected::read(GOLDEN_DIRECTORY));
    let (good, mut scorer) = (&expected.rows()[0], model.scorer());
    let others = || pairs(good).filter(|cell| cell.0 != "income");
    for bad in [Value::from("1,200"), f64::INFINITY.into(), true.into(), "9".repeat(400).into()] {
        let error = scorer.score(others().chain([("income", bad)])).unwrap_err();
        assert!(matches!(&error, Error::NotANumber { column, .. } if column == "income"));
        assert!(error.to_string().len() < 200);
    }
    assert!(
        matches!(scorer.score(others()), Err(Error::MissingColumn { column }) if column == "income")
    );
    let twice = pairs(good).chain([("income", Value::Missing)]);
    assert!(matches!(scorer.score(twice), Err(Error::DuplicateColumn { .. })));
    for count in [8, 10] {
        let values = vec![Value::Missing; count];
        assert!(matches!(scorer.score_in_order(values), Err(Error::RowLength { expected: 9 })));
    }
    let batch = [good.clone(), others().collect()];
    assert!(matches!(scorer.score_batch(batch).err(), Some(Error::Row { index: 1, .. })));
    assert_eq!(scorer.score(pairs(good)).unwrap().probabilities(), expected.scores["fair_tree"][0]);
}

#[test]
fn score_batch_empty_input_returns_empty() {
    for kind in Expected::read(GOLDEN_DIRECTORY).scores.keys() {
        let rows: [Vec<(&str, Value)>; 0] = [];
        assert_eq!(model(GOLDEN_DIRECTORY, kind).scorer().score_batch(rows).unwrap().len(), 0);
    }
}

#[test]
fn explain_effects_sum_to_score_and_reasons_are_sorted() {
    let expected = Expected::read(GOLDEN_DIRECTORY);
    for kind in expected.scores.keys() {
        let model = model(GOLDEN_DIRECTORY, kind);
        let mut scorer = model.scorer();
        for row in expected.rows() {
            let scores = scorer.score(row).unwrap();
            assert!(matches!(scores.explain(2), Err(Error::NoSuchClass { class: 2 })));
            if kind == "adversarial" {
                assert!(matches!(scores.explain(1), Err(Error::Unexplainable)));
                continue;
            }
            let explanation = scores.explain(1).unwrap();
            let moved: f64 = explanation.contributions.iter().map(|c| c.effect).sum();
            assert!((explanation.base + moved - scores.probabilities()[1]).abs() < 1e-12);
            let effects = explanation.reasons().map(|reason| reason.effect);
            assert!(effects.chain([-f64::MIN_POSITIVE]).is_sorted());
        }
    }
}

#[test]
fn model_is_usable_from_multiple_threads() {
    fn assert_send_sync<T: Send + Sync>() {}
    assert_send_sync::<(Model, Scorer, Explainer, Error)>();

    let (model, expected) =
        (model(GOLDEN_DIRECTORY, "fair_tree"), Expected::read(GOLDEN_DIRECTORY));
    std::thread::scope(|scope| {
        for (row, scores) in expected.rows().into_iter().zip(&expected.scores["fair_tree"]) {
            let mut scorer = model.scorer();
            scope.spawn(move || {
                assert_eq!(scorer.score(row).unwrap().explain(1).unwrap().score, scores[1]);
            });
        }
    });
}

#[test]
fn scorer_missing_values_encode_as_missing() {
    let original = model(GOLDEN_DIRECTORY, "fair_tree");
    let mut columns = original.schema().columns().to_vec();
    for column in &mut columns {
        column.missing_values = vec!["-9".to_owned(), "Exempt".to_owned()];
    }
    let (header, predictor) = (original.header().clone(), original.predictor().clone());
    let saved = Model::new(header, columns.try_into().unwrap(), predictor).unwrap().to_json();
    let model = Model::from_json(saved.unwrap()).unwrap();
    let encode = |value: Value| {
        let row = vec![value; model.schema().columns().len()];
        let mut scorer = model.scorer();
        let encoded = scorer.score_in_order(row).unwrap().encoded();
        encoded.iter().map(|number| number.to_bits()).collect::<Vec<_>>()
    };
    for code in [Value::from(-9), Value::from(-9.0), "-9.00".into(), " EXEMPT".into()] {
        assert_eq!(encode(code), encode(Value::Missing));
    }
    assert_ne!(encode(Value::from(-8)), encode(Value::Missing));
}
