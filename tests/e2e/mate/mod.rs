//! The mate and second mates.

mod conversation;
mod second_mates;
