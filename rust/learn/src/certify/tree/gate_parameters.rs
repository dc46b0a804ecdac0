//! The two parameters by which the optimizer moves a gate.
//!
//! The pivot is the gate's right weight at the split's threshold, and stays fixed when the gate is
//! widened. The width of a step is 1 / (high − low). So ramps and steps alike give a row the right
//! weight `pivot + offset / width`, for an offset that depends on the row alone.

use lambdafair_model::{Gate, Node, Rule, SoftTree, Split};

use crate::certify::gates::build_ramp;

#[derive(Debug, Clone, Copy)]
pub struct GateParameters {
    /// The threshold of a ramp; `None` for a step.
    threshold: Option<f64>,
    pivot: f64,
    width: f64,
}

impl GateParameters {
    /// `None` for a leaf.
    pub fn from_node(tree: &SoftTree, node: usize) -> Option<Self> {
        let Node::Branch(Split { rule, .. }, _) = &tree.tree().nodes()[node] else { return None };
        match (tree.gates()[node]?, rule) {
            (Gate::Ramp { from, to }, &Rule::Threshold { at, .. }) => {
                let pivot = ((at - from) / (to - from)).clamp(0.0, 1.0);
                Some(Self { threshold: Some(at), pivot, width: to - from })
            }
            (Gate::Step { low, high }, _) => {
                let slack = 1.0 - (high - low);
                let pivot = if slack > 0.0 { (low / slack).min(1.0) } else { 0.5 };
                Some(Self { threshold: None, pivot, width: (high - low).recip() })
            }
            _ => None,
        }
    }

    /// Adds `offsets` to the pivot's logit and to the width's logarithm.
    pub fn apply_offsets(self, [pivot_offset, width_offset]: [f64; 2]) -> Self {
        let scaled = self.pivot * libm::exp(pivot_offset);
        let pivot = scaled / (scaled + (1.0 - self.pivot));
        Self { pivot, ..self.scale_width(libm::exp(width_offset)) }
    }

    pub fn scale_width(self, factor: f64) -> Self {
        Self { width: (self.width * factor).min(f64::MAX), ..self }
    }

    /// Converts an entry of `Gradient::gates` to the gradient by the offsets.
    pub fn convert_gradient(self, [by_shift, by_log_width]: [f64; 2]) -> [f64; 2] {
        let shift_per_pivot = self.threshold.map_or((1.0 - self.width.recip()).max(0.0), |_| 1.0);
        let pivot_per_logit = self.pivot * (1.0 - self.pivot);
        [by_shift * shift_per_pivot * pivot_per_logit, by_log_width + self.pivot * by_shift]
    }

    pub fn build_gate(self) -> Gate {
        let Self { threshold, pivot, width } = self;
        match threshold {
            Some(at) => build_ramp(at, [at - pivot * width, at + (1.0 - pivot) * width]),
            None => {
                let range = width.recip().min(1.0);
                let low = pivot * (1.0 - range);
                Gate::Step { low, high: (low + range).min(1.0) }
            }
        }
    }
}
