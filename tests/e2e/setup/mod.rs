//! Installation, onboarding, `qd doctor` and `qd import`.

mod doctor;
mod import;
mod installation;
mod onboarding;
