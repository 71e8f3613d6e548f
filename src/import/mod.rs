mod complaint;
#[allow(dead_code)]
mod scan;

pub use complaint::{Cause, Complaint};
pub use scan::described_array;
