//! The records with which the shim patches a GPU's kernels, and tells the lines of their instructions.

use super::{Context, Raw};
use crate::catalog::Site;
use crate::event::EventKind;
use crate::import;
use crate::record::CudaToolkit;
use accscope_wire::records::cuda::{KernelLine, ToolkitFile};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, PoisonError};

pub fn answer_toolkit_file(record: Raw, context: &mut Context) -> Option<()> {
    /// All processes share them, and they stay open.
    static FILES: Mutex<BTreeMap<u64, Option<File>>> = Mutex::new(BTreeMap::new());
    let (&ToolkitFile { capability }, source) = record.parts()?;
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let file = files.entry(capability).or_insert_with(|| {
        let toolkit = CudaToolkit::find()?;
        let file = match capability {
            0 => File::open(&toolkit.library).map_err(Into::into),
            _ => toolkit.assemble_patch(&source.text(), capability),
        };
        let remark =
            |error| format!("the toolkit of {} failed: {error}", toolkit.library.display());
        file.map_err(|error| context.emit(EventKind::Remark(remark(error)))).ok()
    });
    let descriptor = file.as_ref().map_or(0, |file| file.as_raw_fd() as u32);
    context.stopped.inspect(|stopped| stopped.answer(descriptor));
    Some(())
}

/// An instruction that was inlined from a system's header gets its directive's site.
pub fn define_line(record: Raw, context: &mut Context) -> Option<()> {
    let (line, tail) = record.parts::<KernelLine>()?;
    let (file, launch) = (tail.text(), record.head.pc);
    let site = match file.starts_with("/usr/") {
        true => context.site(launch),
        false => context.look_up(|symbols, space, interner| {
            let (language, line) = (import::language_of(&file), line.line.try_into().ok());
            let site = Site { file: Some(file), line, language, ..Site::default() };
            symbols.site_in_kernel(space, launch, site, interner)
        }),
    };
    context.define_site(line.instruction, site);
    Some(())
}
