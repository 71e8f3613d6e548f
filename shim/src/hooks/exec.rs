//! Notices a program that is started without accscope's variables, so that the trace can say so.
//!
//! These calls may come from a child of `vfork`, so they take no lock and allocate nothing.

use crate::base::arch::Call;
use crate::base::session;
use crate::hooks::lifecycle;
use crate::{libc_function, tap};
use std::ffi::{CStr, c_char};

unsafe extern "C" {
    static environ: usize;
}

/// Where a function takes the new program's environment from.
#[derive(Clone, Copy)]
enum Environment {
    Inherited,
    Argument(usize),
    /// The argument after the null that ends the others.
    AfterList,
}

fn notice(call: &Call, from: Environment) {
    const MAX_LIST: usize = 4096;
    let list = match from {
        // SAFETY: libc defines it, and the call is about to read it too.
        Environment::Inherited => unsafe { environ },
        Environment::Argument(index) => call.arg(index),
        Environment::AfterList => match (1..MAX_LIST).find(|&index| call.arg(index) == 0) {
            Some(null) => call.arg(null + 1),
            None => return,
        },
    };
    let sets = |name: &[u8]| {
        // SAFETY: an environment is null, or C strings up to a null.
        let entry = |index| unsafe {
            let entries = std::ptr::NonNull::new(list as *mut *const c_char)?;
            entries.add(index).read().as_ref().map(|entry| CStr::from_ptr(entry).to_bytes())
        };
        (0..).map_while(entry).any(|entry| entry.split(|&byte| byte == b'=').next() == Some(name))
    };
    if !sets(accscope_wire::SESSION_VARIABLE.to_bytes()) || !sets(b"LD_PRELOAD") {
        session::note_escape();
    }
}

macro_rules! starters {
    ($($($name:ident),+ => $from:expr, replaces: $replaces:literal;)*) => {$($(
        tap!(#[unsafe(no_mangle)] $name => |call| {
            use Environment::*;
            notice(call, $from);
            if $replaces {
                lifecycle::note_end();
            }
            libc_function!($name).require(call.pc())
        });
    )+)*};
}

starters! {
    execv, execvp, execl, execlp => Inherited, replaces: true;
    system, popen => Inherited, replaces: false;
    execve, execvpe, fexecve => Argument(2), replaces: true;
    posix_spawn, posix_spawnp => Argument(5), replaces: false;
    execle => AfterList, replaces: true;
}
