//! Why something was not watched, and what the user can do about it.

use accscope_engine::BlindSpot;

const REBUILD: &str = "build with -fsanitize=thread";

macro_rules! blind_spots {
    ($($name:ident: $reason:expr, $fix:expr;)*) => {
        $(pub static $name: BlindSpot = BlindSpot { reason: $reason, fix: $fix };)*
    };
}

blind_spots! {
    TRACED: "under a debugger or tracer, the program's accesses are not watched", REBUILD;
    NO_ADDRESS_SPACE: "the checks could not reserve address space", "run with `ulimit -v unlimited`";
    NO_TRANSLATION: "this system does not let accscope run a copy of the program's code", REBUILD;
    CHILD: "this is a forked child", "make directives in the parent";
    UNKNOWN_CODE: "the program ran generated code, or an instruction that accscope cannot follow", REBUILD;
    FAULT_HANDLED: "the program went on after a fault of its own", REBUILD;
    LEFT_HANDLER: "the program was not followed out of a signal handler or a callback", REBUILD;
    SIGNAL_HANDLER: "the program's signal handlers are not watched", REBUILD;
    EARLY_THREAD: "a thread that started before the runtime was loaded is not watched", REBUILD;
    UNUSUAL_THREAD: "a thread that can be cancelled, or has a stack under 64 kB, is not watched", REBUILD;
    SMALL_STACK: "the program made a context with a stack under 64 kB", REBUILD;
    REPEATED_LAUNCH: "a kernel that kept running beside stale or unwritten data was watched only on some launches", "run with --watch-all";
    SHARED_LAUNCH: "kernels of several threads used it at the same time", "give each thread its own data";
    LIBRARY: "a library was given its device address, and what it did there was not followed", "pass the host address after an update";
    MANY_TRAPS: "wide loads kept taking in its stale or unwritten part beside good data", REBUILD;
    NOT_COMPARED: "the host used it after kernels that were not followed by a comparison", "run on the virtual device";
    NO_FORK: "a copy of the process could not be made, to see whether a kernel follows a host pointer", "allow fork and seccomp filters; with InfiniBand, use Linux 5.12";
    LONG_QUEUE: "more than 64 queued kernels each had a mapping of their own of it", "map it once, around them";
    MANY_TRANSFERS: "so many transfers were queued that the host's races with the later ones were not looked for", "wait for them in smaller groups";
    CHANGED_VALUE: "a kernel that had only read this scalar so far changed it, and it was not copied back", "give it a `copy` or `private` clause";
    TOO_MANY: "there were more than 20,000 mappings at a time", "run a smaller problem";
    REPEATED_ON_GPU: "a kernel that could reach stale or unwritten data was watched only at some of its launches", "run with --watch-all, or check a short run of a small problem";
    UNFORESEEN_ON_GPU: "a kernel used data that none of its arguments led to, so its first reads there were not checked", "name the data in a `present` clause of the kernel";
    BULK_COPY_ON_GPU: "a library's kernel was given it and was not seen to touch it, but bulk copies cannot be seen", "check on a GPU older than Hopper";
    SCATTERED_ON_GPU: "a kernel made more scattered accesses than its log holds", "check a smaller problem";
    UNREADABLE_ON_GPU: "a kernel was not watched, since its data could not be read beforehand", "mend the errors that came before it";
    FAULTED_ON_GPU: "a kernel faulted, and most of its log was lost with the GPU's memory", "mend the fault, and check again";
    ENDLESS_ON_GPU: "one of the program's own kernels was given mapped data, and ran for too long to be waited for", "check a smaller problem, with no persistent kernels";
    NOT_MAPPED_BY_CLAUSE: "with NVIDIA's runtime, mirrors and the memory of `acc_map_data` are not followed", "map it with `enter data`";
    GPU_SCALAR: "on a GPU, a small variable that is mapped again and again is followed only some of the times", "run with --watch-all, or map it once, around the loop";
    UNALIGNED_ON_GPU: "on a GPU, data that begins in the middle of a 4-byte word is not followed", "map it in a directive of its own";
    NO_TOOLKIT: "a kernel's reads were not seen, since no CUDA toolkit with compute-sanitizer was found", "set CUDA_HOME to one, or put the HPC SDK's compilers on the PATH";
    PATCH_REFUSED: "a kernel's reads were not seen, since NVIDIA's Sanitizer API would not patch it", "set CUDA_HOME to a toolkit that suits the driver, and run no profiler or debugger at the same time";
    BESIDE_CUPTI: "a kernel's reads were not seen, since `--pages` had taken the driver's interface for tools", "run `--check` without `--pages`";
    GRAPH: "the kernels of a CUDA graph were not watched", "check the program with its graphs turned off";
    BUSY_GPU: "a kernel was not watched, since a graph was being captured or one of the program's own kernels kept running", "check the program with its graphs and its persistent kernels turned off";
    NO_MEMORY_FOR_LOG: "a kernel was not watched, since the GPU had no memory left for its log", "check a smaller problem";
}
