//! Request bodies and error responses.

use std::fmt;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use lambdafair_model::{Model, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::json;

/// A JSON object, with every entry kept: a map would silently drop one of two equal names.
pub struct Row(Vec<(String, serde_json::Value)>);

impl Row {
    /// The values that the model reads.
    pub fn values(&self, model: &Model) -> Result<Vec<(&str, Value<'_>)>, ApiError> {
        let read = self.0.iter().filter(|(name, _)| model.schema().position(name).is_some());
        read.map(|(name, json)| match Value::from_json(json) {
            Some(value) => Ok((name.as_str(), value)),
            None => {
                Err(ApiError::unprocessable(format!("column {name:?} holds more than one value")))
            }
        })
        .collect()
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_map(Row(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of column names and values")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// A status, and the message that is sent as `{"error": ...}`.
pub struct ApiError(pub StatusCode, pub String);

impl ApiError {
    pub fn unprocessable(message: impl ToString) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, message.to_string())
    }
}

impl From<lambdafair_model::Error> for ApiError {
    fn from(error: lambdafair_model::Error) -> Self {
        Self::unprocessable(error)
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
