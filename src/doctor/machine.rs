//! What this machine has.

use std::path::Path;

/// Whether a GPU is there for this process. Asking the driver would take most of a second.
pub fn has_gpu() -> bool {
    let hidden = std::env::var_os("CUDA_VISIBLE_DEVICES")
        .is_some_and(|list| list.is_empty() || list == "-1");
    let is_nvidia =
        |name: &str| name.strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok());
    let nvidia = || {
        let mut nodes = std::fs::read_dir("/dev").into_iter().flatten().flatten();
        nodes.any(|node| node.file_name().to_str().is_some_and(is_nvidia))
    };
    !hidden && (nvidia() || Path::new("/usr/lib/wsl/lib/libcuda.so.1").exists())
}
