//! Validates a model's metadata and counts, which scoring does not read.

use foldhash::HashSet;

use crate::error::{Result, require};
use crate::limits::{MAX_CLASSES, MAX_ROWS};
use crate::model::{Class, Header};
use crate::output::OutputMetric;
use crate::schema::Schema;
use crate::tree::hard_tree::{FairnessCounts, HardTree, UnfairLeafPair};

impl Header {
    pub(crate) fn check(&self, schema: &Schema) -> Result<()> {
        let classes = &self.classes;
        require((1..=MAX_CLASSES).contains(&classes.len()), "no classes, or too many")?;
        let is_text = |class: &Class| matches!(class, Class::Text(_));
        let same_type = classes.iter().all(|class| is_text(class) == is_text(&classes[0]));
        require(same_type, "the classes mix text and numbers")?;
        let finite = |class: &Class| !matches!(class, Class::Float(x) if !x.is_finite());
        require(classes.iter().all(finite), "a class is not finite")?;
        let is_new = |(index, class): (_, &Class)| !classes[..index].iter().any(|c| c.is(class));
        require(classes.iter().enumerate().all(is_new), "a class is repeated")?;

        let inputs: HashSet<_> = self.inputs.iter().collect();
        require(inputs.len() == self.inputs.len(), "two inputs share a name")?;
        let is_read = |name: &String| schema.position(name).is_some();
        let read = self.inputs.iter().filter(|name| is_read(name));
        require(read.eq(schema.columns().iter().map(|c| &c.name)), "a column is not an input")?;
        let known = self.protected.iter().all(|name| inputs.contains(name));
        require(known, "a protected column is not an input")?;
        require(!self.protected.iter().any(is_read), "it reads a protected column")
    }
}

impl HardTree {
    /// Expects a size and probabilities for every leaf.
    pub(crate) fn check_counts(&self, n_classes: usize, output: OutputMetric) -> Result<()> {
        let n_rows = self.sizes.iter().fold(0_u64, |sum, &size| sum.saturating_add(size));
        let counted = n_rows <= MAX_ROWS as u64 && !self.sizes.contains(&0);
        require(counted, "a leaf size is 0, or the sizes sum to more than the row limit")?;
        let Some(counts) = &self.fairness_counts else { return Ok(()) };
        counts.check(n_rows * (n_rows - 1) / 2)?;

        let leaf = |leaf: usize| &self.probabilities[leaf * n_classes..][..n_classes];
        let is_possible = |pair: &UnfairLeafPair| {
            let [a, b] = pair.leaves.map(|leaf| leaf as usize);
            let score_distance = || output.distance(leaf(a), leaf(b));
            (a < b && b < self.sizes.len())
                && (1..=self.sizes[a] * self.sizes[b]).contains(&pair.violations)
                && (0.0..score_distance() - counts.delta).contains(&pair.distance)
        };
        let possible = counts.unfair_pairs.iter().all(is_possible);
        require(possible, "an unfair pair does not agree with its leaves")
    }
}

impl FairnessCounts {
    fn check(&self, all_pairs: u64) -> Result<()> {
        require((0.0..=1.0).contains(&self.min_fairness), "min_fairness is outside [0, 1]")?;
        require(self.delta >= 0.0 && self.delta.is_finite(), "delta is negative or not finite")?;
        require(self.similar_pairs <= all_pairs, "more pairs are similar than there are pairs")?;
        let within = self.violations.max(self.violations_before) <= self.similar_pairs;
        require(within, "more pairs violate than are similar")?;
        let fairness = 1.0 - self.violations as f64 / self.similar_pairs.max(1) as f64;
        require(fairness >= self.min_fairness, "its fairness is below its min_fairness")?;

        let listed: u128 = self.unfair_pairs.iter().map(|pair| u128::from(pair.violations)).sum();
        let distinct: HashSet<_> = self.unfair_pairs.iter().map(|pair| pair.leaves).collect();
        let complete =
            listed == self.violations.into() && distinct.len() == self.unfair_pairs.len();
        require(complete, "the unfair pairs do not add up to the violations")
    }
}
