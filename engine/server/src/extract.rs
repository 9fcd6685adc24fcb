//! Extractors for operations, queries and bodies. Every rejection uses the API's error format.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use qd_api::operation::{Authorizer, Encoding, Operation, Target};
use qd_core::authorization::authorize;
use qd_core::limits::MAX_UPLOAD_BYTES;
use qd_core::principal::Principal;
use qd_runtime::{Error, ErrorKind};
use serde::de::DeserializeOwned;

use crate::app::App;
use crate::auth::Caller;
use crate::response::{ApiError, ApiResult};

pub(crate) const MAX_BODY_BYTES: usize = 4 << 20;

/// An authenticated and decoded call of the operation `O`.
pub(crate) struct Call<O: Operation> {
    pub app: Arc<App>,
    pub actor: Principal,
    pub target: O::Target,
    pub request: O,
    /// The uploaded file. It is empty unless the encoding of `O` is [`Encoding::Upload`].
    pub upload: Bytes,
}

impl<O: Operation> FromRequest<Arc<App>> for Call<O> {
    type Rejection = ApiError;

    async fn from_request(http_request: Request, app: &Arc<App>) -> ApiResult<Self> {
        let (mut parts, body) = http_request.into_parts();
        let Caller(actor) = Caller::from_request_parts(&mut parts, app).await?;
        if O::AUTHORIZER == Authorizer::Server {
            authorize(&actor, O::PERMISSION)?;
        }
        let target = extract_target::<O::Target>(&mut parts).await?;
        let mut upload = Bytes::new();
        let request = match O::ENCODING {
            // A unit struct is deserialized from `null`.
            Encoding::Empty => parse_json(b"null")?,
            Encoding::Query | Encoding::EventStream => parse_query(&parts)?,
            Encoding::Json => {
                parse_json(&read_body(Request::from_parts(parts, body), MAX_BODY_BYTES).await?)?
            }
            Encoding::Upload => {
                let request = parse_query(&parts)?;
                upload = read_body(Request::from_parts(parts, body), MAX_UPLOAD_BYTES).await?;
                request
            }
        };
        Ok(Self { app: Arc::clone(app), actor, target, request, upload })
    }
}

/// A query string.
pub(crate) struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parse_query(parts).map(Self)
    }
}

/// A JSON body, regardless of its content type.
pub(crate) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        parse_json(&read_body(request, MAX_BODY_BYTES).await?).map(Self)
    }
}

async fn extract_target<T: Target>(parts: &mut Parts) -> ApiResult<T> {
    let segment = match T::PLACEHOLDER {
        Some(_) => Path::<String>::from_request_parts(parts, &()).await.map_err(Error::invalid)?.0,
        None => String::new(),
    };
    Ok(T::parse_segment(&segment).map_err(|error| Error::from_source(ErrorKind::NotFound, error))?)
}

fn parse_query<T: DeserializeOwned>(parts: &Parts) -> ApiResult<T> {
    Ok(Query::try_from_uri(&parts.uri).map_err(|error| Error::invalid(error.body_text()))?.0)
}

/// Parses `body`, ignoring a byte order mark. An empty body is parsed as `{}`.
fn parse_json<T: DeserializeOwned>(body: &[u8]) -> ApiResult<T> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
        .map_err(|error| Error::invalid(format!("the request body is invalid: {error}")).into())
}

/// Reads the body. `max_bytes` is used in the error message, and must equal the route's body limit.
async fn read_body(request: Request, max_bytes: usize) -> ApiResult<Bytes> {
    Ok(Bytes::from_request(request, &()).await.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => {
            Error::new(ErrorKind::TooLarge, format!("the body is larger than {} MiB", max_bytes >> 20))
        }
        _ => Error::invalid(error.body_text()),
    })?)
}
