//! Runs a program on a newer libgomp than its compiler's.

use super::{Source, Start, in_repository};
use std::process::Command;
use std::sync::Once;

const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/libgomp-14");

impl Source {
    /// Links it to libgomp 14, and to the C library that came with that.
    pub fn on_libgomp_14(self) -> Self {
        static FETCH: Once = Once::new();
        FETCH.call_once(|| {
            Command::new(in_repository("tests/fetch-libgomp-14")).arg(FOLDER).finish().success();
        });
        self.flags(&[
            &format!("-Wl,--dynamic-linker={FOLDER}/ld-linux-x86-64.so.2"),
            &format!("-Wl,--disable-new-dtags,-rpath={FOLDER}"),
        ])
    }
}
