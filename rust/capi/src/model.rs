//! Loads a model, and describes its schema.

use std::ffi::{CString, c_char};

use lambdafair_model::{Class, ColumnType, Model};

use crate::pointers::{
    borrow, borrow_slice, borrow_str, create_handle, free_handle, get_item, to_c_string,
    write_output,
};
use crate::status::{LfStatus, run_guarded};

/// A loaded model.
pub struct LfModel {
    pub(crate) model: Model,
    /// Per feature, the highest category code; `None` for a numeric one.
    pub(crate) max_codes: Vec<Option<u32>>,
    feature_names: Vec<CString>,
    categories: Vec<Vec<CString>>,
    class_labels: Vec<CString>,
}

/// The dimensions of a model.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct LfSchema {
    /// The number of features that the model reads, and so of values in an encoded row.
    pub feature_count: usize,
    /// The number of classes, and so of probabilities per row.
    pub class_count: usize,
    /// The index of the favourable class, or -1 if the model does not state one.
    pub favourable_class: isize,
}

/// One feature of a model.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct LfFeature {
    /// The name of its column.
    pub name: *const c_char,
    /// The number of listed categories. Encoded, 0 is a missing category, `index + 1` a listed
    /// one, and `category_count + 1` any other.
    pub category_count: usize,
    /// False for a numeric feature, which is encoded as itself, with NaN for a missing value.
    pub is_categorical: bool,
    /// Whether training had unlisted categories. If not, the last code means an unseen category.
    pub is_pooled: bool,
}

impl From<Model> for LfModel {
    fn from(model: Model) -> Self {
        let (schema, classes) = (model.schema(), &model.header().classes);
        let columns = || schema.columns().iter();
        let convert_all = |texts: &[String]| texts.iter().map(|text| to_c_string(text)).collect();
        let max_codes = columns().enumerate().map(|(index, column)| {
            matches!(column.kind, ColumnType::Categorical { .. }).then(|| schema.unseen_code(index))
        });
        Self {
            max_codes: max_codes.collect(),
            feature_names: columns().map(|column| to_c_string(&column.name)).collect(),
            categories: columns().map(|column| convert_all(column.categories())).collect(),
            class_labels: classes.iter().map(|class| to_c_string(&format_class(class))).collect(),
            model,
        }
    }
}

fn format_class(class: &Class) -> String {
    match class {
        Class::Bool(flag) => flag.to_string(),
        Class::Integer(number) => number.to_string(),
        Class::Float(number) => number.to_string(),
        Class::Text(text) => text.clone(),
    }
}

/// Reads and checks the model file at `path`. Free `*model` with `lf_free_model`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_load_model(path: *const c_char, model: *mut *mut LfModel) -> LfStatus {
    run_guarded(|| unsafe {
        create_handle("model", model, || Ok(Model::load(borrow_str("path", path)?)?.into()))
    })
}

/// The same from the file's content, which is not needed after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_load_model_from_bytes(
    bytes: *const u8,
    length: usize,
    model: *mut *mut LfModel,
) -> LfStatus {
    run_guarded(|| unsafe {
        create_handle("model", model, || {
            Ok(Model::from_json(borrow_slice("bytes", bytes, length)?)?.into())
        })
    })
}

/// Frees a model that no thread is using. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_free_model(model: *mut LfModel) {
    unsafe { free_handle(model) }
}

/// Writes the model's dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_schema(model: *const LfModel, schema: *mut LfSchema) -> LfStatus {
    run_guarded(|| unsafe {
        let model = &borrow("model", model)?.model;
        let value = LfSchema {
            feature_count: model.schema().columns().len(),
            class_count: model.n_classes(),
            favourable_class: model.header().decision.favourable.map_or(-1, usize::cast_signed),
        };
        write_output("schema", schema, value)
    })
}

/// Describes the feature at `feature_index` of an encoded row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_feature(
    model: *const LfModel,
    feature_index: usize,
    feature: *mut LfFeature,
) -> LfStatus {
    run_guarded(|| unsafe {
        let handle = borrow("model", model)?;
        let column = get_item("feature_index", handle.model.schema().columns(), feature_index)?;
        let value = LfFeature {
            name: handle.feature_names[feature_index].as_ptr(),
            category_count: column.categories().len(),
            is_categorical: handle.max_codes[feature_index].is_some(),
            is_pooled: column.pooled,
        };
        write_output("feature", feature, value)
    })
}

/// Writes the name of a feature's category, whose code is `category_index + 1`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_category(
    model: *const LfModel,
    feature_index: usize,
    category_index: usize,
    category: *mut *const c_char,
) -> LfStatus {
    run_guarded(|| unsafe {
        let names = get_item("feature_index", &borrow("model", model)?.categories, feature_index)?;
        let name = get_item("category_index", names, category_index)?;
        write_output("category", category, name.as_ptr())
    })
}

/// Writes the label of a class as text, such as "1", "true" or "approved".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_get_class_label(
    model: *const LfModel,
    class_index: usize,
    label: *mut *const c_char,
) -> LfStatus {
    run_guarded(|| unsafe {
        let text = get_item("class_index", &borrow("model", model)?.class_labels, class_index)?;
        write_output("label", label, text.as_ptr())
    })
}
