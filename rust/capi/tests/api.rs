//! The exported functions, called as C calls them. Python's tests compare the examples' output.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use lambdafair::LfStatus::{InvalidArgument, InvalidModel, InvalidRow, Io, Unsupported};
use lambdafair::*;
use lambdafair_model::{Model, Value};

const TREE: &[u8] = include_bytes!("../../model/tests/golden/fair_tree.json");
const FOREST: &[u8] = include_bytes!("../../model/tests/golden/certified_forest.json");
const NETWORK: &[u8] = include_bytes!("../../model/tests/golden/adversarial.json");
const SCORECARD: &[u8] = include_bytes!("scorecard.json");
const WIDTH: usize = 9;

struct Handle(*mut LfModel);

// SAFETY: this is the header's promise, which a test below exercises.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { lf_free_model(self.0) }
    }
}

impl Handle {
    fn load(bytes: &[u8]) -> Self {
        Self(read_output(|model| unsafe {
            lf_load_model_from_bytes(bytes.as_ptr(), bytes.len(), model)
        }))
    }

    fn score(&self, row: &[LfValue]) -> Result<[f64; 2], LfStatus> {
        let mut output = [0.0; 2];
        match unsafe { lf_score(self.0, 1, row.as_ptr(), row.len(), output.as_mut_ptr(), 2) } {
            LfStatus::Ok => Ok(output),
            status => Err(status),
        }
    }

    fn encode(&self, row: &[LfValue]) -> [f64; WIDTH] {
        read_output(|output: *mut [f64; WIDTH]| unsafe {
            lf_encode(self.0, 1, row.as_ptr(), row.len(), output.cast(), WIDTH)
        })
    }

    fn score_encoded(&self, row: &[f64], output: &mut [f64]) -> LfStatus {
        let (probabilities, length) = (output.as_mut_ptr(), output.len());
        unsafe { lf_score_encoded(self.0, 1, row.as_ptr(), row.len(), probabilities, length) }
    }
}

#[track_caller]
fn read_output<T>(call: impl FnOnce(*mut T) -> LfStatus) -> T {
    let mut output = MaybeUninit::uninit();
    assert_eq!(call(output.as_mut_ptr()), LfStatus::Ok);
    unsafe { output.assume_init() }
}

fn copy_string(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_str().unwrap().to_owned()
}

#[track_caller]
fn assert_failure(status: LfStatus, expected: LfStatus, fragment: &str) {
    let message = copy_string(lf_get_last_error());
    assert!(status == expected && message.contains(fragment), "{status:?}: {message}");
}

fn make_row() -> [LfValue; WIDTH] {
    [
        (c"income", LF_VALUE_INTEGER, 0.0, 31_000, c""),
        (c"loan_amount", LF_VALUE_TEXT, 0.0, 0, c"14500"),
        (c"credit_score", LF_VALUE_NUMBER, 575.0, 0, c""),
        (c"debt_ratio", LF_VALUE_NUMBER, 0.52, 0, c""),
        (c"years_employed", LF_VALUE_MISSING, 9.0, 9, c"9"),
        (c"housing", LF_VALUE_TEXT, 0.0, 0, c" Rent"),
        (c"purpose", LF_VALUE_TEXT, 0.0, 0, c"boat"),
        (c"district", LF_VALUE_TEXT, 0.0, 0, c"south"),
        (c"prior_default", LF_VALUE_BOOL, 0.0, 1, c""),
    ]
    .map(|(name, kind, number, integer, text)| LfValue {
        name: name.as_ptr(),
        kind,
        number,
        integer,
        text: text.as_ptr(),
    })
}

#[test]
fn score_every_value_kind_matches_model_crate() {
    let numbers = [31_000.into(), 14_500.into(), 575.into(), 0.52.into(), Value::Missing];
    let categories = ["rent", "boat", "south", "true"].map(Value::from);
    let (model, handle) = (Model::from_json(FOREST).unwrap(), Handle::load(FOREST));
    let mut scorer = model.scorer();
    let expected = scorer.score_in_order(numbers.iter().chain(&categories)).unwrap();
    let (encoded, mut output) = (handle.encode(&make_row()), [0.0; 2]);
    assert_eq!(format!("{encoded:?}"), format!("{:?}", expected.encoded()));
    assert_eq!(handle.score(&make_row()).unwrap(), expected.probabilities());
    assert_eq!(handle.score_encoded(&encoded, &mut output), LfStatus::Ok);
    assert_eq!(output, expected.probabilities());
}

#[test]
fn schema_functions_match_model_crate() {
    let (model, handle) = (Model::from_json(FOREST).unwrap(), Handle::load(FOREST));
    let schema = read_output(|output| unsafe { lf_get_schema(handle.0, output) });
    assert_eq!((schema.feature_count, schema.class_count, schema.favourable_class), (WIDTH, 2, -1));
    for (index, column) in model.schema().columns().iter().enumerate() {
        let feature = read_output(|output| unsafe { lf_get_feature(handle.0, index, output) });
        let get_category =
            |code| read_output(|output| unsafe { lf_get_category(handle.0, index, code, output) });
        let categories = (0..feature.category_count).map(get_category).map(copy_string);
        assert_eq!(categories.collect::<Vec<_>>(), column.categories());
        assert_eq!(copy_string(feature.name), column.name);
        assert_eq!(feature.is_categorical, index >= 5);
    }
}

#[test]
fn score_encoded_one_row_allocates_nothing() {
    for handle in [TREE, SCORECARD].map(Handle::load) {
        let encoded = handle.encode(&make_row());
        let allocations = allocation_counter::measure(|| {
            assert_eq!(handle.score_encoded(&encoded, &mut [0.0; 2]), LfStatus::Ok);
        });
        assert_eq!(allocations.count_total, 0);
    }
}

#[test]
fn score_scorecard_batch_equals_single_rows() {
    // More rows than `lf_score` encodes at a time.
    const ROW_COUNT: usize = 300;
    let handle = Handle::load(SCORECARD);
    let mut rows = [make_row(); ROW_COUNT];
    rows.iter_mut().zip(500..).for_each(|(row, score): (_, i32)| row[2].number = score.into());
    let actual = read_output(|output: *mut [[f64; 2]; ROW_COUNT]| unsafe {
        let values = rows.as_flattened();
        lf_score(handle.0, ROW_COUNT, values.as_ptr(), values.len(), output.cast(), 2 * ROW_COUNT)
    });
    assert_eq!(actual, rows.map(|row| handle.score(&row).unwrap()));
}

#[test]
fn shared_handle_many_threads_keep_results_and_errors_apart() {
    let handle = &Handle::load(FOREST);
    let expected = handle.score(&make_row());
    std::thread::scope(|scope| {
        for length in 0..8 {
            scope.spawn(move || {
                let (row, encoded) = (make_row(), handle.encode(&make_row()));
                for _ in 0..100 {
                    let status = handle.score_encoded(&encoded[..length], &mut [0.0; 2]);
                    assert_eq!(handle.score(&row), expected);
                    let reasons = read_output(|output| unsafe {
                        lf_find_reasons(handle.0, encoded.as_ptr(), WIDTH, 1, null(), 2, output)
                    });
                    assert_eq!(read_output(|n| unsafe { lf_get_reason_count(reasons, n) }), 2);
                    unsafe { lf_free_reasons(reasons) };
                    assert_failure(status, InvalidArgument, &format!("length is {length},"));
                }
            });
        }
    });
}

#[test]
fn load_invalid_input_returns_status_and_null_handle() {
    let mut model = std::ptr::dangling_mut();
    unsafe {
        assert_failure(lf_load_model(c"absent.json".as_ptr(), &mut model), Io, "absent.json");
        assert!(model.is_null());
        assert_failure(lf_load_model(null(), &mut model), InvalidArgument, "path is NULL");
        assert_failure(lf_load_model(c"\xff".as_ptr(), &mut model), InvalidArgument, "UTF-8");
        assert_failure(lf_load_model(c"a".as_ptr(), null_mut()), InvalidArgument, "model is NULL");
        let mut load = |bytes, length| lf_load_model_from_bytes(bytes, length, &mut model);
        assert_failure(load(TREE.as_ptr(), 100), InvalidModel, "not a valid");
        assert_failure(load(null(), 100), InvalidArgument, "bytes is NULL");
        assert_failure(load(TREE.as_ptr(), usize::MAX), InvalidArgument, "address space");
        lf_free_model(null_mut());
    }
}

#[test]
fn score_invalid_value_returns_status_that_names_it() {
    let (handle, [.., valid, _, _, _, _, _, _]) = (Handle::load(TREE), make_row());
    let text = LfValue { kind: LF_VALUE_TEXT, ..valid };
    for (value, status, fragment) in [
        (LfValue { name: null(), ..valid }, InvalidArgument, "values[2].name is NULL"),
        (LfValue { kind: 5, ..valid }, InvalidArgument, "values[2].kind is 5"),
        (LfValue { text: null(), ..text }, InvalidArgument, "values[2].text is NULL"),
        (LfValue { text: c"\xc3".as_ptr(), ..text }, InvalidArgument, "not valid UTF-8"),
        (LfValue { number: f64::INFINITY, ..valid }, InvalidRow, "row 0: column \"credit_score\""),
        (LfValue { name: c"credit".as_ptr(), ..valid }, InvalidRow, "lacks \"credit_score\""),
        (LfValue { name: c"income".as_ptr(), ..valid }, InvalidRow, "more than one column"),
    ] {
        let mut row = make_row();
        row[2] = value;
        assert_failure(handle.score(&row).unwrap_err(), status, fragment);
    }
    for (column, value) in [(0, f64::INFINITY), (5, -1.0), (5, 1.5), (5, 99.0), (5, f64::NAN)] {
        let mut encoded = handle.encode(&make_row());
        encoded[column] = value;
        assert_failure(handle.score_encoded(&encoded, &mut [0.0; 2]), InvalidRow, "row 0: column");
    }
}

#[test]
fn functions_invalid_argument_return_status_that_names_it() {
    let (handle, row, mut buffer) = (Handle::load(TREE), make_row(), [0.0; 4]);
    let (model, values, output) = (handle.0, row.as_ptr(), buffer.as_mut_ptr());
    let encoded = handle.encode(&row);
    let check = |status, fragment| assert_failure(status, InvalidArgument, fragment);
    unsafe {
        check(lf_score(null(), 1, values, WIDTH, output, 2), "model is NULL");
        check(lf_score(model, 1, null(), WIDTH, output, 2), "values is NULL");
        check(lf_score(model, 1, values, WIDTH, null_mut(), 2), "probabilities is NULL");
        check(lf_score(model, 1, values, WIDTH, output.byte_add(1), 2), "misaligned");
        check(lf_score(model, 1, values, WIDTH, output, 3), "probabilities_length is 3");
        check(lf_score(model, 2, values, WIDTH, output, 4), "values_length is 9");
        check(lf_score(model, 0, values, WIDTH, output, 0), "values_length is 9");
        check(lf_score(model, 1 << (usize::BITS - 1), null(), 0, output, 0), "length is 0");
        assert_eq!(lf_score(model, 0, null(), 0, null_mut(), 0), LfStatus::Ok);
        check(lf_encode(model, 1, values, WIDTH, output, 4), "encoded_length is 4");
        check(lf_decide(model, 1, [f64::NAN; 2].as_ptr(), 2, &mut 0), "outside [0, 1]");
        check(lf_decide(model, 1, [0.5; 2].as_ptr(), 2, null_mut()), "class_indices is NULL");
        check(lf_get_schema(model, null_mut()), "schema is NULL");
        check(lf_get_feature(model, WIDTH, null_mut()), "feature_index is 9");
        check(lf_get_category(model, 0, 0, &mut null()), "category_index is 0");
        check(lf_get_class_label(model, 2, &mut null()), "class_index is 2");
        check(lf_get_reason_count(null(), &mut 0), "reasons is NULL");
        let create_codes = |feature: &CStr, code| {
            lf_create_reason_codes(model, &feature.as_ptr(), &code, 1, &mut null_mut())
        };
        check(create_codes(c"incme", c"R1".as_ptr()), "\"incme\" in the reason codes");
        check(create_codes(c"income", null()), "codes[0] is NULL");
        let find_reasons = |model, class| {
            lf_find_reasons(model, encoded.as_ptr(), WIDTH, class, null(), 4, &mut null_mut())
        };
        check(find_reasons(model, 2), "no class");
        assert_failure(find_reasons(Handle::load(NETWORK).0, 1), Unsupported, "explained");
    }
}
