//! Pull requests, with the real `gh` against a fake GitHub.

mod checks;
mod errors;
mod merging;
mod races;
mod review;
mod workflows;
