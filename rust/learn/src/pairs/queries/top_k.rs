//! The top k row-disjoint violations, selected greedily in bounded memory.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};

/// Two row positions, in ascending order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub rows: [u64; 2],
    pub distance: f64,
    pub score_distance: f64,
}

impl Pair {
    pub fn excess(&self) -> f64 {
        self.score_distance - self.distance
    }

    fn compare_by_excess(&self, other: &Self) -> Ordering {
        other.excess().total_cmp(&self.excess()).then(self.rows.cmp(&other.rows))
    }
}

/// Greedy matching: the pair of largest excess, then the largest among the other rows, up to `k`.
pub fn select_top_k(mut pairs: Vec<Pair>, k: usize) -> Vec<Pair> {
    pairs.sort_unstable_by(Pair::compare_by_excess);
    iter_disjoint(&pairs).map(|index| pairs[index]).take(k).collect()
}

/// The indices of the pairs that have no row in common with an earlier selected pair.
fn iter_disjoint(pairs: &[Pair]) -> impl Iterator<Item = usize> {
    let mut used_rows = HashSet::default();
    (0..pairs.len()).filter(move |&index| {
        let rows = pairs[index].rows;
        let is_disjoint = rows.iter().all(|row| !used_rows.contains(row));
        if is_disjoint {
            used_rows.extend(rows);
        }
        is_disjoint
    })
}

/// Keeps every pair that [`select_top_k`] could pick, whatever other pairs join them later.
///
/// Before its last selection, `select_top_k` has used `2 * k - 2` rows. So it never reaches a pair
/// that ranks below `2 * k - 1` disjoint pairs, or below that many pairs of one of its rows.
pub(super) struct TopKBuffer {
    max_rank: usize,
    pairs: Vec<Pair>,
    capacity: usize,
    /// No pair that ranks behind this one can be picked.
    last: Option<Pair>,
    /// No pair of a smaller excess can be picked.
    pub min_excess: f64,
}

impl TopKBuffer {
    pub fn new(k: usize) -> Self {
        let max_rank = (2 * k).saturating_sub(1);
        let min_excess = if k == 0 { f64::INFINITY } else { 0.0 };
        Self { max_rank, pairs: Vec::new(), capacity: 4 * max_rank, last: None, min_excess }
    }

    pub fn push(&mut self, pair: Pair) {
        if self.last.is_none_or(|last| pair.compare_by_excess(&last).is_lt()) {
            self.pairs.push(pair);
            if self.pairs.len() >= self.capacity {
                self.prune();
            }
        }
    }

    pub fn into_pairs(mut self) -> Vec<Pair> {
        self.prune();
        self.pairs
    }

    fn prune(&mut self) {
        self.pairs.sort_by(Pair::compare_by_excess);
        let mut appearances = HashMap::<u64, usize>::default();
        self.pairs.retain(|pair| {
            let counts =
                pair.rows.map(|p| *appearances.entry(p).and_modify(|n| *n += 1).or_insert(1));
            counts.iter().all(|&count| count <= self.max_rank)
        });
        let last = iter_disjoint(&self.pairs).nth(self.max_rank.saturating_sub(1));
        if let Some(index) = last {
            self.pairs.truncate(index + 1);
            (self.last, self.min_excess) = (Some(self.pairs[index]), self.pairs[index].excess());
        }
        self.capacity = self.capacity.max(2 * self.pairs.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_k_buffer_matches_selection_from_all_pairs() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let (n_rows, k) = (rng.u64(2..40), rng.usize(1..5));
            // A few rows take part in all the worst pairs, and many pairs tie.
            let scores: Vec<_> = (0..n_rows).map(|_| rng.f64().powi(6)).collect();
            let all = (0..n_rows).flat_map(|b| (0..b).map(move |a| [a, b]));
            let mut pairs: Vec<_> = all
                .map(|rows| {
                    let score_distance =
                        (scores[rows[0] as usize] - scores[rows[1] as usize]).abs();
                    Pair { rows, distance: 0.0, score_distance: (score_distance * 20.0).ceil() }
                })
                .collect();
            rng.shuffle(&mut pairs);
            let mut lists = [TopKBuffer::new(k), TopKBuffer::new(k)];
            pairs.iter().for_each(|&pair| lists[rng.usize(..2)].push(pair));
            let kept = lists.into_iter().flat_map(TopKBuffer::into_pairs).collect();
            assert_eq!(select_top_k(kept, k), select_top_k(pairs, k));
        }
    }
}
