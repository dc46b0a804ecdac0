//! No bytes, values, indices or lengths may make a C entry point crash, leak or panic.

#![no_main]

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use lambdafair::*;
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;

const MODELS: [&[u8]; 4] = [
    include_bytes!("../../../model/tests/golden/fair_tree.json"),
    include_bytes!("../../../model/tests/golden/certified_forest.json"),
    include_bytes!("../../tests/scorecard.json"),
    include_bytes!("../../../model/tests/golden/adversarial.json"),
];

fuzz_target!(|bytes: &[u8]| {
    // The input is tried as a model file, and then supplies the arguments of the other calls.
    for file in [bytes, MODELS[bytes.len() % MODELS.len()]] {
        let mut model = null_mut();
        unsafe {
            if is_success(lf_load_model_from_bytes(file.as_ptr(), file.len(), &mut model)) {
                _ = call_functions(model, &mut Unstructured::new(bytes));
            }
            lf_free_model(model);
        }
    }
});

fn is_success(status: LfStatus) -> bool {
    assert_ne!(status, LfStatus::Internal);
    status == LfStatus::Ok
}

/// Usually `valid`, so that calls get past their checks.
fn choose<T>(input: &mut Unstructured, valid: T, other: T) -> Result<T> {
    Ok(if input.arbitrary::<u8>()? < 250 { valid } else { other })
}

fn make_buffer(input: &mut Unstructured, length: usize) -> Result<Vec<f64>> {
    let other_length = input.int_in_range(0..=64)?;
    Ok(vec![0.0; choose(input, length, other_length)?])
}

unsafe fn call_functions(model: *const LfModel, input: &mut Unstructured) -> Result<()> {
    unsafe {
        let mut schema = LfSchema::default();
        assert!(is_success(lf_get_schema(model, &mut schema)));
        let row_count = input.int_in_range(0..=3)?;
        let (mut values, mut strings) = (Vec::new(), Vec::new());
        for index in (0..schema.feature_count).cycle().take(row_count * schema.feature_count) {
            let mut feature = MaybeUninit::uninit();
            assert!(is_success(lf_get_feature(model, index, feature.as_mut_ptr())));
            strings.push(CString::new(input.arbitrary::<Vec<u8>>()?).unwrap_or_default());
            let mut text = strings[strings.len() - 1].as_ptr();
            let name = choose(input, feature.assume_init().name, text)?;
            is_success(lf_get_category(model, index, input.int_in_range(0..=20)?, &mut text));
            let (kind, text) = (input.int_in_range(0..=5)?, choose(input, text, null())?);
            let (number, integer) = input.arbitrary()?;
            values.push(LfValue { name, kind, number, integer, text });
        }
        let mut encoded = make_buffer(input, row_count * schema.feature_count)?;
        let mut scores = make_buffer(input, row_count * schema.class_count)?;
        let (output, length) = (scores.as_mut_ptr(), scores.len());
        is_success(lf_score(model, row_count, values.as_ptr(), values.len(), output, length));
        is_success(lf_decide(model, row_count, output, length, [0; 3].as_mut_ptr()));
        let (pointer, width) = (encoded.as_mut_ptr(), encoded.len());
        is_success(lf_encode(model, row_count, values.as_ptr(), values.len(), pointer, width));
        for value in &mut encoded {
            let other = input.arbitrary()?;
            *value = choose(input, *value, other)?;
        }
        is_success(lf_score_encoded(model, row_count, encoded.as_ptr(), width, output, length));

        let (class, max_count) = (input.int_in_range(0..=2)?, input.arbitrary()?);
        is_success(lf_get_class_label(model, class, &mut null()));
        let (names, texts): (Vec<_>, Vec<_>) = values.iter().map(|v| (v.name, v.text)).unzip();
        let count = input.int_in_range(0..=values.len())?;
        let (mut codes, mut reasons) = (null_mut(), null_mut());
        let (names, texts, row) = (names.as_ptr(), texts.as_ptr(), encoded.as_ptr());
        is_success(lf_create_reason_codes(model, names, texts, count, &mut codes));
        is_success(lf_find_reasons(model, row, width, class, codes, max_count, &mut reasons));
        is_success(lf_get_reason_count(reasons, &mut 0));
        is_success(lf_get_reason(reasons, class, MaybeUninit::uninit().as_mut_ptr()));
        lf_free_reasons(reasons);
        lf_free_reason_codes(codes);
    }
    Ok(())
}
