//! Minimises `Σ weight ‖score − start‖² / 2 + penalty Σ max(0, score_distance − limit)` over pairs.
//!
//! Hildreth's method (dual coordinate ascent), or Dykstra's with more than two classes, with
//! successive over-relaxation. Only active or violated constraints are swept, and each connected
//! component separately, since most components are small and converge early. Under the log-odds
//! metric, [`DualUpdate`] replaces the Euclidean update.

use lambdafair_model::OutputMetric;
use rayon::prelude::*;

use super::Variables;
use super::constraints::{Breakpoint, PairConstraint, PairConstraints};
use super::log_odds::DualUpdate;
use super::proximal::{compute_binary_shrinkage, shrink_multiclass};
use crate::error::Result;
use crate::pairs::Scores;
use crate::progress::ProgressMonitor;

/// Sweeps between two scans of all constraints. The count starts low, because most constraints
/// become inactive at once, and doubles until the sweeps cost more than the scan.
const INITIAL_SWEEPS: usize = 2;
const DEFAULT_SWEEPS: usize = 64;
/// Consecutive sorted constraints have a variable in common, which stalls the pipeline and slows
/// convergence. They are shuffled in chunks that fit in cache.
const SHUFFLE_CHUNK_SIZE: usize = 1 << 14;
/// The relaxation factor tends to `1 + OVER_RELAXATION` in large components; 2 would diverge.
const OVER_RELAXATION: f64 = 0.85;

/// A constraint has converged when its update is below `absolute + relative * limit`.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

pub struct Solver {
    width: usize,
    metric: OutputMetric,
    inverse_weights: Vec<f64>,
    scores: Vec<f64>,
    /// The dual variable of each constraint and class.
    duals: Vec<f64>,
}

/// A constraint with the values that a sweep needs, precomputed.
struct ActiveConstraint<'a> {
    endpoints: [usize; 2],
    breakpoints: &'a [Breakpoint],
    /// The sum of the two inverse weights, divided by the relaxation factor.
    inverse_step: f64,
    step_size: f64,
    relaxation: f64,
    tolerance: f64,
}

/// A connected component of the constraint graph.
struct Component {
    constraints: Vec<u32>,
    variables: Vec<u32>,
}

impl Solver {
    pub fn new(variables: &Variables) -> Self {
        Self {
            width: variables.scores.width,
            metric: variables.scores.metric,
            inverse_weights: variables.weights.iter().map(|weight| weight.recip()).collect(),
            scores: variables.scores.values.to_vec(),
            duals: Vec::new(),
        }
    }

    pub fn scores(&self) -> Scores<'_> {
        Scores { values: &self.scores, width: self.width, metric: self.metric }
    }

    pub fn is_active(&self, id: usize) -> bool {
        self.duals[id * self.width..][..self.width].iter().any(|&dual| dual != 0.0)
    }

    /// Drops the duals of the constraints that the caller drops, which must be inactive.
    pub fn retain_constraints(&mut self, keep: &[bool]) {
        let mut flags = keep.iter().flat_map(|&keep| std::iter::repeat_n(keep, self.width));
        self.duals.retain(|_| flags.next().unwrap_or(false));
    }

    /// Warm-starts from the last call; constraints may have been appended since. Returns whether
    /// all converged within about `sweeps` sweeps.
    pub fn solve(
        &mut self,
        constraints: &PairConstraints,
        penalty: f64,
        precision: Tolerance,
        mut sweeps: usize,
        monitor: &ProgressMonitor,
    ) -> Result<bool> {
        self.duals.resize(constraints.constraints.len() * self.width, 0.0);
        let mut next = INITIAL_SWEEPS;
        while sweeps > 0 {
            monitor.check_cancelled()?;
            let (components, local_indices) =
                self.find_unconverged_components(constraints, penalty, precision);
            if components.is_empty() {
                return Ok(true);
            }
            let n_active: usize =
                components.iter().map(|component| component.constraints.len()).sum();
            let batch_sweeps = next
                .min(DEFAULT_SWEEPS.max(4 * constraints.constraints.len() / n_active))
                .min(sweeps);
            (sweeps, next) = (sweeps - batch_sweeps, 2 * batch_sweeps);
            let sweep = |component: &Component| {
                let (mut state, active_set) =
                    self.extract_component(component, &local_indices, constraints, precision);
                state.sweep(&active_set, penalty, batch_sweeps, monitor);
                state
            };
            let swept: Vec<_> = components.par_iter().map(sweep).collect();
            for (component, state) in components.iter().zip(swept) {
                scatter(&state.scores, &component.variables, &mut self.scores);
                scatter(&state.duals, &component.constraints, &mut self.duals);
            }
        }
        Ok(false)
    }

    fn build_active_constraint<'a>(
        &self,
        constraints: &'a PairConstraints,
        id: usize,
        precision: Tolerance,
        omega: f64,
    ) -> ActiveConstraint<'a> {
        let constraint = &constraints.constraints[id];
        let (endpoints, breakpoints) =
            (constraint.variables.map(|end| end as usize), constraints.breakpoints(constraint));
        let inverse_step =
            (self.inverse_weights[endpoints[0]] + self.inverse_weights[endpoints[1]]) / omega;
        let tolerance = precision.absolute + precision.relative * breakpoints[0].limit;
        ActiveConstraint {
            endpoints,
            breakpoints,
            inverse_step,
            step_size: inverse_step.recip(),
            relaxation: omega,
            tolerance,
        }
    }

    /// The unconverged components, by union-find, and each variable's index in its component.
    fn find_unconverged_components(
        &self,
        constraints: &PairConstraints,
        penalty: f64,
        precision: Tolerance,
    ) -> (Vec<Component>, Vec<u32>) {
        let classify = |scratch: &mut Scratch, (index, constraint): (usize, &PairConstraint)| {
            if !self.is_active(index)
                && constraint.score_distance(self.scores())
                    <= constraints.breakpoints(constraint)[0].limit
            {
                return None;
            }
            let constraint = self.build_active_constraint(constraints, index, precision, 1.0);
            Some((
                index as u32,
                self.propose_dual(&constraint, index, penalty, scratch) > constraint.tolerance,
            ))
        };
        let indexed = constraints.constraints.par_iter().enumerate().with_min_len(1 << 13);
        let active: Vec<_> = indexed.map_init(Scratch::default, classify).flatten_iter().collect();

        let n_groups = self.inverse_weights.len();
        let mut parents: Vec<_> = (0..n_groups as u32).collect();
        for &(id, _) in &active {
            let [a, b] = constraints.constraints[id as usize]
                .variables
                .map(|end| find_root(&mut parents, end));
            parents[a.max(b) as usize] = a.min(b);
        }
        let (mut components, mut component_of) = (Vec::new(), vec![u32::MAX; n_groups]);
        for &(id, _) in active.iter().filter(|(_, unconverged)| *unconverged) {
            let root =
                find_root(&mut parents, constraints.constraints[id as usize].variables[0]) as usize;
            if component_of[root] == u32::MAX {
                component_of[root] = components.len() as u32;
                components.push(Component { constraints: Vec::new(), variables: Vec::new() });
            }
        }
        let mut local_indices = vec![u32::MAX; n_groups];
        for &(id, _) in &active {
            let endpoints = constraints.constraints[id as usize].variables;
            let index = component_of[find_root(&mut parents, endpoints[0]) as usize];
            let Some(component) = components.get_mut(index as usize) else { continue };
            component.constraints.push(id);
            for end in endpoints {
                if local_indices[end as usize] == u32::MAX {
                    local_indices[end as usize] = component.variables.len() as u32;
                    component.variables.push(end);
                }
            }
        }
        let mut random = fastrand::Rng::with_seed(0);
        let runs = components
            .iter_mut()
            .flat_map(|component| component.constraints.chunks_mut(SHUFFLE_CHUNK_SIZE));
        runs.for_each(|constraints| random.shuffle(constraints));
        (components, local_indices)
    }

    /// A compact copy of one component.
    fn extract_component<'a>(
        &self,
        component: &Component,
        local_indices: &[u32],
        constraints: &'a PairConstraints,
        precision: Tolerance,
    ) -> (Self, Vec<ActiveConstraint<'a>>) {
        // Over-relaxation speeds up long chains, and slows down an isolated constraint.
        let omega =
            1.0 + OVER_RELAXATION * (1.0 - (component.constraints.len() as f64).sqrt().recip());
        let local = |&id: &u32| {
            let constraint =
                self.build_active_constraint(constraints, id as usize, precision, omega);
            ActiveConstraint {
                endpoints: constraint.endpoints.map(|end| local_indices[end] as usize),
                ..constraint
            }
        };
        let active_set: Vec<_> = component.constraints.iter().map(local).collect();
        let state = Self {
            width: self.width,
            metric: self.metric,
            inverse_weights: gather(&self.inverse_weights, &component.variables, 1),
            scores: gather(&self.scores, &component.variables, self.width),
            duals: gather(&self.duals, &component.constraints, self.width),
        };
        (state, active_set)
    }

    fn sweep(
        &mut self,
        active_set: &[ActiveConstraint],
        penalty: f64,
        n_sweeps: usize,
        monitor: &ProgressMonitor,
    ) {
        let mut scratch = Scratch::default();
        for _ in 0..n_sweeps {
            let mut moving = false;
            for (id, constraint) in active_set.iter().enumerate() {
                moving |= self.update_dual(constraint, id, penalty, &mut scratch)
                    > constraint.tolerance / 4.0;
            }
            if !moving || monitor.check_cancelled().is_err() {
                break;
            }
        }
    }

    #[inline(always)]
    fn compute_binary_dual(&self, constraint: &ActiveConstraint, id: usize, penalty: f64) -> f64 {
        let [a, b] = constraint.endpoints;
        let difference = self.scores[a] - self.scores[b] + constraint.inverse_step * self.duals[id];
        compute_binary_shrinkage(
            difference,
            constraint.breakpoints,
            constraint.inverse_step * penalty,
        ) * constraint.step_size
    }

    /// Returns the size of the optimal update. Its duals are left in `scratch`, unless they are one
    /// Euclidean dual.
    fn propose_dual(
        &self,
        constraint: &ActiveConstraint,
        id: usize,
        penalty: f64,
        scratch: &mut Scratch,
    ) -> f64 {
        if self.metric == OutputMetric::LogOdds {
            let update = DualUpdate {
                scores: constraint.endpoints.map(|end| self.scores().row(end)),
                inverse_weights: constraint.endpoints.map(|end| self.inverse_weights[end]),
                duals: &self.duals[id * self.width..][..self.width],
                breakpoints: constraint.breakpoints,
                penalty,
            };
            return update.propose(constraint.relaxation, &mut scratch.duals);
        }
        if self.width == 1 {
            return (self.compute_binary_dual(constraint, id, penalty) - self.duals[id]).abs()
                * constraint.inverse_step;
        }
        let [a, b] = constraint.endpoints.map(|end| self.scores().row(end));
        let duals = &self.duals[id * self.width..][..self.width];
        scratch.duals.clear();
        scratch
            .duals
            .extend((0..self.width).map(|c| a[c] - b[c] + constraint.inverse_step * duals[c]));
        shrink_multiclass(
            &mut scratch.duals,
            constraint.breakpoints,
            constraint.inverse_step * penalty,
            &mut scratch.sorted,
        );
        scratch.duals.iter_mut().for_each(|dual| *dual *= constraint.step_size);
        scratch.duals.iter().zip(duals).map(|(new, old)| (new - old).abs()).sum::<f64>()
            * constraint.inverse_step
    }

    /// Applies the optimal update to constraint `id`, and returns its size.
    #[inline(always)]
    fn update_dual(
        &mut self,
        constraint: &ActiveConstraint,
        id: usize,
        penalty: f64,
        scratch: &mut Scratch,
    ) -> f64 {
        if self.width == 1 && self.metric == OutputMetric::Probability {
            let dual = self.compute_binary_dual(constraint, id, penalty);
            return self.set_dual(constraint, id, (1, 0), dual).abs() * constraint.inverse_step;
        }
        let moved = self.propose_dual(constraint, id, penalty, scratch);
        for (class, &dual) in scratch.duals.iter().enumerate() {
            self.set_dual(constraint, id, (self.width, class), dual);
        }
        moved
    }

    #[inline(always)]
    fn set_dual(
        &mut self,
        constraint: &ActiveConstraint,
        id: usize,
        (width, class): (usize, usize),
        dual: f64,
    ) -> f64 {
        let change = dual - std::mem::replace(&mut self.duals[id * width + class], dual);
        let [a, b] = constraint.endpoints;
        self.scores[a * width + class] -= change * self.inverse_weights[a];
        self.scores[b * width + class] += change * self.inverse_weights[b];
        change
    }
}

#[derive(Default)]
struct Scratch {
    duals: Vec<f64>,
    sorted: Vec<f64>,
}

fn find_root(parents: &mut [u32], mut variable: u32) -> u32 {
    while parents[variable as usize] != variable {
        parents[variable as usize] = parents[parents[variable as usize] as usize];
        variable = parents[variable as usize];
    }
    variable
}

fn gather(values: &[f64], rows: &[u32], width: usize) -> Vec<f64> {
    rows.iter().flat_map(|&row| &values[row as usize * width..][..width]).copied().collect()
}

fn scatter(from: &[f64], rows: &[u32], to: &mut [f64]) {
    let width = from.len() / rows.len();
    for (values, &row) in from.chunks(width).zip(rows) {
        to[row as usize * width..][..width].copy_from_slice(values);
    }
}
