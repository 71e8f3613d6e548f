//! The shim's table of the driver's functions, held against NVIDIA's cuda.h.

use super::*;
use std::collections::BTreeMap;

/// A function may concern memory if its name has one of these, or its parameters one of the types.
const WORDS: [&str; 7] = ["Mem", "Cpy", "Array", "Launch", "Capture", "GraphExec", "Multicast"];
const TYPES: [&str; 5] = ["CUdeviceptr", "CUarray", "CUstream ", "CUgraphExec", "CUmem"];

/// Why such a function has no hook, and its names. A `*` stands for any ending.
const LEFT_ALONE: [(&str, &str); 8] = [
    (
        "it only sets or describes something",
        "cuCtxSetSharedMemConfig cuFuncSetSharedMemConfig cuOccupancy* cuDeviceSetMemPool \
         cuDeviceSetGraphMemAttribute cuMemSetMemPool cuMemPoolSet* cuPointerSetAttribute \
         cuStreamSetAttribute cuStreamCopyAttributes cuStreamAttachMemAsync cuStreamIsCapturing \
         cuStreamUpdateCaptureDependencies* cuThreadExchangeStreamCaptureMode cuTexRef* cuSurfRef* \
         cuLogsDumpToMemory cuDeviceTotalMem*",
    ),
    (
        "it shares or maps memory that another call, or another process, has allocated",
        "cuIpc* cuMemExport* cuMemImport* cuMemPoolExport* cuMemPoolImport* cuMemMapArrayAsync \
         cuMemRetainAllocationHandle cuMulticast* cuLogicalEndpointBind* cuImportExternalMemory \
         cuDestroyExternalMemory cuGraphics*",
    ),
    (
        "it orders work, or runs host code",
        "cuLaunchHostFunc* cuStreamAddCallback cuStreamBatchMemOp* cuStreamWaitValue* \
         cuStreamWriteValue* cuSignalExternalSemaphoresAsync cuWaitExternalSemaphoresAsync",
    ),
    (
        "it gives up what was never counted",
        "cuArrayDestroy cuMipmappedArrayDestroy cuDeviceGraphMemTrim cuMemDiscardBatchAsync",
    ),
    (
        "a graph's nodes are read when it is instantiated",
        "cuGraphAdd* cuGraphMemcpyNodeSetParams cuGraphMemsetNodeSetParams \
         cuGraphBatchMemOpNodeSetParams",
    ),
    (
        "it changes nothing that a graph's launch counts",
        "cuGraphUpload cuGraphExecDestroy cuGraphExecKernelNode* cuGraphExecHostNode* \
         cuGraphExecEvent* cuGraphExecExternalSemaphores* cuGraphExecBatchMemOpNode*",
    ),
    (
        "work that is captured for a graphics queue runs once, and is counted as it is issued",
        "cuStreamBeginCaptureToCig cuStreamEndCaptureToCig",
    ),
    (
        "it is a 32-bit form from before CUDA 3.2",
        "cuArrayCreate cuArray3DCreate cuMemAlloc cuMemAllocHost cuMemAllocPitch cuMemFree \
         cuMemcpy2D cuMemcpy2DAsync cuMemcpy2DUnaligned cuMemcpy3D cuMemcpy3DAsync cuMemcpyAtoA \
         cuMemcpyAtoD cuMemcpyAtoH cuMemcpyAtoHAsync cuMemcpyDtoA cuMemcpyDtoD cuMemcpyDtoDAsync \
         cuMemcpyDtoH cuMemcpyDtoHAsync cuMemcpyHtoA cuMemcpyHtoAAsync cuMemcpyHtoD \
         cuMemcpyHtoDAsync cuMemsetD8 cuMemsetD16 cuMemsetD32 cuMemsetD2D8 cuMemsetD2D16 \
         cuMemsetD2D32",
    ),
];

/// Every variant of every function, with its parameters.
fn declared() -> BTreeMap<String, String> {
    let mut gcc = Scratch::new().command("gcc");
    gcc.current_dir(headers()).args(["-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", "cuda.h"]);
    let header = gcc.finish().success().stdout;
    let function = |statement: &str| {
        let (name, rest) = statement.trim().strip_prefix("CUresult ")?.split_once('(')?;
        Some((name.trim().to_owned(), rest.split(')').next()?.to_owned()))
    };
    header.split(';').filter_map(function).collect()
}

/// Each hooked function, and which argument the table takes for its stream.
fn hooked() -> BTreeMap<String, Option<usize>> {
    let table = std::fs::read_to_string(in_repository("shim/src/backend/cuda/table.rs")).unwrap();
    let lines = table.lines().filter(|line| line.starts_with("    cu"));
    let lines = lines.map(|line| line.trim().split_once(" =>").unwrap().0);
    let functions = lines.flat_map(|line| {
        let (names, stream) =
            line.split_once(" on ").map_or((line, None), |(a, b)| (a, b.parse().ok()));
        names.split(", ").map(move |name| (name.to_owned(), stream))
    });
    functions.collect()
}

/// The stand-in has only the newest form of each function, so the header vouches for the rest.
#[test]
fn the_table_of_functions_agrees_with_the_header() {
    let (declared, hooked) = (declared(), hooked());
    assert!(hooked.len() > 150, "only {} functions were read from the table", hooked.len());
    for (name, stream) in hooked {
        let parameters = declared.get(&name).unwrap_or_else(|| panic!("cuda.h has no {name}"));
        let parameters: Vec<_> = parameters.split(',').collect();
        let by_value = |kind| parameters.iter().any(|p| p.contains(kind) && !p.contains('*'));
        assert!(!by_value("float") && !by_value("double"), "{name}: {parameters:?}");
        if let Some(index) = stream {
            let holders = ["CUstream ", "CUlaunchConfig "];
            let holds_it = holders.iter().any(|kind| parameters[index].contains(kind));
            assert!(holds_it, "{name}: {parameters:?}");
        }
    }
}

#[test]
fn every_memory_call_of_the_header_is_hooked_or_listed_as_not() {
    let (declared, hooked) = (declared(), hooked());
    let concerns_memory = |(name, parameters): &(&String, &String)| {
        let is_query = name.contains("Get");
        let has_type = TYPES.iter().any(|kind| parameters.contains(kind));
        !is_query && (has_type || WORDS.iter().any(|word| name.contains(word)))
    };
    let unhooked = declared.iter().filter(concerns_memory).map(|(name, _)| name.as_str());
    let mut unhooked: Vec<_> = unhooked.filter(|&name| !hooked.contains_key(name)).collect();
    for (reason, patterns) in LEFT_ALONE {
        for pattern in patterns.split(' ') {
            let before = unhooked.len();
            unhooked.retain(|name| match pattern.strip_suffix('*') {
                Some(start) => !name.starts_with(start),
                None => name.trim_end_matches("_ptsz") != pattern,
            });
            assert!(unhooked.len() < before, "no unhooked function is {pattern}, where {reason}");
        }
    }
    assert!(unhooked.is_empty(), "neither hooked nor listed: {unhooked:?}");
}
