//! What accscope will be able to see of a program.

use super::program::Elf;
use super::{Check, Program, libgomp, libraries, nvidia, packages};
use object::{Object, ObjectSymbol};
use std::collections::BTreeSet;
use std::path::Path;

/// The start of the functions that a program calls, and what that makes it.
const RUNTIMES: [(&str, &str); 7] = [
    ("GOACC_", "OpenACC (GCC)"),
    ("acc_", "OpenACC routines"),
    ("GOMP_target", "OpenMP target (GCC)"),
    ("__tgt_target", "OpenMP target (LLVM)"),
    ("__pgi_uacc_", "OpenACC (NVIDIA)"),
    ("cuMem", "CUDA"),
    ("__cudaRegister", "CUDA"),
];

/// The runtimes themselves, and libraries that call them for their own purposes.
const NOT_THE_USERS: [&str; 7] =
    ["libgomp", "libomp", "libacc", "libnv", "libcuda", "libmpi", "libopen-"];

/// The libraries that make up the runtime of NVIDIA's HPC SDK.
const NVIDIAS: [&str; 4] = ["libacc", "libnv", "libcudadevice", "libcudart"];

pub fn examine(program: &Program) -> Vec<Check> {
    if let Some((what, fix)) = program.any_obstacle() {
        return vec![Check::broken("program", format!("it {what}")).fix(fix)];
    }
    let Some(elf) = program.elf() else {
        let state = "it is a script, or unreadable; the programs that it starts will be traced";
        return vec![Check::limited("program", state).fix("run `accscope doctor` on one of those")];
    };
    let needed = libraries::needed_by(&program.path);
    let missing: Vec<_> =
        needed.iter().filter(|(_, path)| path.is_none()).map(|(name, _)| &**name).collect();
    let mut checks = vec![match missing[..] {
        [] => Check::fine("program", "dynamically linked, and its libraries are found"),
        _ => Check::broken("program", format!("it cannot start without {}", missing.join(", ")))
            .fix("export LD_LIBRARY_PATH=FOLDER:$LD_LIBRARY_PATH, or load the compiler's module"),
    }];
    let own =
        needed.iter().filter(|(name, _)| !NOT_THE_USERS.iter().any(|stem| name.starts_with(stem)));
    let own: Vec<_> = own.filter_map(|(_, path)| Some(Program::at(path.clone()?))).collect();
    let mut runtimes = runtimes_of(&elf);
    let (mut has_image, mut lines) = (has_gpu_image(&elf), Vec::new());
    lines.extend((!runtimes.is_empty()).then(|| debug_information(&program.path, &elf)));
    for (library, elf) in own.iter().filter_map(|library| Some((library, library.elf()?))) {
        let used = runtimes_of(&elf);
        has_image |= has_gpu_image(&elf);
        lines.extend((!used.is_empty()).then(|| debug_information(&library.path, &elf)));
        runtimes.extend(used);
    }
    checks.push(offloading(&runtimes));
    checks.extend(lines);
    if let Some(libgomp) = libgomp::Linked::to(program) {
        checks.extend([libgomp.examine(), gpu_code(has_image)]);
    }
    if needed.iter().any(|(name, _)| name.starts_with("libacchost")) && missing.is_empty() {
        let of_sdk =
            needed.iter().filter(|(name, _)| NVIDIAS.iter().any(|it| name.starts_with(it)));
        checks.push(nvidia::examine(&Vec::from_iter(of_sdk.filter_map(|(_, path)| path.clone()))));
    }
    checks
}

fn runtimes_of(elf: &Elf) -> BTreeSet<&'static str> {
    let imports = elf.dynamic_symbols().filter(ObjectSymbol::is_undefined);
    let runtime = |name: &str| RUNTIMES.iter().find(|(start, _)| name.starts_with(start));
    let used = imports.filter_map(|symbol| Some(runtime(symbol.name().ok()?)?.1));
    // nvcc links CUDA's runtime in, which finds the driver with `dlsym`.
    used.chain(elf.section_by_name(".nv_fatbin").map(|_| "CUDA")).collect()
}

fn offloading(runtimes: &BTreeSet<&str>) -> Check {
    if runtimes.is_empty() {
        let state =
            "it calls no OpenACC, OpenMP target or CUDA function, unless it loads one later";
        return Check::broken("offloading", state).fix(
            "compile and link with -fopenacc or -fopenmp (clang also needs -fopenmp-targets=)",
        );
    }
    Check::fine("offloading", Vec::from_iter(runtimes.iter().copied()).join(", "))
}

fn debug_information(path: &Path, elf: &Elf) -> Check {
    let name = path.file_name().unwrap_or_default().display();
    let has = |section| elf.section_by_name(section).is_some();
    if has(".debug_info") {
        Check::fine("names and lines", format!("{name} has debug information"))
    } else if has(".gnu_debuglink") {
        Check::limited("names and lines", format!("{name} keeps its debug information elsewhere"))
            .fix("put its debug file beside it, or install its debug package")
    } else {
        Check::limited("names and lines", format!("{name} has no debug information"))
            .fix("compile it with -g; optimisation can stay on")
    }
}

fn has_gpu_image(elf: &Elf) -> bool {
    let registers = |name: &str| name.starts_with("GOMP_offload_register");
    elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name().is_ok_and(registers))
}

fn gpu_code(has_image: bool) -> Check {
    if has_image {
        return Check::fine("GPU code", "it has an offload image");
    }
    Check::limited("GPU code", "it has no offload image, so only the virtual device can run it")
        .fix(format!("{}; then compile with -foffload=nvptx-none", packages::NVPTX.install()))
}
