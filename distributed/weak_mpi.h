// mpi.h, with weak references to all that Weir uses of it. So libweir.so does not need Open MPI,
// and finds it in a program that has it. tests/package/contents.py fails if one is left out.

#ifndef WEIR_DISTRIBUTED_WEAK_MPI_H_
#define WEIR_DISTRIBUTED_WEAK_MPI_H_

#include <mpi.h>

#pragma weak MPI_Cancel
#pragma weak MPI_Comm_create_keyval
#pragma weak MPI_Comm_free
#pragma weak MPI_Comm_idup
#pragma weak MPI_Comm_rank
#pragma weak MPI_Comm_set_attr
#pragma weak MPI_Comm_set_errhandler
#pragma weak MPI_Comm_size
#pragma weak MPI_Error_string
#pragma weak MPI_Finalized
#pragma weak MPI_Get_processor_name
#pragma weak MPI_Iallgather
#pragma weak MPI_Iallreduce
#pragma weak MPI_Ibarrier
#pragma weak MPI_Ibcast
#pragma weak MPI_Initialized
#pragma weak MPI_Irecv
#pragma weak MPI_Isend
#pragma weak MPI_Query_thread
#pragma weak MPI_Test
#pragma weak OMPI_C_MPI_COMM_NULL_COPY_FN
#pragma weak ompi_mpi_byte
#pragma weak ompi_mpi_comm_null
#pragma weak ompi_mpi_comm_self
#pragma weak ompi_mpi_double
#pragma weak ompi_mpi_errors_return
#pragma weak ompi_mpi_float
#pragma weak ompi_mpi_op_sum
#pragma weak ompi_mpi_uint32_t
#pragma weak ompi_mpi_uint64_t
#pragma weak ompi_request_null

#endif  // WEIR_DISTRIBUTED_WEAK_MPI_H_
