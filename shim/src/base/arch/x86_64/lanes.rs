//! Whether code uses all that it loads into a vector. Lanes that it does not need are shuffled
//! away before anything is computed from them.

use super::PAGE;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory};
use iced_x86::{OpAccess, OpKind};

/// How far the first use of a loaded vector is looked for.
const MAX_INSTRUCTIONS: usize = 16;

/// How the names of instructions that work lane by lane begin, without AVX's `v`.
const LANEWISE: [&str; 17] = [
    "add", "sub", "mul", "div", "min", "max", "sqrt", "fm", "fnm", "cmp", "cvt", "padd", "psub",
    "pmul", "pmin", "pmax", "pcmp",
];

/// # Safety
/// The instruction has been fetched from its `ip`.
pub unsafe fn uses_every_lane(load: &Instruction) -> bool {
    let next = load.next_ip() as usize;
    // SAFETY: these bytes are on the page where the instruction ends.
    let code = unsafe { std::slice::from_raw_parts(next as _, next.next_multiple_of(PAGE) - next) };
    is_lanewise(load) || is_move(load) && first_use(load, code).is_some_and(|user| uses_all(&user))
}

fn uses_all(user: &Instruction) -> bool {
    is_lanewise(user) || is_move(user) && user.op0_kind() == OpKind::Memory
}

fn name(instruction: &Instruction) -> String {
    format!("{:?}", instruction.mnemonic()).to_lowercase().trim_start_matches('v').to_owned()
}

fn is_lanewise(instruction: &Instruction) -> bool {
    let name = name(instruction);
    let is_scalar = !name.starts_with('p')
        && (name.ends_with("ss")
            || name.ends_with("sd")
            || name.contains("ss2")
            || name.contains("sd2"));
    !is_scalar && LANEWISE.iter().any(|start| name.starts_with(start))
}

/// Whether it moves a whole vector.
fn is_move(instruction: &Instruction) -> bool {
    let name = name(instruction);
    ["movap", "movup", "movdq", "lddqu"].iter().any(|start| name.starts_with(start))
}

/// The next instruction that reads the loaded register, if no jump comes first.
fn first_use(load: &Instruction, code: &[u8]) -> Option<Instruction> {
    let (loaded, mut factory) =
        (load.op0_register().full_register(), InstructionInfoFactory::new());
    let decoder = Decoder::with_ip(64, code, load.next_ip(), DecoderOptions::NONE);
    let straight = decoder.into_iter().take_while(|it| it.flow_control() == FlowControl::Next);
    straight.take(MAX_INSTRUCTIONS).find(|instruction| {
        let mut used = factory.info(instruction).used_registers().iter();
        used.any(|it| it.register().full_register() == loaded && it.access() != OpAccess::Write)
    })
}
