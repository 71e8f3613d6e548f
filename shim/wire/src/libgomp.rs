//! How the shim and accscope agree on a substitute for a libgomp that cannot load a device.

/// Only a libgomp with a plug-in loader holds this name, which it looks up in each plug-in.
pub const LOADER_MARK: &[u8] = b"GOMP_OFFLOAD_version";

/// The hidden option of `accscope doctor` that takes a program, and prints its substitute if it needs one.
pub const SUBSTITUTE_OPTION: &str = "substitute-libgomp";
