//! Authenticates a request, by a token or by a browser session.
//!
//! A browser sends its cookies to every port of a host, so a cookie alone is not sufficient: each request
//! also sends a key that is derived from the cookie, and that the page keeps in its origin's storage.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use cookie::Cookie;
use qd_core::authorization::{Permission, authorize};
use qd_core::principal::Principal;
use qd_runtime::{Error, ErrorKind};
use qd_system::clock;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::app::App;
use crate::response::{ApiError, ApiResult};

const SESSION_TTL: Duration = Duration::from_hours(30 * 24);

/// Rejects a request with a foreign `Host` or `Origin`, which prevents CSRF and DNS rebinding.
pub(crate) struct SameOrigin;

impl<S: Send + Sync> FromRequestParts<S> for SameOrigin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let get_header = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = get_header(header::HOST).unwrap_or_default();
        let host_name = host.rsplit_once(':').map_or(host, |(name, _)| name);
        let is_same_origin =
            get_header(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
        if !["127.0.0.1", "localhost", "[::1]"].contains(&host_name) || !is_same_origin {
            return Err(Error::new(ErrorKind::Forbidden, "the request has a foreign Host or Origin").into());
        }
        Ok(Self)
    }
}

/// The authenticated principal of a request.
pub(crate) struct Caller(pub Principal);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        SameOrigin::from_request_parts(parts, app).await?;
        let Some(principal) = authenticate(app, &parts.headers) else {
            let error = Error::new(ErrorKind::Unauthorized, "the token is missing or wrong");
            return Err(error.hint("send `Authorization: Bearer $(qd token)`").into());
        };
        Ok(Self(principal))
    }
}

/// A caller that has [`Permission::UseBoard`].
pub(crate) struct BoardUser(pub Principal);

impl FromRequestParts<Arc<App>> for BoardUser {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let Caller(principal) = Caller::from_request_parts(parts, app).await?;
        authorize(&principal, Permission::UseBoard)?;
        Ok(Self(principal))
    }
}

fn authenticate(app: &App, headers: &HeaderMap) -> Option<Principal> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => app.engine.tokens.authenticate(token.trim()),
        "board" if is_valid_browser_key(app, headers, token) => Some(Principal::Captain),
        _ => None,
    }
}

fn is_valid_browser_key(app: &App, headers: &HeaderMap, key: &str) -> bool {
    derive_browser_keys(app, headers).any(|expected| expected.as_bytes().ct_eq(key.as_bytes()).into())
}

/// The credentials of a browser that has just logged in.
pub(crate) struct BrowserSession {
    /// The value of the `Set-Cookie` header.
    pub set_cookie: String,
    pub key: String,
}

pub(crate) fn create_browser_session(app: &App) -> BrowserSession {
    let value = format!("{}-{}", (clock::now() + SESSION_TTL).as_second(), Uuid::new_v4().simple());
    let name = format_cookie_name(app);
    let max_age = SESSION_TTL.as_secs();
    BrowserSession {
        set_cookie: format!("{name}={value}; Max-Age={max_age}; Path=/; HttpOnly; SameSite=Strict"),
        key: app.engine.tokens.derive_browser_key(&app.url, &value),
    }
}

/// Derives a key for each unexpired cookie, because a page on another port can add cookies of the same name.
pub(crate) fn derive_browser_keys(app: &App, headers: &HeaderMap) -> impl Iterator<Item = String> {
    let name = format_cookie_name(app);
    headers
        .get_all(header::COOKIE)
        .into_iter()
        .flat_map(|value| value.to_str())
        .flat_map(Cookie::split_parse)
        .flatten()
        .filter(move |cookie| cookie.name() == name && is_unexpired(cookie.value()))
        .map(|cookie| app.engine.tokens.derive_browser_key(&app.url, cookie.value()))
}

/// A cookie's value starts with its expiry time, in seconds since the epoch.
fn is_unexpired(cookie_value: &str) -> bool {
    let expires_at = cookie_value.split('-').next().and_then(|seconds| seconds.parse::<i64>().ok());
    expires_at.is_some_and(|expires_at| expires_at > clock::now().as_second())
}

/// The name includes the port, so that it is unique per home.
fn format_cookie_name(app: &App) -> String {
    format!("qd-{}", app.url.rsplit(':').next().unwrap_or_default())
}
