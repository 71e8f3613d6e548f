//! Tries accscope's reading of NVIDIA's undocumented calls on the runtime that a program uses.

use super::{Check, probe};
use crate::model::Model;
use anyhow::{Result, ensure};
use std::ffi::CStr;
use std::path::PathBuf;

/// The hidden option of `doctor` that runs [`use_runtime`].
pub const OPTION: &str = "try-nvidia";
const SUBJECT: &str = "NVIDIA's runtime";

/// The size and the counts of each row that [`use_runtime`] leaves.
const EXPECTED: [(u64, u32, u32); 2] = [(24, 0, 1), (80, 1, 1)];

/// `libraries` are those of the HPC SDK that the program loads.
pub(super) fn examine(libraries: &[PathBuf]) -> Check {
    let untried = |why: &str| {
        Check::limited(SUBJECT, format!("it could not be tried here: {why}"))
            .fix("run this where there is a GPU; every run also checks the table as it goes")
    };
    let model =
        match probe::record(vec![format!("--{OPTION}").into()], libraries, Default::default()) {
            Ok(model) => model,
            Err(error) => return untried(&error.to_string()),
        };
    let differs = |how: &str| {
        Check::limited(SUBJECT, how).fix("rows whose counts cannot be known are shown without them")
    };
    match model.caveats.iter().find(|caveat| caveat.contains("NVIDIA's runtime")) {
        Some(caveat) => differs(caveat),
        None if model.processes.values().any(|it| it.on_host > 0) => untried("it found no GPU"),
        None if rows(&model) != EXPECTED => differs("it does not count as accscope expects"),
        None => Check::fine(SUBJECT, "its answers match accscope's table"),
    }
}

fn rows(model: &Model) -> Vec<(u64, u32, u32)> {
    let devices = model.processes.values().flat_map(|process| process.devices.values());
    let rows = devices.flat_map(|device| device.table.rows()).filter(|row| row.unknown.is_empty());
    let mut rows: Vec<_> = rows.map(|row| (row.bytes, row.structured, row.dynamic)).collect();
    rows.sort_unstable();
    rows
}

/// Calls a function of the loaded libraries with integers and pointers.
///
/// # Safety
/// The function takes those arguments, or the process may die: it is there for that alone.
unsafe fn call(name: &CStr, arguments: &[usize]) -> Result<()> {
    let a: [usize; 17] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise; the convention ignores surplus arguments.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        ensure!(!function.is_null(), "this version has no `{}`", name.to_string_lossy());
        let function: unsafe extern "C" fn(usize, ...) = std::mem::transmute(function);
        function(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
            a[14], a[15], a[16],
        );
    }
    Ok(())
}

/// Makes two routines' calls and two data regions, as a compiled program would, and leaves one open.
pub fn use_runtime() -> Result<()> {
    const SYNCHRONOUS: usize = -1_isize as usize;
    const DATA_CONSTRUCT: usize = 3;
    const COPY_IN: usize = 0x700;
    let mut data = [0_u64; 20];
    let (array, other) = (data.as_mut_ptr() as usize, data[15..].as_mut_ptr() as usize);
    let (text, mut devices) = (c"probe".as_ptr() as usize, [0_i32; 2]);
    let (device, saved) = (&raw mut devices[0] as usize, &raw mut devices[1] as usize);
    let start = [text, text, 1, 1, 1, 1, SYNCHRONOUS, device, saved, DATA_CONSTRUCT];
    let done = [SYNCHRONOUS, device];
    // An offset, a stride, a size and an extent. The runtime may rewrite them.
    let mut shape = [2_i64, 1, 4, 10];
    let item = [text, text, 0, array, 0, 0, 1, shape.as_mut_ptr() as usize, 8, 0, 0, 1, text];
    // SAFETY: these are the signatures that the shim expects, and every address is of a local.
    unsafe {
        call(c"__pgi_uacc_set_link_acc", &[])?;
        call(c"__pgi_uacc_set_link_cuda", &[])?;
        call(c"acc_copyin", &[array, 80])?;
        call(c"acc_create", &[other, 24])?;
        for _ in 0..2 {
            call(c"__pgi_uacc_dataenterstart2", &start)?;
            call(c"__pgi_uacc_dataonb", &[&item[..], &[0, COPY_IN, SYNCHRONOUS]].concat())?;
            call(c"__pgi_uacc_dataenterdone", &done)?;
        }
        call(c"__pgi_uacc_dataexitstart2", &start)?;
        call(c"__pgi_uacc_dataoffb2", &[&item[..], &[COPY_IN, SYNCHRONOUS]].concat())?;
        call(c"__pgi_uacc_dataexitdone", &done)
    }
}
