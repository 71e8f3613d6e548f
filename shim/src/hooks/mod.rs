//! Hooks on libc, which pass what they see to the layers below.

mod dlsym;
mod exec;
pub mod lifecycle;
mod messages;
pub mod watch;
