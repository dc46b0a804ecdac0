//! The initial gate of a split, and the rounding of ramp ends.

use lambdafair_model::{ColumnType, Gate, Node, Rule, Split, Tree};

use crate::grow::Grower;
use crate::table::{ColumnValues, Table};

/// Ramps end within this of 0, so that no width overflows.
const MAX_RAMP_END: f64 = f64::MAX / 8.0;
/// A ramp's initial width, in scales. Narrower ones would pass, but generalize worse.
const INITIAL_RAMP_WIDTH: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct GateBuilder<'a> {
    pub table: Table<'a>,
    pub grower: &'a Grower<'a>,
}

impl GateBuilder<'_> {
    /// One per node, with `None` for a leaf.
    pub fn build_gates(&self, tree: &Tree) -> Vec<Option<Gate>> {
        let build = |node: &Node| match node {
            Node::Leaf(_) => None,
            Node::Branch(split, _) => Some(self.build_gate(split)),
        };
        tree.nodes().iter().map(build).collect()
    }

    /// A gate whose right weight changes by no more than the distance.
    fn build_gate(&self, Split { column, rule }: &Split) -> Gate {
        match (rule, &self.table.schema.columns()[*column].kind, &self.table.columns[*column]) {
            (&Rule::Threshold { at, .. }, &ColumnType::Numeric { scale, .. }, _)
                if at != Rule::MISSING_ONLY_THRESHOLD =>
            {
                build_ramp(at, self.compute_ramp_ends(*column, at, INITIAL_RAMP_WIDTH * scale))
            }
            (
                Rule::Categories { branches, otherwise },
                &ColumnType::Categorical { weight, .. },
                ColumnValues::Categorical(values),
            ) if weight < 1.0 => {
                // As if the category were redrawn from the training rows with probability 1 − weight.
                let listed = branches.iter().flatten().map(|&code| values.counts()[code as usize]);
                let listed = listed.sum::<usize>() as f64 / values.codes().len() as f64;
                let right_fraction = if *otherwise == 0 { listed } else { 1.0 - listed };
                let low = (1.0 - weight) * right_fraction;
                Gate::Step { low, high: (low + weight).min(1.0) }
            }
            _ => Gate::HARD,
        }
    }

    /// The ends of a ramp around the threshold `at`, at least `width` apart.
    fn compute_ramp_ends(&self, column: usize, at: f64, width: f64) -> [f64; 2] {
        let ranges = self.grower.bin_ranges(column);
        let (lowest, highest) = (ranges[0][0], ranges[ranges.len() - 1][1]);
        // Slope beyond the data is wasted, so the ramp is moved inside.
        let from = (at - width / 2.0).min(highest - width).max(lowest);
        // An interval without training values is included whole, which flattens the ramp at no loss.
        let next = ranges.partition_point(|range| range[1] <= at).clamp(1, ranges.len() - 1);
        [from.min(ranges[next - 1][1]), (from + width).max(ranges[next][0])]
    }
}

/// A ramp that reaches at least to `ends`, rounded so that rules can print them in full.
///
/// An end near `threshold` keeps more digits: on a ramp far wider than the data, that end alone
/// sets the rows' right weights.
pub fn build_ramp(threshold: f64, ends: [f64; 2]) -> Gate {
    let ends = ends.map(|end| end.clamp(-MAX_RAMP_END, MAX_RAMP_END));
    let [from, to] = [0, 1].map(|side| {
        let resolution = ((ends[side] - threshold).abs() / 10.0).max((ends[1] - ends[0]) / 200.0);
        round_outward(ends, resolution)[side]
    });
    Gate::Ramp { from, to: to.max(from.next_up()).max(from + 4.0 * f64::MIN_POSITIVE) }
}

/// Rounds to multiples of the largest power of ten up to `resolution`.
pub fn round_outward(ends: [f64; 2], resolution: f64) -> [f64; 2] {
    let [from, to] = ends.map(|end| end.clamp(-MAX_RAMP_END, MAX_RAMP_END));
    let exponent = resolution.log10().clamp(-300.0, 300.0).floor() as i32;
    let power = 10f64.powi(exponent.abs());
    let round = |end: f64, direction: fn(f64) -> f64| {
        let rounded = match exponent < 0 {
            true => direction(end * power) / power,
            false => direction(end / power) * power,
        };
        if rounded.is_finite() { rounded + 0.0 } else { end }
    };
    [round(from, f64::floor), round(to, f64::ceil)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_ramp_rounds_outward_and_keeps_the_ends_apart() {
        let ramp = |from, to| Gate::Ramp { from, to };
        assert_eq!(build_ramp(45_000.0, [38_012.3, 51_977.0]), ramp(38_000.0, 52_000.0));
        assert_eq!(build_ramp(0.3, [0.1234, 0.4321]), ramp(0.12, 0.44));
        assert_eq!(build_ramp(30.0, [27.3, 512.0]), ramp(27.0, 520.0));
        for ends in [[1e18; 2], [0.0, 5e-324], [f64::MIN, f64::MAX], [f64::MAX; 2]] {
            let Gate::Ramp { from, to } = build_ramp(ends[0], ends) else { unreachable!() };
            assert!(from < to && (to - from).is_normal());
        }
    }
}
