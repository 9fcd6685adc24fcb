//! The trait that describes an operation, and the macro that implements it.

use qd_core::authorization::Permission;
use qd_core::names::{InvalidName, TaskId, WatchName};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// One call of the API. The implementing type is the call's request.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const METHOD: Method;
    /// The path, with a placeholder in braces if `Target` is not `()`.
    const PATH: &'static str;
    const ENCODING: Encoding;
    /// The least permission that a caller needs. Some values of the request need a further one.
    const PERMISSION: Permission;
    const AUTHORIZER: Authorizer;
    /// The resource that the placeholder in `PATH` identifies.
    type Target: Target;
    type Response: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Returns `PATH` with its placeholder replaced by `target`.
    fn format_path(target: &Self::Target) -> String {
        target.substitute_into(Self::PATH)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Method {
    Get,
    Post,
}

/// Where an HTTP request carries the fields of an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// The operation is a unit struct. The query and the body are ignored.
    Empty,
    Query,
    /// The body is JSON. An empty body stands for `{}`.
    Json,
    /// The fields are in the query, and the body is the content of a file.
    Upload,
    /// The fields are in the query, and the response is a stream of server-sent events.
    EventStream,
}

/// The layer that checks an operation's permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Authorizer {
    /// The server checks it before it parses the request.
    Server,
    /// The engine receives the principal, and checks it together with the state that the request applies to.
    Engine,
}

/// The value of the placeholder in a path.
pub trait Target: Sized + JsonSchema + Send + Sync + 'static {
    /// The name of the placeholder, or `None` if the path has none.
    const PLACEHOLDER: Option<&'static str>;

    fn parse_segment(segment: &str) -> Result<Self, InvalidName>;

    fn substitute_into(&self, path: &str) -> String;
}

impl Target for () {
    const PLACEHOLDER: Option<&'static str> = None;

    fn parse_segment(_: &str) -> Result<Self, InvalidName> {
        Ok(())
    }

    fn substitute_into(&self, path: &str) -> String {
        path.to_owned()
    }
}

impl Target for TaskId {
    const PLACEHOLDER: Option<&'static str> = Some("id");

    fn parse_segment(segment: &str) -> Result<Self, InvalidName> {
        segment.parse()
    }

    fn substitute_into(&self, path: &str) -> String {
        path.replace("{id}", self.as_str())
    }
}

impl Target for WatchName {
    const PLACEHOLDER: Option<&'static str> = Some("name");

    fn parse_segment(segment: &str) -> Result<Self, InvalidName> {
        segment.parse()
    }

    fn substitute_into(&self, path: &str) -> String {
        path.replace("{name}", self.as_str())
    }
}

/// A function that is generic over operations.
pub(crate) trait OperationVisitor {
    fn visit<O: Operation>(&mut self);
}

/// Implements [`Operation`] for each row, and defines `visit_operations` over all rows. A row reads:
///
/// `Request: Method "path" [of Target], Encoding -> Response, Authorizer checks Permission;`
macro_rules! declare_operations {
    ($(
        $request:ty: $method:ident $path:literal $(of $target:ty)?, $encoding:ident -> $response:ty,
        $authorizer:ident checks $permission:ident;
    )*) => {
        $(impl $crate::operation::Operation for $request {
            const METHOD: $crate::operation::Method = $crate::operation::Method::$method;
            const PATH: &'static str = $path;
            const ENCODING: $crate::operation::Encoding = $crate::operation::Encoding::$encoding;
            const PERMISSION: qd_core::authorization::Permission =
                qd_core::authorization::Permission::$permission;
            const AUTHORIZER: $crate::operation::Authorizer = $crate::operation::Authorizer::$authorizer;
            #[allow(unused_parens, reason = "the parentheses are the unit type if there is no target")]
            type Target = ($($target)?);
            type Response = $response;
        })*

        pub(crate) fn visit_operations(visitor: &mut impl $crate::operation::OperationVisitor) {
            $(visitor.visit::<$request>();)*
        }
    };
}

pub(crate) use declare_operations;
