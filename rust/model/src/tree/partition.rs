//! Routing of a large column-major batch node by node, by partitioning its row indices.
//!
//! A node's rule stays in registers while its rows stream past, and a row stops at its leaf's depth.

use super::flat::FlatTree;
use crate::rows::Rows;

/// With fewer rows per node, the loops are too short to pay for their mispredicted exits.
const MIN_ROWS_PER_NODE: usize = 2;
const MIN_ROWS: usize = 256;

impl FlatTree {
    pub(super) fn prefers_partitioning(&self, rows: Rows) -> bool {
        let min_rows = MIN_ROWS.max(MIN_ROWS_PER_NODE * self.flat_nodes.len());
        self.is_binary && rows.is_column_major() && (min_rows..1 << 31).contains(&rows.len())
    }

    pub(super) fn route_by_partitioning(&self, rows: Rows, mut on_leaf: impl FnMut(usize, usize)) {
        // The row indices of the nodes at even depths, and at odd depths.
        let mut buffers = [Vec::from_iter(0..rows.len() as u32), vec![0; rows.len()]];
        let mut pending = vec![(0, false, 0..rows.len())];
        while let Some((node_index, is_odd, range)) = pending.pop() {
            let (node, [even, odd]) = (&self.flat_nodes[node_index as usize], &mut buffers);
            let (from, to) = if is_odd { (odd, even) } else { (even, odd) };
            let (from, to) = (&from[range.clone()], &mut to[range.clone()]);
            let [first, second] = node.children;
            if first == second {
                from.iter().for_each(|&row| on_leaf(row as usize, node.leaf as usize));
                continue;
            }
            let values = rows.get_column(node.column as usize);
            let first_count = if node.table > 0 {
                let table = &self.tables[node.table as usize..][..=node.last_code as usize];
                // Adding 2^52 leaves an integer in the low bits, faster than a saturating cast.
                let get_code = |value: f64| (value + 4_503_599_627_370_496.0).to_bits() as u32;
                partition_rows(from, to, |row| {
                    table[(get_code(values[row]) as usize).min(table.len() - 1)] != 0
                })
            } else {
                let (sign, threshold) = (node.sign, node.threshold);
                partition_rows(from, to, |row| values[row] * sign > threshold)
            };
            let middle = range.start + first_count;
            for (child, range) in [(second, middle..range.end), (first, range.start..middle)] {
                if !range.is_empty() {
                    pending.push((child, !is_odd, range));
                }
            }
        }
    }
}

/// Copies `from` to `to`, with the rows for which `is_second` is false in front; returns their count.
#[inline(never)]
fn partition_rows(from: &[u32], to: &mut [u32], is_second: impl Fn(usize) -> bool) -> usize {
    let (mut first_count, mut remaining) = (0, from.len());
    for rows in from.chunks(64) {
        // A separate loop, so that no load waits for a store whose address depends on a test.
        let test = |mask: u64, &row: &u32| 2 * mask + u64::from(!is_second(row as usize));
        let mut first_mask = rows.iter().rev().fold(0, test);
        for &row in rows {
            // Each row is written to both ends and kept at one, which spares an unpredictable branch.
            remaining -= 1;
            to[first_count + remaining] = row;
            to[first_count] = row;
            first_count += (first_mask & 1) as usize;
            first_mask >>= 1;
        }
    }
    first_count
}
