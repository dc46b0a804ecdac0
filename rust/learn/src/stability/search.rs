//! Best-first branch and bound on the margin of a decision over one other class.

use super::StabilityStatus;

/// The boxes examined for one row and one rival class before the row is undecided.
const MAX_BOXES: usize = 256;

/// A feature, and the two parts of its span.
pub(super) type Division<Span> = (usize, [Span; 2]);

/// A lower bound on the margin within a box, which is one span per feature.
pub(super) trait Relaxation {
    type Span: Copy;

    /// For a box of one point, this is the margin itself.
    fn compute_lower_bound(&mut self, region: &[Self::Span]) -> f64;

    /// For the box of the last bound: a point whose margin is likely to be low, and a division,
    /// unless none can tighten the bound.
    fn propose(&mut self, region: &[Self::Span])
    -> (Vec<Self::Span>, Option<Division<Self::Span>>);
}

/// A margin below `band` changes `decision`, and one above it does not.
///
/// Takes the box with the lowest bound first, since a counterexample is most likely there.
pub(super) fn search_boxes<R: Relaxation>(
    relaxation: &mut R,
    region: Vec<R::Span>,
    band: [f64; 2],
    decision: usize,
) -> StabilityStatus {
    let mut frontier = vec![(f64::NEG_INFINITY, region)];
    for _ in 0..MAX_BOXES {
        let lowest = (0..frontier.len()).min_by(|&a, &b| frontier[a].0.total_cmp(&frontier[b].0));
        let Some(lowest) = lowest else { break };
        let (_, region) = frontier.swap_remove(lowest);
        let bound = relaxation.compute_lower_bound(&region);
        if bound > band[1] {
            continue;
        }
        let (point, division) = relaxation.propose(&region);
        if relaxation.compute_lower_bound(&point) < band[0] {
            return StabilityStatus::Unstable;
        }
        let Some((feature, parts)) = division else {
            return StabilityStatus::Undecided;
        };
        frontier.extend(parts.map(|span| {
            let mut part = region.clone();
            part[feature] = span;
            (bound, part)
        }));
    }
    if frontier.is_empty() { StabilityStatus::Stable(decision) } else { StabilityStatus::Undecided }
}
