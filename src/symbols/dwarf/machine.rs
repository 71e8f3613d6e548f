//! Evaluating DWARF expressions against a stopped thread.

use super::Reader;
use crate::symbols::{Stopped, unwind};
use accscope_wire::layout::Registers;
use gimli::EvaluationResult as Needs;

#[derive(Clone, Copy)]
pub(in crate::symbols) struct Machine<'a> {
    stopped: &'a Stopped<'a>,
    registers: Registers,
}

impl<'a> Machine<'a> {
    pub fn bare(stopped: &'a Stopped<'a>, registers: Registers) -> Self {
        Self { stopped, registers }
    }

    pub fn number(
        &self,
        expression: gimli::Expression<Reader>,
        encoding: gimli::Encoding,
        pushed: Option<u64>,
    ) -> Option<u64> {
        let mut evaluation = expression.evaluation(encoding);
        if let Some(value) = pushed {
            evaluation.set_initial_value(value);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                Needs::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                Needs::RequiresMemory { address, size, .. } => {
                    let value = self.stopped.unsigned(address, size.into())?;
                    evaluation.resume_with_memory(gimli::Value::Generic(value))
                }
                Needs::RequiresRegister { register, .. } => {
                    let value = unwind::register(&self.registers, register)?;
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return None,
            }
            .ok()?;
        }
    }
}
