//! Telling the user's code from that of the system, the compilers and the runtimes.

/// Libraries that are not the user's, wherever a site installs them.
const LIBRARIES: &[&str] = &[
    "ld-linux",
    "libLLVM",
    "libacchost",
    "libaccdevice",
    "libacccuda",
    "libasan",
    "libc.",
    "libc-",
    "libc++",
    "libcublas",
    "libcuda.",
    "libcudart",
    "libcudnn",
    "libcufft",
    "libcupti",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libdl.",
    "libfabric",
    "libffi",
    "libflang",
    "libgcc_s",
    "libgfortran",
    "libgomp",
    "libm.",
    "libmpi.",
    "libmpi_",
    "libmpich",
    "libmpicxx",
    "libmpifort",
    "libnccl",
    "libnvc.",
    "libnvf.",
    "libnvidia",
    "libnvomp",
    "libomp.",
    "libomptarget",
    "libopen-pal",
    "libopen-rte",
    "libpmix",
    "libpthread",
    "libpython",
    "libquadmath",
    "libstdc++",
    "libucp.",
    "libucs.",
    "libuct.",
    "mca_",
];

const LIBRARY_FOLDERS: &[&str] = &["/memfd:", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];

const SOURCE_FOLDERS: &[&str] = &["/usr/include/", "/usr/lib/", "/usr/lib64/", "/rustc/", "/rust/"];

/// Parts of the paths of headers, crates, static runtimes and generated code.
const SOURCE_PARTS: &[&str] = &[
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/registry/src/",
    "/git/checkouts/",
    "/lib/rustlib/",
    "/libgcc/",
    "/libgfortran/",
    "/libgomp/",
    "/libstdc++-v3/",
    "/sysdeps/",
    "/include/cuda_runtime",
    "/include/crt/",
    "/include/cub/",
    "/include/thrust/",
    "-linux/include/",
    ".cudafe1.",
];

/// How the functions of statically linked runtimes begin.
const FUNCTIONS: &[&str] = &[
    "GOACC_",
    "GOMP_",
    "MPI_",
    "PMPI_",
    "_Fortran",
    "__cuda",
    "__device_stub",
    "__libc",
    "_gfortran",
    "_start",
    "goacc_",
    "gomp_",
    "libcudart_static",
    "std::",
    "core::",
    "cust::",
];

pub(super) fn is_library(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    LIBRARY_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || ["/site-packages/", "/dist-packages/", "/lib-dynload/", "/bin/python"]
            .iter()
            .any(|part| path.contains(part))
        || (name.contains(".so") && LIBRARIES.iter().any(|start| name.starts_with(start)))
}

pub(super) fn is_source(path: &str) -> bool {
    SOURCE_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || SOURCE_PARTS.iter().any(|part| path.contains(part))
}

pub(super) fn is_function(name: &str) -> bool {
    let is_cuda = |rest: &str| rest.starts_with(|c: char| c.is_ascii_uppercase());
    name.strip_prefix("cuda").is_some_and(is_cuda)
        || FUNCTIONS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtimes_are_known_outside_the_system_folders() {
        assert!(is_library("/opt/gcc/14/lib64/libgomp.so.1.0.0"));
        assert!(!is_library("/home/ada/libmodel.so"));
        assert!(is_source("/home/ada/.cargo/registry/src/x/cust-0.3.2/src/memory.rs"));
        assert!(!is_source("/home/ada/cuda/include/grid.h"));
        assert!(is_function("cudaMalloc") && !is_function("cuda_setup"));
    }
}
