//! A soft tree flattened so that a block of rows passes through it in vector instructions.
//!
//! A block visits each node at most once, so the work is bounded by the size of the tree however
//! many leaves a row reaches. Lanes never mix, so a row's bits do not depend on its neighbours.
//!
//! The loops count by index: an iterator adapter that is left out of line is not vectorized.

use std::hint::select_unpredictable;

use super::soft_tree::{Gate, SoftTree};
use crate::tree::{Node, Rule, Tree};

/// The rows in a full block.
pub const LANES: usize = 32;
/// Adding this leaves a small integer in the low bits of a float.
const TO_LOW_BITS: f64 = (1u64 << 52) as f64;
/// Smaller subtrees cost less than the test of whether any row reaches them.
const MIN_SKIPPED_STEPS: usize = 7;
/// A longer mask would let a few bytes of a file claim much memory, by naming one high code.
const MAX_WORDS_PER_CATEGORY: usize = 8;

/// One number for each row of a block.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(align(64))]
pub struct Lanes<const N: usize = LANES>(pub [f64; N]);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Action {
    Ramp {
        from: f64,
        rate: f64,
        missing_above: bool,
    },
    /// Bit `code` of the mask picks `high`; the last bit serves all further codes.
    FewCategories {
        mask: u64,
        low: f64,
        high: f64,
    },
    /// The same with a mask of several words.
    ManyCategories {
        mask: Box<[u64]>,
        right_weights: [f64; 2],
    },
    Other(Box<(Gate, Rule)>),
}

#[derive(Debug, Clone, PartialEq)]
enum StepKind {
    Leaf(usize),
    Branch(Action),
}

/// Work that is compiled once per kind of gate, so that its loop has no branch.
pub(super) trait GateConsumer {
    /// `gate` maps an encoded value to the second child's weight.
    fn consume(self, gate: impl Fn(f64) -> f64);
}

#[derive(Debug, Clone, PartialEq)]
struct Step {
    kind: StepKind,
    column: usize,
    /// Where the node's mass lies. Its second child reuses the slot, and its first takes the next.
    slot: usize,
    /// The steps in the node's subtree.
    size: usize,
}

/// The nodes, each before its first subtree and that before the second.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Kernel(Vec<Step>);

impl Kernel {
    pub fn new(tree: &Tree, gates: &[Option<Gate>]) -> Self {
        let sizes = tree.compute_subtree_sizes();
        let (mut steps, mut pending) = (Vec::with_capacity(gates.len()), vec![(0, 0)]);
        while let Some((index, slot)) = pending.pop() {
            let (kind, column) = match &tree.nodes()[index] {
                Node::Leaf(leaf) => (StepKind::Leaf(*leaf), 0),
                Node::Branch(split, children) => {
                    pending.extend([(children.start + 1, slot), (children.start, slot + 1)]);
                    let action = Action::new(gates[index].unwrap_or(Gate::HARD), &split.rule);
                    (StepKind::Branch(action), split.column)
                }
            };
            steps.push(Step { kind, column, slot, size: sizes[index] });
        }
        Self(steps)
    }
}

impl Action {
    #[inline(always)]
    pub fn pass_gate(&self, consumer: impl GateConsumer) {
        match *self {
            Self::Ramp { from, rate, missing_above: false } => {
                consumer.consume(|x| clamp_above(1.0, clamp_below(0.0, (x - from) * rate)));
            }
            Self::Ramp { from, rate, missing_above: true } => {
                consumer.consume(|x| clamp_below(0.0, clamp_above(1.0, (x - from) * rate)));
            }
            Self::FewCategories { mask, low, high } => consumer.consume(|code| {
                let bit = (clamp_above(63.0, code) + TO_LOW_BITS).to_bits() & 63;
                select_unpredictable(mask >> bit & 1 == 1, high, low)
            }),
            Self::ManyCategories { ref mask, right_weights } => consumer.consume(|code| {
                let bit = (code as u32 as usize).min(mask.len() * 64 - 1);
                right_weights[(mask[bit / 64] >> (bit % 64) & 1) as usize]
            }),
            Self::Other(ref other) => consumer.consume(|x| other.0.right_weight(&other.1, x)),
        }
    }

    pub fn new(gate: Gate, rule: &Rule) -> Self {
        match (gate, rule) {
            (Gate::Ramp { from, to }, &Rule::Threshold { missing_above, .. }) => {
                Self::Ramp { from, rate: (to - from).recip(), missing_above }
            }
            (Gate::Step { low, high }, Rule::Categories { branches, otherwise }) => {
                let listed = &branches[1 - (*otherwise).min(1)];
                let n_words = listed.iter().max().map_or(1, |&code| (code as usize + 1) / 64 + 1);
                if n_words > MAX_WORDS_PER_CATEGORY * (listed.len() + 1) {
                    return Self::Other(Box::new((gate, rule.clone())));
                }
                let mut mask = vec![if *otherwise == 0 { 0 } else { u64::MAX }; n_words];
                listed.iter().for_each(|&code| mask[code as usize / 64] ^= 1 << (code % 64));
                match mask[..] {
                    [mask] => Self::FewCategories { mask, low, high },
                    _ => Self::ManyCategories { mask: mask.into(), right_weights: [low, high] },
                }
            }
            _ => Self::Other(Box::new((gate, rule.clone()))),
        }
    }
}

// Unlike `f64::max` and `f64::min`, each is one instruction. Both replace NaN with the limit.
#[inline(always)]
pub(super) fn clamp_below(limit: f64, value: f64) -> f64 {
    if value > limit { value } else { limit }
}

#[inline(always)]
pub(super) fn clamp_above(limit: f64, value: f64) -> f64 {
    if value < limit { value } else { limit }
}

/// Splits the mass in the first slot, by one column's values.
struct MassSplit<'a, const N: usize>(&'a mut [Lanes<N>], &'a Lanes<N>);

impl<const N: usize> GateConsumer for MassSplit<'_, N> {
    #[inline(always)]
    fn consume(self, gate: impl Fn(f64) -> f64) {
        let Self(slots, values) = self;
        let (mass, values) = (slots[0].0, values.0);
        let (mut first, mut second) = ([0.0; N], [0.0; N]);
        for lane in 0..N {
            second[lane] = mass[lane] * gate(values[lane]);
            first[lane] = mass[lane] - second[lane];
        }
        (slots[0].0, slots[1].0) = (second, first);
    }
}

impl<const N: usize> Lanes<N> {
    /// Whether every lane holds +0.
    #[inline(always)]
    pub fn is_zero(&self) -> bool {
        self.0.iter().fold(0, |bits, lane| bits | lane.to_bits()) == 0
    }

    /// Adds `other * factor` to each lane.
    #[inline(always)]
    pub fn add_scaled(&mut self, other: &Self, factor: f64) {
        let other = other.0;
        for (lane, sum) in self.0.iter_mut().enumerate() {
            *sum += other[lane] * factor;
        }
    }
}

impl SoftTree {
    /// Calls `visit(leaf, mass)` from left to right, for at least the leaves that any row reaches.
    ///
    /// `block` holds the encoded rows, column by column; `stack` is scratch space.
    #[inline(always)]
    #[cfg_attr(not(feature = "training"), doc(hidden))]
    pub fn visit_leaf_masses<const N: usize>(
        &self,
        block: &[Lanes<N>],
        stack: &mut Vec<Lanes<N>>,
        mut visit: impl FnMut(usize, &Lanes<N>),
    ) {
        stack.resize(stack.len().max(self.tree().depth() + 1), Lanes([0.0; N]));
        stack[0] = Lanes([1.0; N]);
        let mut next = 0;
        while let Some(step) = self.kernel.0.get(next) {
            let (slots, values) = (&mut stack[step.slot..], &block[step.column]);
            if (N == 1 || step.size >= MIN_SKIPPED_STEPS) && slots[0].is_zero() {
                next += step.size;
                continue;
            }
            next += 1;
            match &step.kind {
                StepKind::Leaf(leaf) => visit(*leaf, &slots[0]),
                StepKind::Branch(action) => action.pass_gate(MassSplit(slots, values)),
            }
        }
    }

    /// Adds the tree's raw outputs for a block of rows to `sums`, which holds one entry per class.
    #[inline(always)]
    #[cfg_attr(not(feature = "training"), doc(hidden))]
    pub fn add_raw_outputs<const N: usize>(
        &self,
        block: &[Lanes<N>],
        stack: &mut Vec<Lanes<N>>,
        sums: &mut [Lanes<N>],
    ) {
        let n_classes = sums.len();
        self.visit_leaf_masses(
            block,
            stack,
            #[inline(always)]
            |leaf, mass| {
                for (class, sum) in sums.iter_mut().enumerate() {
                    let value = self.values()[leaf * n_classes + class];
                    if value != 0.0 {
                        sum.add_scaled(mass, value);
                    }
                }
            },
        );
    }
}
