//! The class weights of a node's rows, per bin of a column.

use super::Sample;
use super::binning::{BinCodes, BinnedColumn};

/// Columns counted in one pass. Their sums are independent, so the processor overlaps them.
pub const COLUMNS_PER_BATCH: usize = 4;

/// One class in one bin: its weight, then its row count if that differs. One instruction adds both.
type Cell<const PARTS: usize> = [f64; PARTS];

/// The non-empty bins in ascending order. Each has a weight sum per class, then a row count.
#[derive(Default)]
pub struct Histogram {
    pub bins: Vec<u32>,
    sums: Vec<f64>,
    width: usize,
}

impl Histogram {
    #[inline]
    pub fn class_weight_sums(&self, index: usize) -> &[f64] {
        &self.sums[index * self.width..][..self.width]
    }

    /// The bin indices, sorted by the fraction of `class`.
    pub fn argsort_by_class(&self, class: usize) -> Vec<usize> {
        let compute_fraction =
            |bin_sums: &[f64]| bin_sums[class] / bin_sums[..self.width - 1].iter().sum::<f64>();
        let fractions: Vec<_> = self.sums.chunks(self.width).map(compute_fraction).collect();
        let mut order: Vec<_> = (0..self.bins.len()).collect();
        order.sort_by(|&a, &b| fractions[a].total_cmp(&fractions[b]));
        order
    }

    /// Merges the bins of under `min_count` rows into the first, and returns each bin's new index.
    /// `None` if that merges nothing, or everything.
    pub fn pool_small_bins(&self, min_count: f64) -> Option<(Self, Vec<usize>)> {
        let mut pooled = Self { bins: vec![0], sums: vec![0.0; self.width], width: self.width };
        let mut pooled_indices = vec![0; self.bins.len()];
        for (pooled_index, bin_sums) in pooled_indices.iter_mut().zip(self.sums.chunks(self.width))
        {
            if bin_sums[self.width - 1] < min_count {
                pooled.sums.iter_mut().zip(bin_sums).for_each(|(sum, term)| *sum += term);
            } else {
                *pooled_index = pooled.bins.len();
                pooled.bins.push(*pooled_index as u32);
                pooled.sums.extend(bin_sums);
            }
        }
        (2..self.bins.len()).contains(&pooled.bins.len()).then_some((pooled, pooled_indices))
    }

    /// One histogram per column. `weighted` may be false if every weight is 1.
    pub fn build_for_columns(
        columns: &[&BinnedColumn],
        samples: &[Sample],
        n_classes: usize,
        weighted: bool,
    ) -> Vec<Self> {
        match weighted {
            true => Self::accumulate::<2>(columns, samples, n_classes),
            false => Self::accumulate::<1>(columns, samples, n_classes),
        }
    }

    fn accumulate<const PARTS: usize>(
        columns: &[&BinnedColumn],
        samples: &[Sample],
        n_classes: usize,
    ) -> Vec<Self> {
        let is_sparse = |column: &BinnedColumn| column.n_bins > 8 * samples.len();
        let n_cells = |column| if is_sparse(column) { 0 } else { column.n_bins * n_classes };
        let mut dense = Vec::from_iter(columns.iter().map(|c| vec![[0.0; PARTS]; n_cells(c)]));
        let mut narrow = Vec::new();
        for (column, cells) in columns.iter().zip(&mut dense).filter(|(c, _)| !is_sparse(c)) {
            match &column.codes {
                BinCodes::Narrow(codes) => narrow.push((codes.as_slice(), cells.as_mut_slice())),
                BinCodes::Wide(codes) => {
                    accumulate_columns::<_, 1, _>(&mut [(codes, cells)], samples, n_classes)
                }
            }
        }
        for group in narrow.chunks_mut(COLUMNS_PER_BATCH) {
            match group.len() {
                1 => accumulate_columns::<_, 1, _>(group, samples, n_classes),
                2 => accumulate_columns::<_, 2, _>(group, samples, n_classes),
                3 => accumulate_columns::<_, 3, _>(group, samples, n_classes),
                _ => accumulate_columns::<_, COLUMNS_PER_BATCH, _>(group, samples, n_classes),
            }
        }
        let finish = |(column, cells): (&&BinnedColumn, Vec<_>)| match n_classes {
            _ if is_sparse(column) => Self::build_sparse(column, samples, n_classes + 1),
            2 => Self::compact(&cells, 2),
            _ => Self::compact(&cells, n_classes),
        };
        columns.iter().zip(dense).map(finish).collect()
    }

    /// Inlined, so that the loops unroll where the number of classes is a constant.
    #[inline(always)]
    fn compact<const PARTS: usize>(cells: &[Cell<PARTS>], n_classes: usize) -> Self {
        let (n_bins, width) = (cells.len() / n_classes, n_classes + 1);
        let (mut bins, mut sums, mut kept) = (vec![0; n_bins], vec![0.0; n_bins * width], 0);
        // Each is written, and kept only if occupied, which spares an unpredictable branch.
        for (cells, bin) in cells.chunks_exact(n_classes).zip(0..) {
            let bin_sums = &mut sums[kept * width..][..width];
            bin_sums.iter_mut().zip(cells).for_each(|(weight, cell)| *weight = cell[0]);
            bin_sums[n_classes] = cells.iter().map(|cell| cell[PARTS - 1]).sum();
            bins[kept] = bin;
            kept += usize::from(bin_sums[n_classes] > 0.0);
        }
        bins.truncate(kept);
        sums.truncate(kept * width);
        Self { bins, sums, width }
    }

    /// For nodes with far fewer rows than the column has bins.
    fn build_sparse(column: &BinnedColumn, samples: &[Sample], width: usize) -> Self {
        let key = |(sample, index): (&Sample, u64)| (column.bin(sample.row) as u64) << 32 | index;
        let mut keys: Vec<_> = samples.iter().zip(0..).map(key).collect();
        keys.sort_unstable();
        let (mut bins, mut sums) = (Vec::new(), vec![0.0; samples.len() * width]);
        let runs = keys.chunk_by(|a, b| a >> 32 == b >> 32);
        for (run, bin_sums) in runs.zip(sums.chunks_mut(width)) {
            bins.push((run[0] >> 32) as u32);
            for sample in run.iter().map(|&key| &samples[key as u32 as usize]) {
                bin_sums[sample.class as usize] += sample.weight;
            }
            bin_sums[width - 1] = run.len() as f64;
        }
        Self { bins, sums, width }
    }
}

fn accumulate_columns<Code: Copy + Into<u32>, const N: usize, const PARTS: usize>(
    columns: &mut [(&[Code], &mut [Cell<PARTS>])],
    samples: &[Sample],
    n_classes: usize,
) {
    let mut columns = columns.iter_mut();
    let mut columns: [_; N] = std::array::from_fn(|_| {
        let (codes, cells) = columns.next().expect("the caller passes N columns");
        (*codes, &mut **cells)
    });
    for &Sample { row, class, weight } in samples {
        for (codes, cells) in &mut columns {
            let bin = codes[row as usize].into() as usize;
            let cell = &mut cells[bin * n_classes + class as usize];
            *cell = std::array::from_fn(|part| cell[part] + [weight, 1.0][part]);
        }
    }
}
