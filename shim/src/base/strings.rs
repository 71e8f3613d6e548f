//! libc's vector code. Its copies use all that they load. Its string functions load whole vectors
//! around a string, whatever lies there.

use crate::base::{frames, modules};
use std::ops::Range;
use std::sync::OnceLock;

struct Libc {
    span: Range<usize>,
    /// Where the variants of the string functions for this processor begin.
    searches: Vec<usize>,
}

static LIBC: OnceLock<Libc> = OnceLock::new();

macro_rules! addresses {
    ($($name:ident)*) => {{
        unsafe extern "C" {
            $(fn $name();)*
        }
        vec![$($name as *const () as usize),*]
    }};
}

/// Prepares the other functions, which a signal handler may then call.
#[allow(clashing_extern_declarations, reason = "only the addresses are used")]
pub fn find() {
    LIBC.get_or_init(|| {
        let libc = modules::around(libc::gnu_get_libc_version as *const () as usize);
        let searches = addresses!(
            memchr memrchr rawmemchr stpcpy stpncpy strcasecmp strcat strchr strchrnul strcmp strcpy
            strcspn strlen strncasecmp strncat strncmp strncpy strnlen strpbrk strrchr strspn strstr
        );
        Libc { span: libc.map_or(0..0, |libc| libc.span()), searches }
    });
}

pub fn is_in_libc(pc: usize) -> bool {
    LIBC.get().is_some_and(|libc| libc.span.contains(&pc))
}

pub fn is_searching(pc: usize) -> bool {
    is_in_libc(pc) && LIBC.get().is_some_and(|libc| libc.searches.contains(&frames::function(pc)))
}
