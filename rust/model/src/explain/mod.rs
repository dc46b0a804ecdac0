//! Shapley values: each column's contribution to the difference between a score and the base.

mod direction;
mod quadrature;
mod reasons;
mod tree_shap;
mod wording;

use std::sync::OnceLock;

pub use self::direction::Direction;
use self::direction::{ColumnUsage, find_column_usage};
pub use self::reasons::{Reason, ReasonCodes};
use self::tree_shap::{Stack, TreeShap, build_lanes};
use crate::certified::{Gate, Lanes, Link, Term};
use crate::error::{Error, Result};
use crate::model::{Model, Predictor};
use crate::rows::Rows;
use crate::tree::Tree;

/// Smaller effects are rounding error, and are set to 0.
const MIN_EFFECT: f64 = 1e-14;
/// Between closer margins, a link's derivative is more exact than its secant.
const MIN_SECANT_WIDTH: f64 = 1e-7;
/// An effect up to this fraction of the main reason's is not a reason.
const MIN_REASON_FRACTION: f64 = 0.01;
/// Rows that are explained together. Fewer than a quarter as many go one by one, to the same bits.
const BATCH_SIZE: usize = 16;

/// One row's probability of one class, split among the columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Explanation<'a> {
    /// The probability before anything is known of the row.
    pub base: f64,
    /// The row's probability: `base` plus all effects, to within rounding.
    pub score: f64,
    /// One for each column that the model reads, the largest effect in either direction first.
    pub contributions: Vec<Contribution<'a>>,
}

/// One column's contribution to a probability.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Contribution<'a> {
    /// The column's name.
    pub column: &'a str,
    /// How far the row's value raised the probability; negative if it lowered it.
    pub effect: f64,
}

impl<'a> Explanation<'a> {
    /// The contributions that [`rank_reasons`] selects, in its order. If the explained class is the
    /// favourable one, these are the reasons for an adverse decision;
    /// [`Scores::find_reasons`](crate::Scores::find_reasons) also words and groups them.
    pub fn reasons(&self) -> impl Iterator<Item = &Contribution<'a>> {
        let effects: Vec<_> = self.contributions.iter().map(|c| c.effect).collect();
        rank_reasons(&effects).into_iter().map(|index| &self.contributions[index])
    }
}

/// The indices of the negative `effects` that exceed a hundredth of the most negative one in
/// magnitude, most negative first. Equal effects keep their order.
pub fn rank_reasons(effects: &[f64]) -> Vec<usize> {
    let threshold = MIN_REASON_FRACTION * effects.iter().copied().fold(0.0, f64::min);
    let mut indices: Vec<_> = (0..effects.len()).filter(|&i| effects[i] < threshold).collect();
    indices.sort_by(|&a, &b| effects[a].total_cmp(&effects[b]));
    indices
}

/// Explains a tree model's scores by Shapley values, from [`Model::explainer`].
///
/// A split on a column that is not known divides the row as it divided the training weight. Where
/// trees add up log-odds, the values are those of the log-odds, scaled to the probability.
#[derive(Debug, Clone, Copy)]
pub struct Explainer<'m> {
    model: &'m Model,
    state: &'m ExplainerState,
}

#[derive(Debug, Clone)]
struct ExplainerState {
    link: Link,
    paths: Vec<TreeShap>,
    /// Per class, the trees' summed mean outputs, and the probability that they give.
    expected_sums: Vec<f64>,
    base: Vec<f64>,
    column_usage: Vec<ColumnUsage>,
}

/// Built on first use. It is derived from the model, so it is never compared.
#[derive(Debug, Clone, Default)]
pub(crate) struct Cache(OnceLock<Option<ExplainerState>>);

impl PartialEq for Cache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A hard or a soft tree.
struct ExplainedTree<'m> {
    tree: &'m Tree,
    gates: &'m [Option<Gate>],
    values: &'m [f64],
    weights: &'m [f64],
}

fn get_trees(predictor: &Predictor) -> Option<(Link, Vec<ExplainedTree<'_>>)> {
    if let Some(hard) = predictor.hard_tree() {
        let (tree, values, weights) = (&hard.tree, &hard.probabilities, &hard.weights);
        return Some((Link::Identity, vec![ExplainedTree { tree, gates: &[], values, weights }]));
    }
    let Predictor::Certified(certified) = predictor else { return None };
    let trees = certified.trees.iter().map(|soft| ExplainedTree {
        tree: soft.tree(),
        gates: soft.gates(),
        values: soft.values(),
        weights: soft.weights(),
    });
    Some((certified.link, trees.collect()))
}

impl Model {
    /// The explainer of a tree model. The first call prepares it, and later ones are free.
    ///
    /// # Errors
    /// If the model is not made of trees, or one path splits on more than
    /// [`MAX_EXPLAINED_COLUMNS`](crate::limits::MAX_EXPLAINED_COLUMNS) columns.
    pub fn explainer(&self) -> Result<Explainer<'_>> {
        let state = self.explainer_cache.0.get_or_init(|| self.prepare()).as_ref();
        Ok(Explainer { model: self, state: state.ok_or(Error::Unexplainable)? })
    }

    fn prepare(&self) -> Option<ExplainerState> {
        let (link, trees) = get_trees(self.predictor())?;
        let paths = trees.iter().map(|tree| TreeShap::new(tree.tree, tree.weights));
        let paths: Vec<_> = paths.collect::<Option<_>>()?;
        let mut expected_sums = match self.predictor() {
            Predictor::Certified(certified) => certified.intercept.clone(),
            _ => Vec::new(),
        };
        expected_sums.resize(self.n_classes(), 0.0);
        for (tree, paths) in trees.iter().zip(&paths) {
            for (leaf, fraction) in tree.values.chunks(self.n_classes()).zip(&paths.leaf_fractions)
            {
                expected_sums
                    .iter_mut()
                    .zip(leaf)
                    .for_each(|(sum, value)| *sum += fraction * value);
            }
        }
        let mut base = expected_sums.clone();
        link.apply(&mut base);
        Some(ExplainerState {
            link,
            paths,
            expected_sums,
            base,
            column_usage: find_column_usage(self),
        })
    }
}

impl<'m> Explainer<'m> {
    /// The probability of each class before anything is known of a row.
    pub fn base(&self) -> &'m [f64] {
        &self.state.base
    }

    /// Writes, row by row, each column's effect on the probability of that row's entry in `classes`.
    ///
    /// # Panics
    /// If a class does not exist, the rows are narrower than the schema, or a slice is too short.
    pub fn explain_encoded(&self, rows: Rows, classes: &[usize], effects: &mut [f64]) {
        let effects = &mut effects[..rows.len() * self.model.schema().columns().len()];
        if rows.len() < BATCH_SIZE / 4 {
            return self.explain_blocks::<1>(rows, classes, effects);
        }
        crate::simd::run_vectorized(
            #[inline(always)]
            || self.explain_blocks::<BATCH_SIZE>(rows, classes, effects),
        );
    }

    #[inline(always)]
    fn explain_blocks<const N: usize>(&self, rows: Rows, classes: &[usize], out: &mut [f64]) {
        let (width, zeros) = (self.model.schema().columns().len(), Lanes([0.0; N]));
        let trees = get_trees(self.model.predictor()).map_or(Vec::new(), |(_, trees)| trees);
        let (mut block, mut effects) = (vec![zeros; width], vec![zeros; width]);
        let (mut class_weights, mut stack) =
            (vec![zeros; self.model.n_classes()], Stack::default());
        for (start, out) in (0..).step_by(N).zip(out.chunks_mut(N * width)) {
            let classes = &classes[start..][..out.len() / width];
            for (column, values) in block.iter_mut().enumerate() {
                *values = build_lanes(|lane| rows.get(start + lane.min(classes.len() - 1), column));
            }
            self.set_class_weights(&block, classes, &mut class_weights);
            effects.fill(zeros);
            for (tree, paths) in trees.iter().zip(&self.state.paths) {
                paths.add_effects(tree, &block, &class_weights, &mut stack, &mut effects);
            }
            if let Predictor::Certified(certified) = self.model.predictor() {
                for Term { column, class, shape } in &certified.terms {
                    let (values, weights) =
                        (shape.evaluate_lanes(&block[*column].0), &class_weights[*class].0);
                    let term = build_lanes(|lane| weights[lane] * values[lane]);
                    effects[*column].add_scaled(&term, 1.0);
                }
            }
            for (lane, row) in out.chunks_mut(width).enumerate() {
                for (to, effect) in row.iter_mut().zip(effects.iter().map(|lanes| lanes.0[lane])) {
                    *to = if effect.abs() < MIN_EFFECT { 0.0 } else { effect };
                }
            }
        }
    }

    /// The weight of each class's leaf value in the probability that is explained for a row.
    ///
    /// Under a softmax that goes from the base `p` to the row's `q`, with `L` the logarithmic mean,
    /// `q[c] - p[c] = Σ L(p[k] q[c], q[k] p[c]) * (change in the log-odds of c against k)` exactly.
    #[inline(always)]
    fn set_class_weights<const N: usize>(
        &self,
        block: &[Lanes<N>],
        classes: &[usize],
        class_weights: &mut [Lanes<N>],
    ) {
        let ExplainerState { link, expected_sums, base, .. } = self.state;
        class_weights.fill(Lanes([0.0; N]));
        let (Predictor::Certified(forest), Link::Softmax | Link::Capped { .. }) =
            (self.model.predictor(), link)
        else {
            return classes
                .iter()
                .enumerate()
                .for_each(|(lane, &class)| class_weights[class].0[lane] = 1.0);
        };
        let (mut sums, mut stack, mut scores) = (class_weights.to_vec(), Vec::new(), base.clone());
        forest.compute_raw_outputs(block, &mut stack, &mut sums);
        for (lane, &class) in classes.iter().enumerate() {
            scores.iter_mut().zip(&sums).for_each(|(score, sum)| *score = sum.0[lane]);
            link.apply(&mut scores);
            let change = |k: usize| sums[k].0[lane] - expected_sums[k];
            for other in (0..base.len()).filter(|&other| other != class) {
                let larger = (base[other] * scores[class]).max(scores[other] * base[class]);
                let log_ratio = (change(class) - change(other)).abs().max(f64::MIN_POSITIVE);
                let mean = match *link {
                    Link::Capped { .. } if log_ratio > MIN_SECANT_WIDTH => {
                        (scores[1] - base[1]).abs() / log_ratio
                    }
                    Link::Capped { slope } => slope.min(larger),
                    _ => larger * (-libm::expm1(-log_ratio) / log_ratio),
                };
                class_weights[class].0[lane] += mean;
                class_weights[other].0[lane] = -mean;
            }
        }
    }

    pub(crate) fn explain(&self, row: &[f64], class: usize, score: f64) -> Explanation<'m> {
        let mut effects = vec![0.0; row.len()];
        self.explain_encoded(Rows::row_major(row, row.len()), &[class], &mut effects);
        let named = self.model.schema().columns().iter().zip(effects);
        let mut contributions: Vec<_> =
            named.map(|(column, effect)| Contribution { column: &column.name, effect }).collect();
        contributions.sort_by(|a, b| b.effect.abs().total_cmp(&a.effect.abs()));
        Explanation { base: self.base()[class], score, contributions }
    }
}
