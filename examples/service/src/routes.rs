//! The endpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use lambdafair_model::{Class, Model, ReasonCodes, Scores};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::request::{ApiError, Row};

const MAX_BODY_BYTES: usize = 2 << 20;
const DEFAULT_REASON_COUNT: usize = 4;

type Body<T> = Result<Json<T>, JsonRejection>;
type ApiResult = Result<Json<Value>, ApiError>;

pub fn router(model: Arc<Model>) -> Router {
    Router::new()
        .route("/model", get(describe_model))
        .route("/score", post(score))
        .route("/score-batch", post(score_batch))
        .route("/explain", post(explain))
        .route("/reasons", post(find_reasons))
        .fallback(async || ApiError(StatusCode::NOT_FOUND, "no such endpoint".into()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(model)
}

async fn describe_model(State(model): State<Arc<Model>>) -> Json<Value> {
    Json(json!({ "classes": model.header().classes, "columns": model.schema() }))
}

async fn score(State(model): State<Arc<Model>>, row: Body<Row>) -> ApiResult {
    Ok(Json(scores_to_json(model.scorer().score(row?.values(&model)?)?)))
}

async fn score_batch(State(model): State<Arc<Model>>, rows: Body<Vec<Row>>) -> ApiResult {
    let Json(rows) = rows?;
    // A large batch would hold up the other requests on this thread.
    block_in_place(|| {
        let values = rows.iter().enumerate().map(|(index, row)| {
            let in_row =
                |ApiError(status, message)| ApiError(status, format!("row {index}: {message}"));
            row.values(&model).map_err(in_row)
        });
        let values = values.collect::<Result<Vec<_>, _>>()?;
        Ok(Json(model.scorer().score_batch(values)?.map(scores_to_json).collect()))
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExplainRequest {
    row: Row,
    /// The class whose probability is to be explained.
    label: Class,
}

async fn explain(State(model): State<Arc<Model>>, request: Body<ExplainRequest>) -> ApiResult {
    let Json(ExplainRequest { row, label }) = request?;
    let class = get_class_index(&model, "label", &label)?;
    let mut scorer = model.scorer();
    let scores = scorer.score(row.values(&model)?)?;
    let explanation = scores.explain(class)?;
    let contributions = explanation.contributions.iter();
    let contributions = contributions.map(|c| json!({ "column": c.column, "effect": c.effect }));
    Ok(Json(json!({
        "base": explanation.base,
        "score": explanation.score,
        "contributions": Value::from_iter(contributions),
        "unseen": Value::from_iter(scores.unseen()),
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReasonsRequest {
    row: Row,
    /// By default, the model's own favourable class.
    favourable: Option<Class>,
    max_count: Option<usize>,
    #[serde(default)]
    reason_codes: BTreeMap<String, String>,
}

/// The row's scores, and its reasons unless its decision is the favourable class.
async fn find_reasons(State(model): State<Arc<Model>>, request: Body<ReasonsRequest>) -> ApiResult {
    let Json(ReasonsRequest { row, favourable, max_count, reason_codes }) = request?;
    let class = match favourable {
        Some(label) => get_class_index(&model, "favourable", &label)?,
        None => model.header().decision.favourable.ok_or_else(|| {
            ApiError::unprocessable("the model has no favourable class, so favourable is required")
        })?,
    };
    let codes = ReasonCodes::new(&model, reason_codes)?;
    let mut scorer = model.scorer();
    let scores = scorer.score(row.values(&model)?)?;
    let mut reasons = Vec::new();
    if model.decide(scores.probabilities()) != class {
        reasons = scores.find_reasons(class, &codes, max_count.unwrap_or(DEFAULT_REASON_COUNT))?;
    }
    let mut response = scores_to_json(scores);
    response["reasons"] = Value::from_iter(reasons.iter().map(|reason| {
        json!({
            "code": reason.code,
            "column": reason.column,
            "effect": reason.effect,
            "direction": reason.direction.as_str(),
            "text": reason.text,
        })
    }));
    Ok(Json(response))
}

fn get_class_index(model: &Model, field: &str, label: &Class) -> Result<usize, ApiError> {
    model.class_position(label).ok_or_else(|| {
        let (label, classes) = (json!(label), json!(model.header().classes));
        ApiError::unprocessable(format!("{field} is {label}, but the classes are {classes}"))
    })
}

fn scores_to_json(scores: Scores) -> Value {
    json!({
        "class": scores.class(),
        "probabilities": scores.probabilities(),
        "unseen": Value::from_iter(scores.unseen()),
    })
}
