//! Times the golden models, or those in the directory that `LAMBDAFAIR_BENCH_MODELS` names.
//!
//! A timing of one row takes the next row each time, so that the processor cannot learn one path.

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;

use common::{Expected, GOLDEN_DIRECTORY, model, pairs};
use criterion::{Criterion, criterion_group, criterion_main};
use lambdafair_model::Rows;

fn scoring(criterion: &mut Criterion) {
    let directory = std::env::var_os("LAMBDAFAIR_BENCH_MODELS").unwrap_or(GOLDEN_DIRECTORY.into());
    let expected = Expected::read(&directory);
    let rows = expected.rows();
    for (kind, scores) in &expected.scores {
        let model = model(&directory, kind);
        let (mut scorer, width) = (model.scorer(), model.schema().columns().len());
        let batch = scorer.score_batch(rows.iter().map(|row| pairs(row))).unwrap();
        let encoded: Vec<f64> = batch.flat_map(|row| row.encoded()).copied().collect();
        let mut out = vec![0.0; rows.len() * model.n_classes()];
        model.score_encoded(Rows::row_major(&encoded, width), &mut out);
        assert!(out == scores.concat(), "{kind} does not give Python's scores");

        let mut group = criterion.benchmark_group(kind);
        let (mut next_encoded, mut next_named) =
            (encoded.chunks(width).cycle(), rows.iter().cycle());
        group.bench_function("encoded_row", |bencher| {
            bencher.iter(|| {
                let row = Rows::row_major(next_encoded.next().unwrap(), width);
                model.score_encoded(row, black_box(&mut out));
            });
        });
        group.bench_function("named_row", |bencher| {
            bencher.iter(|| {
                scorer.score(pairs(next_named.next().unwrap())).unwrap().probabilities()[0]
            });
        });
        group.bench_function("encoded_batch", |bencher| {
            bencher.iter(|| {
                model.score_encoded(Rows::row_major(&encoded, width), black_box(&mut out))
            });
        });
        group.bench_function("named_batch", |bencher| {
            bencher.iter(|| scorer.score_batch(rows.iter().map(|row| pairs(row))).unwrap().len());
        });
        if let Ok(explainer) = model.explainer() {
            let (classes, mut effects) = (vec![0; rows.len()], vec![0.0; encoded.len()]);
            let mut explain = |values| {
                explainer.explain_encoded(
                    Rows::row_major(values, width),
                    &classes,
                    black_box(&mut effects),
                );
            };
            group.bench_function("explained_row", |b| {
                b.iter(|| explain(next_encoded.next().unwrap()))
            });
            group.bench_function("explained_batch", |b| b.iter(|| explain(&encoded)));
        }
        group.finish();
    }
}

criterion_group!(benches, scoring);
criterion_main!(benches);
