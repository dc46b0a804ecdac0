//! Models whose probabilities differ by no more than the distance, for every two inputs.
//!
//! # Scoring
//!
//! A row enters the root of each [`SoftTree`] with mass 1. Every branch has two children, and its
//! [`Gate`] gives a weight `g` in `[0, 1]` from the row's value in the split's column alone. The
//! second child receives `mass * g` and the first the rest. So a leaf's mass is the product of one
//! factor per node on its path, and a tree outputs `Σ mass(leaf) * values(leaf)`, a number per
//! class. The [`Link`] maps the sum of the intercept, the [`Term`]s and the trees' outputs to
//! probabilities.
//!
//! # The guarantee
//!
//! The form alone guarantees nothing. [`Certificate::prove`] bounds each column's slope from the
//! gates, leaves and terms, and no [`Model`](crate::Model) is built or loaded unless every bound is
//! within the distance and every monotone direction holds.

mod additive;
mod certificate;
mod kernel;
mod link;
mod lipschitz;
mod plan;
mod soft_tree;

use serde::{Deserialize, Serialize};

pub use additive::{Shape, Term};
pub use certificate::{Certificate, FeatureBound};
#[cfg(feature = "training")]
pub use kernel::{LANES, Lanes};
#[cfg(not(feature = "training"))]
pub(crate) use kernel::{LANES, Lanes};
#[cfg(feature = "training")]
pub use link::Knee;
pub use link::Link;
#[cfg(feature = "training")]
pub use lipschitz::{GateBounds, Interval, NodeBounds, SlopeSegment};
pub(crate) use plan::ScoringPlan;
pub use soft_tree::{Gate, SoftTree};

use self::link::PreparedLink;
use crate::error::{Result, require};
use crate::output::OutputMetric;
use crate::rows::Rows;
use crate::schema::Schema;
use crate::tree::Node;
use crate::tree::hard_tree::check_probabilities;

/// The largest sum of the parts' largest absolute values, which keeps rounding far below 1e-9.
const MAX_RAW_OUTPUT: f64 = 1e5;
/// Below this the margins of a capped link would exceed [`MAX_RAW_OUTPUT`].
const MIN_LINK_SLOPE: f64 = 1e-5;
/// Fewer rows than this are scored one by one, which gives the same bits.
const MIN_VECTORIZED_ROWS: usize = 4;

/// An intercept, additive terms and soft trees, whose raw outputs add up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certified {
    /// How the raw outputs become probabilities.
    pub link: Link,
    /// A scorecard has none.
    pub trees: Vec<SoftTree>,
    /// One per class, or empty for zeros.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intercept: Vec<f64>,
    /// The additive part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<Term>,
    /// Per column, 1 if the second of two classes may only get more probable as the value rises,
    /// -1 if only less, and otherwise 0. Empty for no constraint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub monotonic: Vec<i8>,
    /// Probabilities are clipped to this far from 0 and 1, which rounding could otherwise reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_probability: Option<f64>,
}

impl Certified {
    /// A model of trees alone.
    pub fn from_trees(link: Link, trees: Vec<SoftTree>) -> Self {
        let (intercept, terms, monotonic) = Default::default();
        Self { link, trees, intercept, terms, monotonic, min_probability: None }
    }

    /// The number of raw outputs.
    pub fn n_classes(&self) -> usize {
        self.trees.first().map_or(self.intercept.len(), SoftTree::n_classes)
    }

    /// The model's claims under this output metric.
    pub fn get_certificate(&self, output: OutputMetric) -> Certificate<'_> {
        Certificate { output, monotonic: &self.monotonic }
    }

    /// Per column, [`FeatureBound::lipschitz`] for probabilities.
    pub fn compute_lipschitz_bounds(&self, schema: &Schema) -> Vec<f64> {
        let bounds = self.get_certificate(OutputMetric::Probability).prove(self, schema);
        bounds.iter().map(|bound| bound.lipschitz).collect()
    }

    /// Per column, the largest width of a gate's ramp or between a term's knots.
    fn find_widest_ramps(&self, n_columns: usize) -> Vec<f64> {
        let mut widths = vec![0f64; n_columns];
        for tree in &self.trees {
            for (node, gate) in tree.tree().nodes().iter().zip(tree.gates()) {
                if let (Node::Branch(split, _), Some(Gate::Ramp { from, to })) = (node, gate) {
                    widths[split.column] = widths[split.column].max(to - from);
                }
            }
        }
        for Term { column, shape, .. } in &self.terms {
            if let Shape::Numeric { knots, .. } = shape {
                widths[*column] = widths[*column].max(knots[knots.len() - 1] - knots[0]);
            }
        }
        widths
    }

    pub(crate) fn check(
        &self,
        schema: &Schema,
        n_classes: usize,
        output: OutputMetric,
    ) -> Result<()> {
        require(!self.trees.is_empty() || !self.intercept.is_empty(), "it has no tree")?;
        let is_complete = [0, n_classes].contains(&self.intercept.len());
        require(is_complete, "the intercept needs one value per class")?;
        self.trees.iter().try_for_each(|tree| tree.check(schema, n_classes))?;
        self.terms.iter().try_for_each(|term| term.check(schema, n_classes))?;
        let is_negligible = |floor: f64| (0.0..=1e-12).contains(&floor) && n_classes > 1;
        require(self.min_probability.is_none_or(is_negligible), "min_probability is too large")?;
        self.check_link(n_classes)?;
        let get_max = |values: &[f64]| values.iter().fold(0.0, |max, value| value.abs().max(max));
        let total = self.intercept.iter().map(|value| value.abs()).sum::<f64>()
            + self.trees.iter().map(|tree| get_max(tree.values())).sum::<f64>()
            + self.terms.iter().map(|term| get_max(&term.shape.compute_range())).sum::<f64>();
        require(total <= MAX_RAW_OUTPUT, "leaves are too large")?;
        self.get_certificate(output).check(self, schema)
    }

    fn check_link(&self, n_classes: usize) -> Result<()> {
        match (self.link, &self.trees[..]) {
            (Link::Softmax, _) => Ok(()),
            (Link::Capped { slope }, _) => require(
                n_classes == 2 && (MIN_LINK_SLOPE..0.25).contains(&slope),
                "the capped link needs two classes and a slope below 0.25",
            ),
            (Link::Identity, [tree]) if self.terms.is_empty() && self.intercept.is_empty() => {
                check_probabilities(tree.values(), tree.tree().n_leaves(), n_classes)?;
                // The proof takes what one class gains for what the others lose.
                let is_normalized = |leaf: &[f64]| (leaf.iter().sum::<f64>() - 1.0).abs() < 1e-13;
                require(
                    tree.values().chunks(n_classes).all(is_normalized),
                    "probabilities do not add up to 1",
                )
            }
            (Link::Identity, _) => require(false, "the identity link takes one tree"),
        }
    }

    /// Writes the raw outputs of a block of rows to `sums`, which holds one entry per class.
    #[inline(always)]
    pub(crate) fn compute_raw_outputs<const N: usize>(
        &self,
        block: &[Lanes<N>],
        stack: &mut Vec<Lanes<N>>,
        sums: &mut [Lanes<N>],
    ) {
        for (class, sum) in sums.iter_mut().enumerate() {
            *sum = Lanes([self.intercept.get(class).copied().unwrap_or(0.0); N]);
        }
        for Term { column, class, shape } in &self.terms {
            sums[*class].add_scaled(&Lanes(shape.evaluate_lanes(&block[*column].0)), 1.0);
        }
        for tree in &self.trees {
            tree.add_raw_outputs(block, stack, sums);
        }
    }

    /// Scores any model; one that has a [`ScoringPlan`] is scored by that.
    pub(crate) fn score(&self, rows: Rows, n_columns: usize, n_classes: usize, out: &mut [f64]) {
        let remainder = rows.len() % LANES;
        let vectorized_count =
            rows.len() - if remainder < MIN_VECTORIZED_ROWS { remainder } else { 0 };
        let (vectorized, scalar) =
            out[..rows.len() * n_classes].split_at_mut(vectorized_count * n_classes);
        if !vectorized.is_empty() {
            crate::simd::run_vectorized(
                #[inline(always)]
                || self.score_from::<LANES>(rows, 0, n_columns, n_classes, vectorized),
            );
        }
        self.score_from::<1>(rows, vectorized_count, n_columns, n_classes, scalar);
    }

    fn prepare_link(&self) -> PreparedLink {
        PreparedLink::new(self.link, self.min_probability)
    }

    #[inline(always)]
    fn score_from<const N: usize>(
        &self,
        rows: Rows,
        start: usize,
        n_columns: usize,
        n_classes: usize,
        out: &mut [f64],
    ) {
        let mut block = vec![Lanes([0.0; N]); n_columns];
        let mut sums = vec![Lanes([0.0; N]); n_classes];
        let (mut stack, link) = (Vec::new(), self.prepare_link());
        for (start, out) in (start..).step_by(N).zip(out.chunks_mut(N * n_classes)) {
            let len = out.len() / n_classes;
            for (column, lanes) in block.iter_mut().enumerate() {
                (0..len).for_each(|lane| lanes.0[lane] = rows.get(start + lane, column));
            }
            self.compute_raw_outputs(&block, &mut stack, &mut sums);
            for (lane, row) in out.chunks_mut(n_classes).enumerate() {
                row.iter_mut().zip(&sums).for_each(|(score, sums)| *score = sums.0[lane]);
                link.apply(row);
            }
        }
    }
}
