//! Branch and bound on the margin of a certified model's decision over each other class.
//!
//! Every link function preserves the order of the summed tree outputs, so the margin is a sum over
//! trees. Giving each gate its worst-case weight on its interval yields a lower bound. The bound is
//! exact when all gates on a column are worst at the same endpoint; otherwise the interval is
//! bisected.

use lambdafair_model::{Certified, Gate, Node, SoftTree};

use super::search::{Division, Relaxation, search_boxes};
use super::{Interval, StabilityStatus};

/// A margin must exceed this, which is far above the rounding error of a score.
const MIN_MARGIN: f64 = 1e-9;

/// A node that the box reaches. Nodes that route the whole box to one child are skipped.
#[derive(Debug, Clone, Copy)]
enum Term {
    Leaf {
        margin: f64,
    },
    /// A gate whose weight is the same throughout the box. Its children are `first` and the next.
    Fixed {
        right_weight: f64,
        first: usize,
    },
    Ramp {
        column: usize,
        from: f64,
        slope: f64,
        first: usize,
    },
}

pub struct Verifier<'a> {
    model: &'a Certified,
    /// Per additive term, its chain of ramps if it is numeric.
    chains: &'a [Option<SoftTree>],
    n_classes: usize,
    /// The margin of the second class at which it is decided; 0 without a cutoff.
    decision_threshold: f64,
    /// The margin that the current decision needs.
    margin_offset: f64,
    root_count: usize,
    /// The root of each tree, and then children after their parents.
    terms: Vec<Term>,
    /// Per term, the lower bound on its margin.
    margins: Vec<f64>,
    /// Per term, the probability mass that reaches it in the worst case.
    masses: Vec<f64>,
}

impl<'a> Verifier<'a> {
    pub fn new(model: &'a Certified, chains: &'a [Option<SoftTree>], cutoff: Option<f64>) -> Self {
        let decision_threshold = cutoff.map_or(0.0, |cutoff| model.link.compute_margin(cutoff));
        let (margin_offset, root_count, terms, margins, masses) = Default::default();
        let n_classes = model.n_classes();
        Self {
            model,
            chains,
            n_classes,
            decision_threshold,
            margin_offset,
            root_count,
            terms,
            margins,
            masses,
        }
    }

    pub fn verify_box(&mut self, intervals: &[Interval], decision: usize) -> StabilityStatus {
        let mut status = StabilityStatus::Stable(decision);
        for other_class in (0..self.n_classes).filter(|&class| class != decision) {
            self.restrict(intervals, [decision, other_class]);
            if !self.terms.iter().any(|term| matches!(term, Term::Ramp { .. })) {
                // The scores are the same throughout the box, so even a tie falls the same way.
                return StabilityStatus::Stable(decision);
            }
            match search_boxes(self, intervals.to_vec(), [-MIN_MARGIN, MIN_MARGIN], decision) {
                StabilityStatus::Unstable => return StabilityStatus::Unstable,
                StabilityStatus::Undecided => status = StabilityStatus::Undecided,
                StabilityStatus::Stable(_) => {}
            }
        }
        status
    }

    /// Keeps the part of the model that the box reaches.
    fn restrict(&mut self, intervals: &[Interval], classes: [usize; 2]) {
        let unset = Term::Leaf { margin: 0.0 };
        self.terms.clear();
        let get_margin = |class: usize, value: f64| {
            value * (f64::from(class == classes[0]) - f64::from(class == classes[1]))
        };
        let intercept = self.model.intercept.iter().enumerate();
        let mut constant: f64 = intercept.map(|(class, &value)| get_margin(class, value)).sum();
        let mut trees = Vec::from_iter(&self.model.trees);
        for (term, chain) in self.model.terms.iter().zip(self.chains) {
            match (chain, intervals[term.column][0]) {
                _ if !classes.contains(&term.class) => {}
                (Some(chain), value) if !value.is_nan() => trees.push(chain),
                (_, value) => constant += get_margin(term.class, term.shape.evaluate(value)),
            }
        }
        let sign = if classes[0] == 0 { -1.0 } else { 1.0 };
        self.margin_offset = sign * self.decision_threshold - constant;
        self.root_count = trees.len();
        self.terms.resize(trees.len(), unset);
        let mut pending = Vec::new();
        for (root, tree) in trees.into_iter().enumerate() {
            pending.push((root, 0));
            while let Some((index, node)) = pending.pop() {
                let first = self.terms.len();
                let (term, children) = build_term(tree, node, intervals, classes, first);
                self.terms[index] = term;
                if let Some(child) = children {
                    self.terms.extend([unset; 2]);
                    pending.extend([(first, child), (first + 1, child + 1)]);
                }
            }
        }
    }

    /// The endpoint at which a ramp gives the most weight to the child with the lower margin.
    #[inline]
    fn worst_end(&self, first: usize) -> usize {
        usize::from(self.margins[first + 1] < self.margins[first])
    }

    /// Per column, how much of the last bound is due to gates at the low end, and at the high end.
    fn attribute_bound(&mut self, intervals: &[Interval]) -> Vec<[f64; 2]> {
        let mut attributions = vec![[0.0; 2]; intervals.len()];
        self.masses.clear();
        self.masses.resize(self.terms.len(), 1.0);
        for (index, term) in self.terms.iter().enumerate() {
            let mass = self.masses[index];
            let (right_weight, first) = match *term {
                Term::Leaf { .. } => continue,
                Term::Fixed { right_weight, first } => (right_weight, first),
                Term::Ramp { column, from, slope, first } => {
                    let right_weights = intervals[column].map(|value| ramp(value, from, slope));
                    let (end, jump) =
                        (self.worst_end(first), self.margins[first + 1] - self.margins[first]);
                    attributions[column][end] +=
                        mass * jump.abs() * (right_weights[1] - right_weights[0]);
                    (right_weights[end], first)
                }
            };
            (self.masses[first], self.masses[first + 1]) =
                (mass * (1.0 - right_weight), mass * right_weight);
        }
        attributions
    }
}

impl Relaxation for Verifier<'_> {
    type Span = Interval;

    fn compute_lower_bound(&mut self, intervals: &[Interval]) -> f64 {
        self.margins.resize(self.terms.len(), 0.0);
        for (index, term) in self.terms.iter().enumerate().rev() {
            let interpolate = |first: usize, right_weight: f64| {
                self.margins[first] + right_weight * (self.margins[first + 1] - self.margins[first])
            };
            self.margins[index] = match *term {
                Term::Leaf { margin } => margin,
                Term::Fixed { right_weight, first } => interpolate(first, right_weight),
                Term::Ramp { column, from, slope, first } => {
                    interpolate(first, ramp(intervals[column][self.worst_end(first)], from, slope))
                }
            };
        }
        self.margins[..self.root_count].iter().sum::<f64>() - self.margin_offset
    }

    fn propose(&mut self, intervals: &[Interval]) -> (Vec<Interval>, Option<Division<Interval>>) {
        let attributions = self.attribute_bound(intervals);
        let select_end =
            |(interval, [down, up]): (&Interval, &[f64; 2])| [interval[usize::from(up > down)]; 2];
        let corner = intervals.iter().zip(&attributions).map(select_end).collect();
        let branching_score = |column: usize| attributions[column][0].min(attributions[column][1]);
        let conflicting = (0..intervals.len()).filter(|&column| branching_score(column) > 0.0);
        let column = conflicting.max_by(|&a, &b| branching_score(a).total_cmp(&branching_score(b)));
        let bisect = |column: usize| {
            let [low, high] = intervals[column];
            (column, [[low, low.midpoint(high)], [low.midpoint(high), high]])
        };
        (corner, column.map(bisect))
    }
}

/// The first node from `node` down that is a leaf or divides the box, and its first child.
fn build_term(
    tree: &SoftTree,
    mut node: usize,
    intervals: &[Interval],
    [decision, other_class]: [usize; 2],
    first: usize,
) -> (Term, Option<usize>) {
    loop {
        let (split, children) = match &tree.tree().nodes()[node] {
            Node::Branch(split, children) => (split, children),
            Node::Leaf(leaf) => {
                let values = &tree.values()[leaf * tree.n_classes()..];
                return (Term::Leaf { margin: values[decision] - values[other_class] }, None);
            }
        };
        let (gate, column) = (tree.gates()[node].unwrap_or(Gate::HARD), split.column);
        let [right_weight, max_right_weight] =
            intervals[column].map(|value| gate.right_weight(&split.rule, value));
        let term = match gate {
            Gate::Ramp { from, to } if right_weight < max_right_weight => {
                Term::Ramp { column, from, slope: (to - from).recip(), first }
            }
            _ if right_weight == 0.0 || right_weight == 1.0 => {
                node = children.start + right_weight as usize;
                continue;
            }
            _ => Term::Fixed { right_weight, first },
        };
        return (term, Some(children.start));
    }
}

#[inline]
fn ramp(value: f64, from: f64, slope: f64) -> f64 {
    ((value - from) * slope).clamp(0.0, 1.0)
}
