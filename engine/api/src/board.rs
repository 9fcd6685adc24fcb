//! The one operation of the board that the CLI calls. It is not part of the public API.

use qd_core::authorization::Permission;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::{Authorizer, Encoding, Method, Operation};

/// Returns a URL that logs one browser in to the board.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CreateLoginLink;

impl Operation for CreateLoginLink {
    const METHOD: Method = Method::Post;
    const PATH: &'static str = "/board/link";
    const ENCODING: Encoding = Encoding::Empty;
    const PERMISSION: Permission = Permission::UseBoard;
    const AUTHORIZER: Authorizer = Authorizer::Server;
    type Target = ();
    type Response = String;
}
