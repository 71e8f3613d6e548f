//! The calls with which OpenMP's host runtimes wait for tasks.
//!
//! Every OpenMP program makes these, and one process may hold several runtimes. So they are not
//! exported: at a program's first `nowait`, its own imports are led here.

use super::{Dependences, End, UNFOLLOWED, are_followed, can_follow_here};
use super::{notice_regions, retire_at, siblings, wait};
use crate::base::arch::Call;
use crate::base::modules::{self, Module};
use crate::base::real::{Real, library_at};
use crate::base::{shield, thread};
use crate::check::{self, coverage};
use crate::{real, tap};
use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How many modules had been loaded when the imports were last redirected.
static LOADS: AtomicU64 = AtomicU64::new(0);
static ARE_INSTALLED: AtomicBool = AtomicBool::new(false);
static NEEDS_CONFIRMING: AtomicBool = AtomicBool::new(false);
static IMPORTS_TASK: AtomicBool = AtomicBool::new(false);
/// Whether a module imports a libgomp construct that waits for tasks within its own call.
static IMPORTS_GROUP: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The target task that libomp has allocated last, if it is to be followed.
    static ALLOCATED: Cell<bool> = const { Cell::new(false) };
    /// What is known of the task that is about to run: a `nowait` one's dependences, or `None` for
    /// one whose dependences have been waited for.
    static SUBMITTED: RefCell<Option<Option<Dependences>>> = const { RefCell::new(None) };
}

pub fn take_submitted() -> Option<Option<Dependences>> {
    SUBMITTED.try_with(RefCell::take).ok()?
}

pub fn are_installed() -> bool {
    ARE_INSTALLED.load(Relaxed)
}

/// For a libgomp that cannot tell whether it is in an explicit task. Outside parallel regions those run at once.
pub fn may_make_tasks(level: i32) -> bool {
    IMPORTS_GROUP.load(Relaxed) || level > 0 && IMPORTS_TASK.load(Relaxed)
}

/// Returns whether every wait of the program's will be seen.
pub fn install(pc: u64) -> bool {
    if LOADS.load(Relaxed) != modules::loads() {
        let own = modules::all().into_iter().filter(|module| !module.is_system());
        ARE_INSTALLED
            .store(own.map(|module| redirect(&module, pc)).fold(true, |all, it| all & it), Relaxed);
        NEEDS_CONFIRMING.store(LOADS.swap(modules::loads(), Relaxed) == 0, Relaxed);
    }
    are_installed()
}

/// Another thread's first call may have been binding an import as it was redirected.
pub fn confirm() {
    if NEEDS_CONFIRMING.swap(false, Relaxed) {
        LOADS.store(u64::MAX, Relaxed);
        install(0);
    }
}

fn redirect(module: &Module, pc: u64) -> bool {
    let imported = module.imported_functions();
    let imports = |name: &CStr| imported.iter().any(|import| **import == *name);
    // A library may have a runtime of its own.
    let is_same = |real: &Real| {
        // SAFETY: the symbol is only taken as an address.
        let own = |library: &libloading::os::unix::Library| unsafe {
            Some(library.get::<*const ()>(real.name().as_bytes()).ok()?.into_raw() as usize)
        };
        let library = (!module.is_executable()).then(|| library_at(module.span().start as u64));
        let own = library.flatten().and_then(|library| own(&library));
        real.find(pc).is_some_and(|real| own.is_none_or(|own| own == real))
    };
    IMPORTS_TASK.fetch_or(imports(c"GOMP_task"), Relaxed);
    let groups = [c"GOMP_taskloop", c"GOMP_taskloop_ull", c"GOMP_teams_reg"];
    IMPORTS_GROUP.fetch_or(groups.into_iter().any(imports), Relaxed);
    let wanted = all().into_iter().filter(|&(name, real, _)| imports(name) && is_same(real));
    module.redirect(&wanted.map(|(name, _, hook)| (name, hook)).collect::<Vec<_>>())
}

fn before(call: &mut Call, real: &Real, work: fn(&mut Call)) -> usize {
    if !thread::is_in_runtime() {
        shield(|| {
            // It has run on the host, or must wait for one of the host's tasks.
            if let Some(Some(unclaimed)) = take_submitted() {
                retire_at(call, siblings(call.pc(), Some(&unclaimed)), End::Earlier(UNFOLLOWED));
            }
            work(call);
        });
    }
    real.require(call.pc())
}

fn wait_for_all(call: &mut Call) {
    wait(call, None);
}

fn libgomp_list<const AT: usize>(call: &mut Call) {
    // SAFETY: that argument is such a list.
    wait(call, Some(&unsafe { Dependences::of_libgomp(call.arg(AT)) }));
}

/// A task of the host's counts as a wait for its predecessors, since it may run at any time after them.
fn libgomp_task(call: &mut Call) {
    const HAS_DEPEND: i32 = 8;
    if call.int(6) & HAS_DEPEND != 0 {
        libgomp_list::<7>(call);
    }
}

fn libomp_lists(call: &Call, first: usize) -> Dependences {
    let list = |at| (call.int(at), call.arg(at + 1));
    // SAFETY: two such lists begin there.
    unsafe { Dependences::of_libomp([list(first), list(first + 2)]) }
}

fn libomp_wait(call: &mut Call) {
    wait(call, Some(&libomp_lists(call, 2)));
    SUBMITTED.set(Some(None));
}

fn submit(call: &mut Call, dependences: Dependences) {
    match ALLOCATED.take() {
        true => SUBMITTED.set(Some(Some(dependences))),
        false => wait(call, Some(&dependences)),
    }
}

fn libomp_task(call: &mut Call) {
    submit(call, Dependences::default());
}

fn libomp_dependent_task(call: &mut Call) {
    submit(call, libomp_lists(call, 3));
}

macro_rules! redirected {
    ($($work:expr => $($name:ident)+;)*) => {
        $($(tap!($name => |call| before(call, real!($name), $work));)+)*

        fn all() -> Vec<(&'static CStr, &'static Real, usize)> {
            let named = |name: &'static str| CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
            vec![$($((named(concat!(stringify!($name), "\0")), real!($name), $name as *const () as usize),)+)*]
        }
    };
}

redirected! {
    wait_for_all => GOMP_taskwait GOMP_taskgroup_end GOMP_barrier GOMP_barrier_cancel GOMP_loop_end
        GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel GOMP_single_copy_start
        GOMP_single_copy_end GOMP_workshare_task_reduction_unregister
        __kmpc_omp_taskwait __kmpc_end_taskgroup __kmpc_barrier __kmpc_cancel_barrier
        __kmpc_copyprivate __kmpc_end_serialized_parallel;
    libgomp_list::<0> => GOMP_taskwait_depend GOMP_taskwait_depend_nowait;
    libgomp_task => GOMP_task;
    libomp_wait => __kmpc_omp_wait_deps __kmpc_omp_taskwait_deps_51;
    libomp_task => __kmpc_omp_task;
    libomp_dependent_task => __kmpc_omp_task_with_deps;
    notice_regions => GOMP_parallel GOMP_parallel_reductions GOMP_parallel_sections
        GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided
        GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic
        GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime
        GOMP_parallel_loop_maybe_nonmonotonic_runtime
        __kmpc_fork_call __kmpc_fork_call_if __kmpc_serialized_parallel;
}

// libomp would give a target task to a helper thread. An undeferred task takes the same arguments.
tap!(#[unsafe(no_mangle)] __kmpc_omp_target_task_alloc => |call| {
    const MERGED_IF0: usize = 4;
    let real = real!(__kmpc_omp_target_task_alloc);
    if !check::is_on() || thread::is_in_runtime() {
        return real.require(call.pc());
    }
    before(call, real, |call| {
        ALLOCATED.set(are_followed() && can_follow_here(call.pc()));
        if !ALLOCATED.get() {
            coverage::gap(None, call.pc(), UNFOLLOWED);
        }
    });
    if !are_followed() {
        return real.require(call.pc());
    }
    call.set_arg(2, call.arg(2) | MERGED_IF0);
    real!(__kmpc_omp_task_alloc).require(call.pc())
});

// With a team, libomptarget would leave an undeferred task's kernel running, for libomp to poll later.
tap!(#[unsafe(no_mangle)] __kmpc_omp_has_task_team => |call| {
    extern "C" fn has_none() -> bool {
        false
    }
    match are_followed() {
        true => has_none as *const () as usize,
        false => real!(__kmpc_omp_has_task_team).require(call.pc()),
    }
});
