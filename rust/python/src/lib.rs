//! `lambdafair._core`: conversion, errors and interrupts. The logic lives in the other crates.

mod adversarial;
mod arrays;
mod audit;
mod certified;
mod decision;
mod ensemble;
mod error;
mod explain;
mod factorize;
mod fcart;
mod feature_checks;
mod group_rates;
mod job;
mod model;
mod repair;
mod row_scorer;
mod stability;
mod table;
mod trees;
mod views;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::adversarial::train_network;
    #[pymodule_export]
    use crate::audit::{bin_pairs, count_pairs, count_per_person, distance_terms, worst_pairs};
    #[pymodule_export]
    use crate::certified::{
        compute_margin, evaluate_terms, fit_certified_ensemble, fit_certified_tree,
        prove_feature_bounds,
    };
    #[pymodule_export]
    use crate::decision::{decide, resolve_cutoff};
    #[pymodule_export]
    use crate::ensemble::{CompiledEnsemble, Ensemble, encode_labels, list_read_features};
    #[pymodule_export]
    use crate::explain::{explain, find_reasons};
    #[pymodule_export]
    use crate::factorize::{factorize_arrow, factorize_objects};
    #[pymodule_export]
    use crate::fcart::{balance_counts, balance_fcart};
    #[pymodule_export]
    use crate::feature_checks::{find_determined_protected, find_score_copies, find_value_issues};
    #[pymodule_export]
    use crate::group_rates::{estimate_group_rates, estimate_p_rule};
    #[pymodule_export]
    use crate::job::{Job, n_cores};
    #[pymodule_export]
    use crate::model::{Model, Predictor};
    #[pymodule_export]
    use crate::repair::repair_scores;
    #[pymodule_export]
    use crate::row_scorer::RowScorer;
    #[pymodule_export]
    use crate::stability::stable_decisions;
    #[pymodule_export]
    use crate::table::{Labels, Table, label_key};
    #[pymodule_export]
    use crate::trees::{GrowerParams, balance_tree, grow_tree};
    #[pymodule_export]
    use crate::views::{
        CategoricalFeature, CategoricalInput, CategoryConstraint, CategorySplit, Certified,
        FairnessCounts, HardTree, IntervalConstraint, Network, Node, NumericFeature, NumericInput,
        RampGate, SoftTree, StepGate, Term, ThresholdSplit, Tree,
    };

    #[pymodule_export]
    const MAX_COLUMNS: usize = lambdafair_model::limits::MAX_COLUMNS;
    #[pymodule_export]
    const MAX_ROWS: usize = lambdafair_model::limits::MAX_ROWS;
    #[pymodule_export]
    const NETWORK_CLIP_LIMIT: f64 = lambdafair_model::Network::CLIP_LIMIT;
}
