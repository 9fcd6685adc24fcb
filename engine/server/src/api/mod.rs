//! The handlers of the API. Each passes one operation to a service of the engine.

mod daemon;
mod hosts;
mod mate;
mod pull_requests;
mod quota;
mod tasks;
mod watches;

use crate::routes::Routes;

pub(crate) fn build_routes() -> Routes {
    let areas = [
        daemon::add_routes,
        tasks::add_routes,
        mate::add_routes,
        watches::add_routes,
        pull_requests::add_routes,
        hosts::add_routes,
        quota::add_routes,
    ];
    areas.into_iter().fold(Routes::default(), |routes, add_routes| add_routes(routes))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn mounted_routes_equal_the_documented_routes() {
        let mounted: BTreeSet<_> =
            build_routes().mounted.iter().map(|(method, path)| format!("{method} {path}")).collect();
        let document = qd_api::openapi::build_document();
        let mut documented = BTreeSet::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            documented.extend(methods.as_object().unwrap().keys().map(|method| format!("{method} {path}")));
        }
        assert!(mounted.contains("post /v1/tasks/{id}/approve"));
        assert_eq!(mounted, documented);
    }
}
