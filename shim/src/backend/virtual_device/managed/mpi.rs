//! MPI under `--memory managed`. Another process may read or write a buffer, and cannot take a fault.
//!
//! The hooks open a call's buffers. A program that imports an MPI function which is not named here
//! could have its memory used unseen, so none of its pages are protected.

// The names are MPI's.
#![allow(non_snake_case)]

use crate::base::modules;
use crate::before;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Functions that give MPI none of the program's arrays.
const BUFFERLESS: &str = "init init_thread initialized finalize finalized abort query_thread wtime \
    wtick barrier wait waitall waitany waitsome test testall testany testsome probe iprobe get_count \
    get_processor_name error_string request_free dims_create cart_create cart_coords cart_rank \
    cart_shift cart_get cart_sub comm_rank comm_size comm_dup comm_split comm_split_type comm_free \
    comm_f2c comm_c2f comm_group comm_create group_incl group_free op_create op_free type_size \
    type_contiguous type_vector type_create_subarray type_commit type_free file_open file_close \
    file_set_view file_seek win_fence win_lock win_unlock win_free";

/// Whether the program can reach MPI only through functions that are named here.
pub fn are_calls_known() -> bool {
    /// How many modules had been loaded when it last held, or all ones once it has not.
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let loads = modules::loads();
    if LOADS.load(Relaxed) < loads {
        let holds = !modules::has("libmpi") || imports_are_known();
        LOADS.fetch_max(if holds { loads } else { u64::MAX }, Relaxed);
    }
    LOADS.load(Relaxed) != u64::MAX
}

fn imports_are_known() -> bool {
    // MPI's own libraries and components are reached through the others.
    let is_callers = |module: &modules::Module| !module.is_system() && !module.is_named("mca_");
    let imports = modules::all().into_iter().filter(is_callers);
    let imports: Vec<_> = imports.flat_map(|module| module.imported_functions()).collect();
    let stems: Vec<String> = imports.iter().filter_map(|name| stem(name.to_str().ok()?)).collect();
    let is_known = |stem: &String| {
        BUFFERLESS.split(' ').any(|name| name == stem)
            || HOOKED.iter().any(|name| self::stem(name).as_ref() == Some(stem))
    };
    // With none at all, the program finds them by `dlsym`.
    !stems.is_empty() && stems.iter().all(is_known)
}

/// `send` for `MPI_Send`, `PMPI_Send`, `mpi_send_` and `mpi_send_f08_`.
fn stem(symbol: &str) -> Option<String> {
    let name = symbol.to_ascii_lowercase();
    let name = name.trim_start_matches('p').strip_prefix("mpi")?;
    let name =
        name.strip_prefix('_').or(name.starts_with("x_").then_some(name))?.trim_end_matches('_');
    Some(name.trim_end_matches("_f08ts").trim_end_matches("_f08").to_owned())
}

macro_rules! communicating {
    ($($name:ident)*) => {
        const HOOKED: &[&str] = &[$(stringify!($name)),*];
        $(before!(real: $name => |call| super::communicating(call, stringify!($name)));)*
    };
}

// Fortran's bindings call the `PMPI_` names.
communicating! {
    MPI_Send MPI_Ssend MPI_Bsend MPI_Rsend MPI_Isend MPI_Issend MPI_Ibsend MPI_Irsend MPI_Recv
    MPI_Irecv MPI_Mrecv MPI_Imrecv MPI_Sendrecv MPI_Sendrecv_replace MPI_Pack MPI_Unpack MPI_Put
    MPI_Get MPI_Accumulate MPI_Win_create MPI_Reduce_local MPI_File_read MPI_File_read_all
    MPI_File_read_at MPI_File_read_at_all MPI_File_write MPI_File_write_all MPI_File_write_at
    MPI_File_write_at_all MPI_Bcast MPI_Reduce MPI_Allreduce MPI_Gather MPI_Gatherv MPI_Allgather
    MPI_Allgatherv MPI_Scatter MPI_Scatterv MPI_Alltoall MPI_Alltoallv MPI_Alltoallw
    MPI_Reduce_scatter MPI_Reduce_scatter_block MPI_Scan MPI_Exscan MPI_Neighbor_allgather
    MPI_Neighbor_alltoall MPI_Neighbor_alltoallv MPI_Neighbor_alltoallw MPI_Ibcast MPI_Ireduce
    MPI_Iallreduce MPI_Igather MPI_Igatherv MPI_Iallgather MPI_Iallgatherv MPI_Iscatter
    MPI_Iscatterv MPI_Ialltoall MPI_Ialltoallv MPI_Ialltoallw MPI_Ireduce_scatter
    MPI_Ireduce_scatter_block MPI_Iscan MPI_Iexscan MPI_Ineighbor_allgather MPI_Ineighbor_alltoall
    MPI_Ineighbor_alltoallv MPI_Ineighbor_alltoallw PMPI_Send PMPI_Ssend PMPI_Bsend PMPI_Rsend
    PMPI_Isend PMPI_Issend PMPI_Ibsend PMPI_Irsend PMPI_Recv PMPI_Irecv PMPI_Mrecv PMPI_Imrecv
    PMPI_Sendrecv PMPI_Sendrecv_replace PMPI_Pack PMPI_Unpack PMPI_Put PMPI_Get PMPI_Accumulate
    PMPI_Win_create PMPI_Reduce_local PMPI_File_read PMPI_File_read_all PMPI_File_read_at
    PMPI_File_read_at_all PMPI_File_write PMPI_File_write_all PMPI_File_write_at
    PMPI_File_write_at_all PMPI_Bcast PMPI_Reduce PMPI_Allreduce PMPI_Gather PMPI_Gatherv
    PMPI_Allgather PMPI_Allgatherv PMPI_Scatter PMPI_Scatterv PMPI_Alltoall PMPI_Alltoallv
    PMPI_Alltoallw PMPI_Reduce_scatter PMPI_Reduce_scatter_block PMPI_Scan PMPI_Exscan
    PMPI_Neighbor_allgather PMPI_Neighbor_alltoall PMPI_Neighbor_alltoallv PMPI_Neighbor_alltoallw
    PMPI_Ibcast PMPI_Ireduce PMPI_Iallreduce PMPI_Igather PMPI_Igatherv PMPI_Iallgather
    PMPI_Iallgatherv PMPI_Iscatter PMPI_Iscatterv PMPI_Ialltoall PMPI_Ialltoallv PMPI_Ialltoallw
    PMPI_Ireduce_scatter PMPI_Ireduce_scatter_block PMPI_Iscan PMPI_Iexscan PMPI_Ineighbor_allgather
    PMPI_Ineighbor_alltoall PMPI_Ineighbor_alltoallv PMPI_Ineighbor_alltoallw
}
