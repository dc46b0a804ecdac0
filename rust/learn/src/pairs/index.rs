//! The spatial index: deduplicated rows, bucketed, with a k-d tree per bucket.

use lambdafair_model::ColumnType;
use rayon::prelude::*;

use super::SIMILARITY_THRESHOLD;
use super::coordinates::Coordinates;
use super::deduplicate::{assign_buckets, deduplicate_rows};
use super::distance::Axis;
use super::kd_tree::{KdNode, KdTreeBuilder};
use super::scores::Scores;
use crate::error::Result;
use crate::progress::ProgressMonitor;
use crate::simd::{LANES, collect_padded, max, min};
use crate::table::{ColumnValues, Table, find_min_max};

pub struct PairIndex {
    pub(super) axes: Vec<Axis>,
    /// Per axis, a padded list of points.
    pub(super) coordinates: Vec<Vec<f64>>,
    pub(super) nodes: Vec<KdNode>,
    /// The range of each node on each axis.
    pub(super) bounding_boxes: Vec<[f64; 2]>,
    /// Whether a node is small enough to be wholly similar to one point.
    pub(super) is_compact: Vec<bool>,
    /// Each leaf, with the root of the k-d tree to search for its neighbours.
    pub(super) leaves: Vec<[usize; 2]>,
    row_counts: Vec<u32>,
    /// Where each point's rows begin in `rows`, and then the end.
    starts: Vec<u32>,
    rows: Vec<u32>,
    is_bipartite: bool,
}

impl PairIndex {
    /// An index of similar pairs. Rows are merged only if their `scores` are equal too.
    pub fn new(table: Table, scores: Option<Scores>, monitor: &ProgressMonitor) -> Result<Self> {
        Self::with_split_row(table, scores, None, monitor)
    }

    /// With `split_row`, the search is bipartite: only pairs with `a < split_row <= b` count.
    pub fn with_split_row(
        table: Table,
        scores: Option<Scores>,
        split_row: Option<usize>,
        monitor: &ProgressMonitor,
    ) -> Result<Self> {
        let (mut axes, mut partition_columns) = (Vec::new(), Vec::new());
        for (column, values) in table.schema.columns().iter().zip(table.columns) {
            match column.kind {
                ColumnType::Categorical { weight, .. } if weight >= SIMILARITY_THRESHOLD => {
                    partition_columns.push(values)
                }
                ColumnType::Numeric { has_missing: true, .. } => {
                    partition_columns.push(values);
                    axes.push((Axis::new(&column.kind), values));
                }
                _ => axes.push((Axis::new(&column.kind), values)),
            }
        }
        let buckets = assign_buckets(&partition_columns, table.n_rows(), split_row);
        Self::build(&axes, scores, &buckets, split_row.is_some(), monitor)
    }

    /// An index for distances of any size, with unclipped numeric terms. The term between a missing
    /// and a present value is the column's scaled range, and at least 1.
    pub fn unclipped(table: Table, monitor: &ProgressMonitor) -> Result<Self> {
        let axis = |(column, values): (&lambdafair_model::Column, &ColumnValues)| {
            let mut axis = Axis::new(&column.kind);
            if let ColumnValues::Numeric(numeric) = values {
                let (low, high) = find_min_max(&numeric.to_contiguous());
                axis.cap = max((high - low) * axis.inverse_scale, 1.0);
            }
            axis
        };
        let columns = table.schema.columns().iter().zip(table.columns);
        let axes: Vec<_> = columns.map(axis).zip(table.columns).collect();
        Self::build(&axes, None, &assign_buckets(&[], table.n_rows(), None), false, monitor)
    }

    fn build(
        columns: &[(Axis, &ColumnValues)],
        scores: Option<Scores>,
        row_buckets: &[u64],
        is_bipartite: bool,
        monitor: &ProgressMonitor,
    ) -> Result<Self> {
        let axes: Vec<_> = columns.iter().map(|(axis, _)| *axis).collect();
        let coordinates = Coordinates::new(columns, scores, row_buckets.len());
        let mut merged = deduplicate_rows(row_buckets, &coordinates);
        let builder = KdTreeBuilder { axes: &axes, coordinates: &coordinates, monitor };
        let (mut buckets, mut rest, mut start) = (Vec::new(), merged.points.as_mut_slice(), 0);
        for sides in merged.buckets.chunk_by(|a, b| is_bipartite && a.0 ^ b.0 == 1) {
            for &(_, size) in sides {
                let bucket =
                    rest.split_off_mut(..size).expect("bucket sizes sum to the point count");
                let has_pairs = if is_bipartite { sides.len() == 2 } else { size > 1 };
                if has_pairs {
                    buckets.push((bucket, start));
                }
                start += size;
            }
        }
        let trees = buckets.into_par_iter().fold(Vec::new, |mut nodes, (bucket, start)| {
            builder.build(bucket, start, &mut nodes);
            nodes
        });
        let mut nodes = trees.collect::<Vec<_>>().concat();
        monitor.check_cancelled()?;
        drop(coordinates);

        let (mut leaves, mut roots, mut bucket_end) = (Vec::new(), Vec::new(), 0);
        for (id, node) in nodes.iter_mut().enumerate() {
            node.id = id;
            if node.start >= bucket_end {
                roots.push(id);
                bucket_end = node.end;
            }
            if node.points().len() <= LANES {
                leaves.push([id, roots.len() - 1]);
            }
        }
        // The two sides of a bucket are neighbours.
        leaves
            .iter_mut()
            .for_each(|[_, bucket]| *bucket = roots[*bucket ^ usize::from(is_bipartite)]);
        let points = &merged.points;
        let (mut starts, mut rows) = (vec![0], Vec::with_capacity(merged.rows.len()));
        for point in points {
            rows.extend(&merged.rows[point.start as usize..][..point.row_count as usize]);
            starts.push(rows.len() as u32);
        }
        let collect_axis = |(_, values): &(Axis, &ColumnValues)| {
            collect_padded(points.iter().map(|point| Axis::coordinate(values, point.row as usize)))
        };
        let mut pair_index = Self {
            axes,
            coordinates: columns.par_iter().map(collect_axis).collect(),
            row_counts: collect_padded(points.iter().map(|point| point.row_count)),
            bounding_boxes: Vec::new(),
            is_compact: Vec::new(),
            nodes,
            leaves,
            starts,
            rows,
            is_bipartite,
        };
        pair_index.bounding_boxes = pair_index.compute_node_ranges(&pair_index.coordinates);
        pair_index.is_compact =
            pair_index.nodes.iter().map(|node| pair_index.compute_diameter(node) < 2.0).collect();
        Ok(pair_index)
    }

    fn compute_diameter(&self, node: &KdNode) -> f64 {
        self.axes
            .iter()
            .zip(self.bounding_box(node))
            .map(|(axis, [low, high])| axis.distance_term(high - low))
            .sum()
    }

    #[inline(always)]
    pub(super) fn bounding_box(&self, node: &KdNode) -> &[[f64; 2]] {
        &self.bounding_boxes[node.id * self.axes.len()..][..self.axes.len()]
    }

    /// For each node in turn, the lowest and highest value in each list of points.
    pub fn compute_node_ranges(&self, lists: &[Vec<f64>]) -> Vec<[f64; 2]> {
        let width = lists.len();
        let mut ranges = vec![[0.0; 2]; self.nodes.len() * width];
        let join = |a: [f64; 2], b: [f64; 2]| [min(a[0], b[0]), max(a[1], b[1])];
        for node in self.nodes.iter().rev() {
            for (index, list) in lists.iter().enumerate() {
                ranges[node.id * width + index] = match node.children() {
                    Some([a, b]) => join(ranges[a * width + index], ranges[b * width + index]),
                    None => (list[node.points()].iter())
                        .fold([list[node.start]; 2], |range, &value| join(range, [value; 2])),
                };
            }
        }
        ranges
    }

    pub fn n_points(&self) -> usize {
        self.starts.len() - 1
    }

    /// The rows merged into a point, in ascending order.
    #[inline]
    pub fn rows(&self, point: usize) -> &[u32] {
        &self.rows[self.starts[point] as usize..self.starts[point + 1] as usize]
    }

    /// A value per point, padded, taken from the point's first row.
    pub fn map_points<T: Default + Clone>(&self, of_row: impl Fn(usize) -> T) -> Vec<T> {
        collect_padded((0..self.n_points()).map(|point| of_row(self.rows(point)[0] as usize)))
    }

    /// The number of rows in each point, padded.
    #[inline(always)]
    pub fn row_counts(&self) -> &[u32] {
        &self.row_counts
    }

    #[inline(always)]
    pub fn count_rows_in(&self, node: &KdNode) -> u32 {
        self.starts[node.end] - self.starts[node.start]
    }

    /// How many partners each of a point's rows has within the point.
    pub fn count_duplicates(&self, point: usize) -> u32 {
        if self.is_bipartite { 0 } else { self.row_counts[point] - 1 }
    }

    /// Pairs of rows within one point. They are similar, never violate, and are not visited.
    pub fn count_duplicate_pairs(&self) -> u64 {
        let pairs =
            |point| u64::from(self.row_counts[point]) * u64::from(self.count_duplicates(point)) / 2;
        (0..self.n_points()).map(pairs).sum()
    }
}
