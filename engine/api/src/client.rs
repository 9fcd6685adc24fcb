//! Calls operations by type, over any transport.

use qd_core::names::{Seq, TaskId};
use qd_core::task_filter::TaskFilter;
use serde::de::DeserializeOwned;

use crate::error::{ErrorBody, ErrorKind};
use crate::operation::{Encoding, Method, Operation};
use crate::tasks::{GetTask, ListTasks};
use crate::view::TaskView;

/// An operation in the form in which it is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EncodedRequest {
    pub method: Method,
    /// The path and the query.
    pub uri: String,
    pub body: Vec<u8>,
}

impl EncodedRequest {
    pub fn new<O: Operation>(target: &O::Target, operation: &O) -> Result<Self, ErrorBody> {
        let to_error = |cause: &dyn std::error::Error| {
            ErrorBody::new(ErrorKind::Invalid, format!("cannot encode the request to {}: {cause}", O::PATH))
        };
        let mut request = Self { method: O::METHOD, uri: O::format_path(target), body: Vec::new() };
        match O::ENCODING {
            Encoding::Empty => {}
            Encoding::Json => {
                request.body = serde_json::to_vec(operation).map_err(|error| to_error(&error))?;
            }
            Encoding::Query | Encoding::Upload | Encoding::EventStream => {
                let query = serde_urlencoded::to_string(operation).map_err(|error| to_error(&error))?;
                if !query.is_empty() {
                    request.uri = format!("{}?{query}", request.uri);
                }
            }
        }
        Ok(request)
    }
}

/// A successful response.
#[derive(Debug)]
pub struct Reply<T> {
    pub body: T,
    /// The URI of the next page, from the `Link` header.
    pub next_page_uri: Option<String>,
}

/// A connection to a daemon. An implementation provides the transport, in [`Client::send`].
pub trait Client: Sync {
    type Error: From<ErrorBody> + Send;

    /// Sends `request`, and decodes the response as `T` or as an error.
    fn send<T: DeserializeOwned + Send>(
        &self,
        request: EncodedRequest,
    ) -> impl Future<Output = Result<Reply<T>, Self::Error>> + Send;

    /// Calls an operation whose path has no placeholder.
    fn call<O: Operation<Target = ()>>(
        &self,
        operation: &O,
    ) -> impl Future<Output = Result<O::Response, Self::Error>> + Send {
        self.call_on(&(), operation)
    }

    /// Calls an operation on the task or watch `target`.
    fn call_on<O: Operation>(
        &self,
        target: &O::Target,
        operation: &O,
    ) -> impl Future<Output = Result<O::Response, Self::Error>> + Send {
        let request = EncodedRequest::new(target, operation);
        async move {
            let request = request?;
            Ok(self.send::<O::Response>(request).await?.body)
        }
    }

    fn get_task(&self, id: &TaskId) -> impl Future<Output = Result<TaskView, Self::Error>> + Send {
        self.wait_for_task_update(id, Seq(0))
    }

    /// Waits until task `id` has an event later than `after`.
    fn wait_for_task_update(
        &self,
        id: &TaskId,
        after: Seq,
    ) -> impl Future<Output = Result<TaskView, Self::Error>> + Send {
        async move { self.call_on(id, &GetTask { after }).await }
    }

    /// Calls `visit` for each task that matches `filter`, fetching one page at a time.
    fn for_each_task(
        &self,
        filter: TaskFilter,
        mut visit: impl FnMut(TaskView) + Send,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        async move {
            let mut request = EncodedRequest::new(&(), &ListTasks { filter, ..ListTasks::default() })?;
            loop {
                let page = self.send::<Vec<TaskView>>(request.clone()).await?;
                page.body.into_iter().for_each(&mut visit);
                let Some(next_page_uri) = page.next_page_uri else { return Ok(()) };
                request.uri = next_page_uri;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::ListHosts;
    use crate::mate::UploadFile;
    use crate::tasks::{GetTranscript, HoldTask, SteerTask};

    fn encode_for_task<O: Operation<Target = TaskId>>(operation: &O) -> EncodedRequest {
        EncodedRequest::new(&"fix-login".parse().unwrap(), operation).unwrap()
    }

    #[test]
    fn json_operation_is_sent_in_the_body() {
        let expected = EncodedRequest {
            method: Method::Post,
            uri: "/v1/tasks/fix-login/steer".into(),
            body: br#"{"text":"Add a test"}"#.into(),
        };
        assert_eq!(encode_for_task(&SteerTask { text: "Add a test".into() }), expected);
    }

    #[test]
    fn json_operation_without_fields_is_an_empty_object() {
        assert_eq!(encode_for_task(&HoldTask {}).body, b"{}");
    }

    #[test]
    fn query_operation_is_sent_in_the_uri() {
        let request = encode_for_task(&GetTranscript { from: -100 });
        assert_eq!(request.uri, "/v1/tasks/fix-login/transcript?from=-100");
    }

    #[test]
    fn unset_parameter_is_omitted() {
        assert_eq!(EncodedRequest::new(&(), &ListHosts { host: None }).unwrap().uri, "/v1/hosts");
    }

    #[test]
    fn query_value_is_escaped() {
        let request = EncodedRequest::new(&(), &UploadFile { name: "a&b=c #.png".into() }).unwrap();
        assert_eq!(request.uri, "/v1/uploads?name=a%26b%3Dc+%23.png");
    }
}
