//! MPI is GPU-aware on the virtual device, so device memory is opened before it sees a buffer.
//!
//! Fortran's bindings call the `PMPI_` names.

// The names are MPI's.
#![allow(non_snake_case)]

use crate::before;

macro_rules! communicating {
    ($($name:ident)*) => {
        $(before!(real: $name => |call| {
            crate::device::managed::communicating(call, stringify!($name));
        });)*
    };
}

communicating! {
    MPI_Send MPI_Ssend MPI_Bsend MPI_Rsend MPI_Isend MPI_Issend MPI_Ibsend MPI_Irsend MPI_Recv
    MPI_Irecv MPI_Mrecv MPI_Imrecv MPI_Sendrecv MPI_Sendrecv_replace MPI_Start MPI_Startall MPI_Pack
    MPI_Unpack MPI_Put MPI_Get MPI_Accumulate MPI_Win_create MPI_Reduce_local MPI_File_read
    MPI_File_read_all MPI_File_read_at MPI_File_read_at_all MPI_File_write MPI_File_write_all
    MPI_File_write_at MPI_File_write_at_all MPI_Bcast MPI_Reduce MPI_Allreduce MPI_Gather
    MPI_Gatherv MPI_Allgather MPI_Allgatherv MPI_Scatter MPI_Scatterv MPI_Alltoall MPI_Alltoallv
    MPI_Alltoallw MPI_Reduce_scatter MPI_Reduce_scatter_block MPI_Scan MPI_Exscan
    MPI_Neighbor_allgather MPI_Neighbor_alltoall MPI_Neighbor_alltoallv MPI_Neighbor_alltoallw
    MPI_Ibcast MPI_Ireduce MPI_Iallreduce MPI_Igather MPI_Igatherv MPI_Iallgather MPI_Iallgatherv
    MPI_Iscatter MPI_Iscatterv MPI_Ialltoall MPI_Ialltoallv MPI_Ialltoallw MPI_Ireduce_scatter
    MPI_Ireduce_scatter_block MPI_Iscan MPI_Iexscan MPI_Ineighbor_allgather MPI_Ineighbor_alltoall
    MPI_Ineighbor_alltoallv MPI_Ineighbor_alltoallw PMPI_Send PMPI_Ssend PMPI_Bsend PMPI_Rsend
    PMPI_Isend PMPI_Issend PMPI_Ibsend PMPI_Irsend PMPI_Recv PMPI_Irecv PMPI_Mrecv PMPI_Imrecv
    PMPI_Sendrecv PMPI_Sendrecv_replace PMPI_Start PMPI_Startall PMPI_Pack PMPI_Unpack PMPI_Put
    PMPI_Get PMPI_Accumulate PMPI_Win_create PMPI_Reduce_local PMPI_File_read PMPI_File_read_all
    PMPI_File_read_at PMPI_File_read_at_all PMPI_File_write PMPI_File_write_all PMPI_File_write_at
    PMPI_File_write_at_all PMPI_Bcast PMPI_Reduce PMPI_Allreduce PMPI_Gather PMPI_Gatherv
    PMPI_Allgather PMPI_Allgatherv PMPI_Scatter PMPI_Scatterv PMPI_Alltoall PMPI_Alltoallv
    PMPI_Alltoallw PMPI_Reduce_scatter PMPI_Reduce_scatter_block PMPI_Scan PMPI_Exscan
    PMPI_Neighbor_allgather PMPI_Neighbor_alltoall PMPI_Neighbor_alltoallv PMPI_Neighbor_alltoallw
    PMPI_Ibcast PMPI_Ireduce PMPI_Iallreduce PMPI_Igather PMPI_Igatherv PMPI_Iallgather
    PMPI_Iallgatherv PMPI_Iscatter PMPI_Iscatterv PMPI_Ialltoall PMPI_Ialltoallv PMPI_Ialltoallw
    PMPI_Ireduce_scatter PMPI_Ireduce_scatter_block PMPI_Iscan PMPI_Iexscan PMPI_Ineighbor_allgather
    PMPI_Ineighbor_alltoall PMPI_Ineighbor_alltoallv PMPI_Ineighbor_alltoallw
}
