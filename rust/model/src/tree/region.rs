//! The constraints on each column at a node, with repeated splits on one column merged.

use std::collections::BTreeMap;

use super::{Node, Rule, Tree};

/// The values of one column that reach a node.
#[derive(Debug, Clone, PartialEq)]
pub enum Constraint {
    /// Numbers in `(above, up_to]`. An open end is infinite.
    Interval {
        /// The lower end, excluded.
        above: f64,
        /// The upper end, included.
        up_to: f64,
        /// Whether a missing number is admitted too.
        missing: bool,
    },
    /// A set of categories.
    Categories {
        /// Ascending codes.
        codes: Vec<u32>,
        /// Whether the set is every category but these.
        inverted: bool,
    },
}

/// The constraints on a node, by column position. Other columns are free.
pub type Region = BTreeMap<usize, Constraint>;

impl Constraint {
    /// The values that take one branch of a rule.
    pub fn from_branch(rule: &Rule, branch: usize) -> Self {
        match rule {
            Rule::Threshold { at, missing_above } => {
                let at = if *at == Rule::MISSING_ONLY_THRESHOLD { f64::INFINITY } else { *at };
                let (above, up_to) =
                    if branch == 0 { (f64::NEG_INFINITY, at) } else { (at, f64::INFINITY) };
                Self::Interval { above, up_to, missing: *missing_above == (branch == 1) }
            }
            Rule::Categories { branches, otherwise } if branch == *otherwise => {
                let mut codes = branches.concat();
                codes.sort_unstable();
                Self::Categories { codes, inverted: true }
            }
            Rule::Categories { branches, .. } => {
                Self::Categories { codes: branches[branch].clone(), inverted: false }
            }
        }
    }

    /// Whether an encoded value meets the constraint.
    pub fn contains(&self, value: f64) -> bool {
        match self {
            Self::Interval { missing, .. } if value.is_nan() => *missing,
            Self::Interval { above, up_to, .. } => *above < value && value <= *up_to,
            Self::Categories { codes, inverted } => {
                codes.binary_search(&(value as u32)).is_ok() != *inverted
            }
        }
    }

    /// The values that meet both constraints, which are on one column.
    pub fn intersect(&self, other: &Self) -> Self {
        use Constraint::{Categories, Interval};
        match (self, other) {
            (Interval { above, up_to, missing }, Interval { above: a, up_to: u, missing: m }) => {
                Interval { above: above.max(*a), up_to: up_to.min(*u), missing: *missing && *m }
            }
            (Categories { codes, inverted: false }, rest)
            | (rest, Categories { codes, inverted: false }) => {
                let codes = codes.iter().copied().filter(|&code| rest.contains(code.into()));
                Categories { codes: codes.collect(), inverted: false }
            }
            (Categories { codes: a, .. }, Categories { codes: b, .. }) => {
                let mut codes = [a.as_slice(), b].concat();
                codes.sort_unstable();
                codes.dedup();
                Categories { codes, inverted: true }
            }
            _ => self.clone(),
        }
    }
}

impl Tree {
    /// Calls `visit(node, region)` for every node, parents first and from left to right.
    pub fn visit_regions(&self, mut visit: impl FnMut(usize, &Region)) {
        let mut pending = vec![(0, Region::new())];
        while let Some((index, region)) = pending.pop() {
            visit(index, &region);
            let Node::Branch(split, children) = &self.nodes()[index] else { continue };
            for (branch, child) in children.clone().enumerate().rev() {
                let constraint = Constraint::from_branch(&split.rule, branch);
                let mut narrower = region.clone();
                narrower
                    .entry(split.column)
                    .and_modify(|c| *c = c.intersect(&constraint))
                    .or_insert(constraint);
                pending.push((child, narrower));
            }
        }
    }

    /// The region of each leaf. Together they hold every possible row exactly once.
    pub fn leaf_regions(&self) -> Vec<Region> {
        let mut regions = Vec::with_capacity(self.n_leaves());
        self.visit_regions(|index, region| {
            if matches!(self.nodes()[index], Node::Leaf(_)) {
                regions.push(region.clone());
            }
        });
        regions
    }
}
