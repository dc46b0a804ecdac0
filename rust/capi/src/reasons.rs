//! Reasons for an adverse decision.

use std::ffi::{CString, c_char};

use lambdafair_model::{Direction, Reason, ReasonCodes};

use crate::model::LfModel;
use crate::pointers::{
    borrow, borrow_slice, borrow_str, create_handle, free_handle, get_item, to_c_string,
    write_output,
};
use crate::status::{LfStatus, Result, run_guarded};

/// A mapping from a model's features to reason codes.
pub struct LfReasonCodes(ReasonCodes);

/// One row's reasons, the main one first.
pub struct LfReasons(Vec<OwnedReason>);

struct OwnedReason {
    code: CString,
    feature: CString,
    text: CString,
    contribution: f64,
    direction: LfDirection,
}

/// What a reason says about the row's value, with the row's other values fixed.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LfDirection {
    /// A higher number raises the probability, and no lower one does.
    Low = 0,
    /// A lower number raises the probability, and no higher one does.
    High = 1,
    /// Numbers on both sides raise the probability, or on neither.
    Neutral = 2,
    /// The value is missing.
    Missing = 3,
    /// The value is a category.
    Category = 4,
}

/// One reason. Its strings belong to the `LfReasons`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct LfReason {
    /// The reason code. A feature without one is its own code.
    pub code: *const c_char,
    /// Of the code's features, the one that lowered the probability most.
    pub feature: *const c_char,
    /// Such as "income of 26,100 is low".
    pub text: *const c_char,
    /// The summed contribution of the code's features to the probability; negative.
    pub contribution: f64,
    /// What `text` says about the value.
    pub direction: LfDirection,
}

impl From<&Reason<'_>> for OwnedReason {
    fn from(reason: &Reason) -> Self {
        let [code, feature, text] = [reason.code, reason.column, &reason.text].map(to_c_string);
        let direction = match reason.direction {
            Direction::Low => LfDirection::Low,
            Direction::High => LfDirection::High,
            Direction::Neutral => LfDirection::Neutral,
            Direction::Missing => LfDirection::Missing,
            Direction::Category => LfDirection::Category,
        };
        Self { code, feature, text, contribution: reason.effect, direction }
    }
}

/// Maps `features[i]` to `codes[i]`, for `length` pairs. Several features may share a code.
///
/// Free `*reason_codes` with `lf_free_reason_codes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_create_reason_codes(
    model: *const LfModel,
    features: *const *const c_char,
    codes: *const *const c_char,
    length: usize,
    reason_codes: *mut *mut LfReasonCodes,
) -> LfStatus {
    let borrow_strings = |name: &str, strings| unsafe {
        let strings = borrow_slice(name, strings, length)?.iter().enumerate();
        let borrow_one = |(index, &text)| borrow_str(&format!("{name}[{index}]"), text);
        strings.map(borrow_one).collect::<Result<Vec<_>>>()
    };
    run_guarded(|| unsafe {
        create_handle("reason_codes", reason_codes, || {
            let model = &borrow("model", model)?.model;
            let features = borrow_strings("features", features)?;
            let pairs = features.into_iter().zip(borrow_strings("codes", codes)?);
            Ok(LfReasonCodes(ReasonCodes::new(model, pairs)?))
        })
    })
}

/// Frees a mapping that no thread is using. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_free_reason_codes(reason_codes: *mut LfReasonCodes) {
    unsafe { free_handle(reason_codes) }
}

/// Finds up to `max_count` reasons why one encoded row's probability of the class at index
/// `favourable_class` is not higher, whatever its decision. `reason_codes` may be NULL.
///
/// Free `*reasons` with `lf_free_reasons`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_find_reasons(
    model: *const LfModel,
    encoded: *const f64,
    encoded_length: usize,
    favourable_class: usize,
    reason_codes: *const LfReasonCodes,
    max_count: usize,
    reasons: *mut *mut LfReasons,
) -> LfStatus {
    run_guarded(|| unsafe {
        create_handle("reasons", reasons, || {
            let handle = borrow("model", model)?;
            let row = handle.borrow_rows(encoded, encoded_length, 1)?;
            let codes = match reason_codes.is_null() {
                true => &ReasonCodes::default(),
                false => &borrow("reason_codes", reason_codes)?.0,
            };
            let explainer = handle.model.explainer()?;
            let found = explainer.find_reasons(row, favourable_class, codes, max_count)?;
            Ok(LfReasons(found.iter().flatten().map(Into::into).collect()))
        })
    })
}

/// Writes the number of reasons, which may be 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_reason_count(
    reasons: *const LfReasons,
    count: *mut usize,
) -> LfStatus {
    run_guarded(|| unsafe { write_output("count", count, borrow("reasons", reasons)?.0.len()) })
}

/// Writes the reason at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_reason(
    reasons: *const LfReasons,
    index: usize,
    reason: *mut LfReason,
) -> LfStatus {
    run_guarded(|| unsafe {
        let owned = get_item("index", &borrow("reasons", reasons)?.0, index)?;
        let value = LfReason {
            code: owned.code.as_ptr(),
            feature: owned.feature.as_ptr(),
            text: owned.text.as_ptr(),
            contribution: owned.contribution,
            direction: owned.direction,
        };
        write_output("reason", reason, value)
    })
}

/// Frees reasons and their strings. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_free_reasons(reasons: *mut LfReasons) {
    unsafe { free_handle(reasons) }
}
