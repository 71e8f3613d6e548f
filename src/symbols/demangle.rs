//! Linker symbols, as their authors wrote them.

/// What the compiler appends to the kernels and the copies that it makes of a function.
fn without_suffix(symbol: &str) -> &str {
    symbol.split_once('.').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(symbol)
}

/// The parent in LLVM's `__omp_offloading_DEVICE_FILE_PARENT_lLINE`.
fn offloading_parent(symbol: &str) -> Option<&str> {
    let rest = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    Some(rest.rsplit_once("_l")?.0)
}

/// The last part of gfortran's `__module_MOD_name` or flang's `_QMmodulePname`.
fn fortran(symbol: &str) -> Option<&str> {
    if let Some(scoped) = symbol.strip_prefix("_Q") {
        return scoped.rsplit(|c: char| c.is_ascii_uppercase()).next();
    }
    Some(symbol.strip_prefix("__")?.split_once("_MOD_")?.1)
}

/// The symbol in `_st_PATH_SYMBOL`, which NVIDIA's compilers make of a file's own variable.
fn without_file(symbol: &str) -> Option<&str> {
    let rest = symbol.strip_prefix("_st_")?;
    let mangled = rest.find("__Z").map(|at| &rest[at + 1..]);
    let extensions = ["_cpp_", "_cxx_", "_cc_", "_cu_", "_c_"];
    mangled.or_else(|| extensions.iter().find_map(|end| Some(rest.rsplit_once(end)?.1)))
}

/// Drops the scopes that nvc++ puts around what is private to a file.
fn without_private_scopes(name: String) -> String {
    if !name.contains("_INTERNAL") {
        return name;
    }
    let is_private = |scope: &&str| {
        ["_INTERNAL", "_GLOBAL__N", "(anonymous namespace)"].iter().any(|it| scope.starts_with(it))
    };
    name.split("::").filter(|scope| !is_private(scope)).collect::<Vec<_>>().join("::")
}

fn cpp(symbol: &str) -> Option<String> {
    symbol.starts_with("_Z").then_some(())?;
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let name = cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()?;
    // Rust's older mangling is C++'s with a hash at the end.
    let is_hash = |tail: &str| tail.len() == 16 && tail.bytes().all(|b| b.is_ascii_hexdigit());
    Some(match name.rsplit_once("::h") {
        Some((path, tail)) if is_hash(tail) => path.to_owned(),
        _ => without_private_scopes(name),
    })
}

/// A function's or a variable's name. A kernel gets that of the function it was written in.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_suffix(symbol.split('@').next().unwrap_or(symbol));
    let symbol = offloading_parent(symbol).or_else(|| without_file(symbol)).unwrap_or(symbol);
    match symbol {
        "MAIN__" => "main".to_owned(),
        _ => cpp(symbol).unwrap_or_else(|| fortran(symbol).unwrap_or(symbol).to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_compilers_symbols_become_the_written_name() {
        for (symbol, name) in [
            ("MAIN__._omp_fn.0", "main"),
            ("__fields_MOD_drag", "drag"),
            ("step.constprop.0", "step"),
            ("_ZN4Grid4stepEd._omp_fn.1", "Grid::step"),
            ("_ZN4demo4main17h0123456789abcdefE", "demo::main"),
            ("__omp_offloading_10_2f3a_run_cycle_l9_debug__", "run_cycle"),
            ("_QMfieldsEdrag", "drag"),
            ("_QQmain", "main"),
            ("_st__src_wave_cpp__ZN25_INTERNAL_8_wave_cpp_01ab3sea5depthE", "sea::depth"),
            ("_ZN25_INTERNAL_8_wave_cpp_01ab19_GLOBAL__N__8_wave_3keyE", "key"),
            ("_st__src_wave_c_depth", "depth"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
