//! The two passes over the rows that one step of backfitting takes.

use rayon::prelude::*;

use crate::certify::features::Feature;
use crate::certify::objective::{ROWS_PER_TASK, RowState};
use crate::grow::BinCodes;

/// Rows in a run often share a bin, and each addition would wait for the one before.
const INTERLEAVED_HISTOGRAMS: usize = 4;

/// Each bin's sum of residuals and of hessians. The bits do not depend on the thread count.
pub fn build_histogram(feature: &Feature, rows: &RowState) -> Vec<[f64; 2]> {
    let mut histogram = vec![[0.0; 2]; feature.bin_values.len()];
    match &feature.codes {
        BinCodes::Narrow(codes) => {
            let tasks = (
                codes.par_chunks(ROWS_PER_TASK),
                rows.residuals.par_chunks(ROWS_PER_TASK),
                rows.hessians.par_chunks(ROWS_PER_TASK),
            );
            let parts: Vec<_> = tasks.into_par_iter().map(sum_narrow_bins).collect();
            for part in parts.iter().flat_map(|part| part.iter()) {
                for (sums, terms) in histogram.iter_mut().zip(part) {
                    *sums = [sums[0] + f64::from(terms[0]), sums[1] + f64::from(terms[1])];
                }
            }
        }
        BinCodes::Wide(codes) => {
            for ((&code, &residual), &hessian) in
                codes.iter().zip(&rows.residuals).zip(&rows.hessians)
            {
                let sums = &mut histogram[code as usize];
                *sums = [sums[0] + f64::from(residual), sums[1] + f64::from(hessian)];
            }
        }
    }
    histogram
}

type NarrowHistograms = Box<[[[f32; 2]; 256]; INTERLEAVED_HISTOGRAMS]>;

fn sum_narrow_bins((codes, residuals, hessians): (&[u8], &[f32], &[f32])) -> NarrowHistograms {
    let mut histograms = Box::new([[[0f32; 2]; 256]; INTERLEAVED_HISTOGRAMS]);
    let mut add = |lane: usize, code: u8, residual: f32, hessian: f32| {
        let sums = &mut histograms[lane][usize::from(code)];
        *sums = [sums[0] + residual, sums[1] + hessian];
    };
    let (code_groups, rest) = codes.as_chunks::<INTERLEAVED_HISTOGRAMS>();
    let residual_groups = residuals.as_chunks::<INTERLEAVED_HISTOGRAMS>().0;
    let hessian_groups = hessians.as_chunks::<INTERLEAVED_HISTOGRAMS>().0;
    for ((codes, residuals), hessians) in
        code_groups.iter().zip(residual_groups).zip(hessian_groups)
    {
        for lane in 0..INTERLEAVED_HISTOGRAMS {
            add(lane, codes[lane], residuals[lane], hessians[lane]);
        }
    }
    (codes.len() - rest.len()..codes.len())
        .for_each(|r| add(0, codes[r], residuals[r], hessians[r]));
    histograms
}

/// Adds each row's bin's change to its margin, and moves its residual along its hessian.
pub fn add_bin_changes(feature: &Feature, changes: &[f64], rows: &mut RowState) {
    let mut table = Vec::from_iter(changes.iter().map(|&change| change as f32));
    table.resize(table.len().max(256), 0.0);
    match &feature.codes {
        BinCodes::Narrow(codes) => {
            let table = &table.as_chunks::<256>().0[0];
            add_changes(codes, |code| table[usize::from(code)], rows);
        }
        BinCodes::Wide(codes) => add_changes(codes, |code| table[code as usize], rows),
    }
}

fn add_changes<Code: Copy + Sync>(
    codes: &[Code],
    get_change: impl Fn(Code) -> f32 + Sync,
    rows: &mut RowState,
) {
    let tasks = (
        codes.par_chunks(ROWS_PER_TASK),
        rows.margins.par_chunks_mut(ROWS_PER_TASK),
        rows.residuals.par_chunks_mut(ROWS_PER_TASK),
        rows.hessians.par_chunks(ROWS_PER_TASK),
    );
    tasks.into_par_iter().for_each(|(codes, margins, residuals, hessians)| {
        const BATCH_SIZE: usize = 256;
        let mut changes = [0.0; BATCH_SIZE];
        for (start, codes) in (0..).step_by(BATCH_SIZE).zip(codes.chunks(BATCH_SIZE)) {
            // Apart from the arithmetic, because plain loads are faster than a vector gather.
            changes.iter_mut().zip(codes).for_each(|(change, &code)| *change = get_change(code));
            let rows =
                margins[start..].iter_mut().zip(&mut residuals[start..]).zip(&hessians[start..]);
            for (((margin, residual), hessian), change) in rows.zip(&changes) {
                *margin += change;
                *residual -= hessian * change;
            }
        }
    });
}
