//! Errors as callers see them: a status, and JSON with the cause.

use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, for a person to read.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status, error: cause.to_string().chars().take(2000).collect() }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn not_found(cause: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn conflict(cause: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, cause)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!("a request failed: {}", self.error);
        }
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, axum::Json(self)).into_response()
    }
}

impl From<logbale_catalog::Error> for Problem {
    fn from(error: logbale_catalog::Error) -> Self {
        use logbale_catalog::Error::*;
        match error {
            NoSuchJob(_) | NoSuchDataset(_) | NoSuchSource(_) => Self::not_found(error),
            DatasetInUse { .. } | SourceExists(_) | KeyReused(_) => Self::conflict(error),
            DiskFull | NoRoomToMigrate => Self::new(StatusCode::INSUFFICIENT_STORAGE, error),
            Unavailable(_) | Refused(_) | Unreadable(_) | TooNew | BadUrl => {
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
        }
    }
}

impl From<logbale_service::Error> for Problem {
    fn from(error: logbale_service::Error) -> Self {
        use logbale_service::Error::*;
        match error {
            Catalog(error) => error.into(),
            Query(error) => error.into(),
            Setting(error) => Self::invalid(error),
            Ingest(error) => error.into(),
            Invalid(_) => Self::invalid(error),
            NotFound(_) => Self::not_found(error),
            Ended(..) => Self::conflict(error),
            Unconfirmed { archives, objects, .. } => Self::conflict(format!(
                "this shortens the retention, and {archives} archives with {objects} objects would expire now; send `confirm: true` to go ahead"
            )),
        }
    }
}

impl From<logbale_ingest::Error> for Problem {
    fn from(error: logbale_ingest::Error) -> Self {
        use logbale_ingest::Error::*;
        match error {
            Catalog(error) => error.into(),
            Unfinished(_) | NothingToRetry(_) => Self::conflict(error),
            _ => Self::invalid(error),
        }
    }
}

impl From<logbale_query::Error> for Problem {
    fn from(error: logbale_query::Error) -> Self {
        use logbale_query::Error::*;
        match error {
            Catalog(error) => error.into(),
            Syntax(_) | Pattern(_) | Zone(_) | Window(_) | Ambiguous { .. } => Self::invalid(error),
            Deleted => Self::not_found(error),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

macro_rules! rejections {
    ($($rejection:ty),*) => {
        $(impl From<$rejection> for Problem {
            fn from(rejection: $rejection) -> Self {
                let kept = [StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNSUPPORTED_MEDIA_TYPE].contains(&rejection.status());
                Self::new(if kept { rejection.status() } else { StatusCode::BAD_REQUEST }, rejection.body_text())
            }
        })*
    };
}

rejections!(BytesRejection, JsonRejection, PathRejection, QueryRejection);

// The framework's extractors, but with a `Problem` for what they reject.

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(Problem))]
pub struct Body<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Problem))]
pub struct Part<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Problem))]
pub struct Parameters<T>(pub T);
