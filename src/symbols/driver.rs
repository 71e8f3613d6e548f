//! Who is behind a call to the CUDA driver, and what the source calls the memory that it asks for.

use super::site::{self, Place};
use super::{Stopped, Symbols, unwind};
use crate::catalog::{Interner, Language, Site, SiteId, VarId, Variable};
use crate::event::Caller;

/// How the files of offload runtimes begin. They also call the driver outside directives.
const RUNTIMES: [&str; 4] = ["libgomp", "libomptarget", "libacc", "libnvomp"];
/// Libraries that only pass the program's requests on.
const WRAPPER_LIBRARIES: [&str; 2] = ["libcudart", "libcudafor"];
/// Parts of the paths of allocators that are compiled into a program, and keep what it frees.
const POOLS: [&str; 4] = ["/rmm/", "/umpire/", "/c10/", "util_allocator.cuh"];
/// What the names of allocating functions hold.
const ALLOCATORS: [&str; 4] = ["cudaMalloc", "cudaHostAlloc", "cuMemAlloc", "cuMemHostAlloc"];

#[derive(Clone, Copy, Debug)]
pub struct DriverCaller {
    pub site: SiteId,
    pub has_line: bool,
    pub caller: Caller,
    /// The variable that receives the result, if the call is an allocation.
    pub var: VarId,
}

impl Symbols {
    /// Looks at the stack of a thread that has stopped inside a driver call.
    pub fn driver_caller(&mut self, stopped: &Stopped, interner: &mut Interner) -> DriverCaller {
        let frames = unwind::frames(&self.modules, stopped);
        let mut places: Vec<(&str, Place)> = Vec::new();
        for frame in &frames {
            let here = site::places(frame.loaded, frame.registers.pc, false);
            places.extend(here.into_iter().map(|place| (frame.loaded.module.name(), place)));
        }
        skip_kernel_stubs(&mut places);
        let caller = caller(&places);
        let outermost = places.iter().rfind(|(module, _)| is_one_of(module, &RUNTIMES));
        let library = places.iter().find(|(module, _)| !is_one_of(module, &WRAPPER_LIBRARIES));
        let fallback = outermost.or(library).map(|(_, place)| place.site.clone());
        let mut sites = site::users(places.iter().map(|(_, place)| place));
        if sites.first().is_none_or(|own| own.line.is_none() && caller != Caller::Program) {
            sites = Vec::from_iter(fallback);
        }
        let var =
            sites.first().filter(|_| caller == Caller::Program).and_then(|at| self.receiver(at));
        let var = var.map_or(VarId::UNKNOWN, |variable| interner.variable(variable));
        let has_line = sites.first().is_some_and(|site| site.line.is_some());
        DriverCaller { has_line, site: self.intern_chain(sites, interner), caller, var }
    }

    fn receiver(&mut self, site: &Site) -> Option<Variable> {
        let file = site.file.as_deref()?;
        let source = self.sources.get(file)?;
        let line = source.lines.get((site.line? as usize).checked_sub(1)?)?;
        let name = match site.language {
            Some(Language::Fortran) => None,
            _ if file.ends_with(".rs") => bound_name(line),
            _ => out_argument(line),
        };
        Some(Variable { name: name?.to_owned(), language: site.language, ..Variable::default() })
    }
}

fn is_one_of(module: &str, names: &[&str]) -> bool {
    names.iter().any(|name| module.starts_with(name))
}

/// nvcc launches `k<<<…>>>` through a host function named `k`, at the line of the kernel's body.
fn skip_kernel_stubs(places: &mut [(&str, Place)]) {
    let is_stub = |(_, place): &(&str, Place)| {
        place.site.function.as_deref().is_some_and(|name| name.contains("__device_stub_"))
    };
    let Some(stub) = places.iter().rposition(is_stub) else { return };
    let kernel = places[stub].1.site.function.clone().unwrap_or_default();
    let is_wrapper = |place: &Place| {
        let name = place.site.function.as_deref().and_then(|name| name.split(['(', '<']).next());
        let name = name.and_then(|name| name.rsplit([':', ' ']).next());
        // The stub's name holds the kernel's, mangled with its length or not at all.
        name.is_some_and(|name| {
            kernel.contains(&format!("{}{name}", name.len()))
                || kernel.contains(&format!("_stub_{name}"))
        })
    };
    let wrapper = places.get(stub + 1).is_some_and(|(_, place)| is_wrapper(place));
    for (_, place) in &mut places[..=stub + usize::from(wrapper)] {
        place.is_users = false;
    }
}

fn caller(places: &[(&str, Place)]) -> Caller {
    let with_line = places.iter().position(|(_, p)| p.is_users && p.site.line.is_some());
    let program = places.iter().position(|(module, p)| p.is_users && !module.contains(".so"));
    let Some(own) = with_line.or(program) else {
        let in_runtime = places.iter().any(|(module, _)| is_one_of(module, &RUNTIMES));
        return if in_runtime { Caller::Runtime } else { Caller::Library };
    };
    let foreign =
        |module: &&str| *module != places[own].0 && !is_one_of(module, &WRAPPER_LIBRARIES);
    let pooled = |(_, place): &(&str, Place)| {
        place.site.file.as_ref().is_some_and(|file| POOLS.iter().any(|part| file.contains(part)))
    };
    let mut between = places[..own].iter().map(|(module, _)| *module).filter(foreign).peekable();
    if between.peek().is_none() && !places[..=own].iter().any(pooled) {
        Caller::Program
    } else if between.any(|module| is_one_of(module, &RUNTIMES)) {
        Caller::Runtime
    } else {
        Caller::Library
    }
}

/// `d_a` in `cudaMalloc((void **)&d_a, n)`, if the line has exactly one such call.
fn out_argument(line: &str) -> Option<&str> {
    let mut calls = ALLOCATORS.iter().flat_map(|name| line.match_indices(name));
    let (start, _) = calls.next().filter(|_| calls.next().is_none())?;
    let call = line[start..].trim_start_matches(|c: char| c.is_alphanumeric() || "_ ".contains(c));
    let (cast, name) = call.strip_prefix('(')?.split_once(',')?.0.split_once('&')?;
    if !cast.trim().is_empty() && !cast.contains('*') {
        return None;
    }
    let name = name.trim_matches([' ', '(', ')']);
    let is_plain = |c: char| c.is_alphanumeric() || "_.->[]".contains(c);
    (!name.is_empty() && name.chars().all(is_plain)).then_some(name)
}

/// `field` in `let mut field = DeviceBuffer::zeroed(n)?;`.
fn bound_name(line: &str) -> Option<&str> {
    let (pattern, value) = line.trim_start().strip_prefix("let ")?.split_once('=')?;
    let name = pattern.split(':').next()?.trim().trim_start_matches("mut ");
    let allocates = ["Buffer::", "Box::", "alloc"].iter().any(|word| value.contains(word));
    (allocates && name.chars().all(|c| c.is_alphanumeric() || c == '_')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_is_named_only_where_the_line_is_plain() {
        assert_eq!(out_argument("CHECK(cudaMalloc((void **) &g->u[2], n));"), Some("g->u[2]"));
        assert_eq!(out_argument("cudaMalloc(reinterpret_cast<void**>(&a), n)"), Some("a"));
        assert_eq!(out_argument("cudaMalloc(out, n & mask)"), None);
        assert_eq!(out_argument("cudaMalloc(&a, n); cudaMalloc(&b, n);"), None);
        assert_eq!(out_argument("CALL(cuMemAlloc, &a, size(&b, 1));"), None);
        assert_eq!(out_argument("cudaMalloc(slot(&pool, 1), n);"), None);
        assert_eq!(bound_name("  let mut u: T = DeviceBuffer::zeroed(n)?;"), Some("u"));
        assert_eq!(bound_name("let (a, b) = (DeviceBuffer::zeroed(n)?, 1);"), None);
    }
}
