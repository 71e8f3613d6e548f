//! Applies what a runtime says that it did.

use super::{Process, Step};
use crate::event::Stated;

pub(super) fn apply(_process: &mut Process, stated: &Stated, step: &mut Step) {
    match *stated {
        Stated::Transfer { direction, var, bytes, .. } => {
            step.bill.charge(step.at.site, var, direction, bytes);
        }
    }
}
