/*
 * All that differs between the ABIs. This folder is compiled once for each, and links to none:
 * it reaches the library through `pmpi`.
 */
#pragma once

#ifdef STANDARD_ABI
#include "agent/mpi/standard_abi.h"
#else
#include <mpi.h>
#endif

#include "agent/mpi/doors.h"
#include "lib/abi/hints.h"

#if defined(OPEN_MPI)
#define ABI_PREFIX "openmpi_"
#define ERROR_CLASS_MASK UINT32_MAX
typedef struct ompi_instance_t *MPI_Session; /* Open MPI 4's header lacks it */
/* Its predefined handles are the addresses of these. */
/* clang-format off */
#define ABI_OBJECTS(X) \
	X(ompi_mpi_comm_world) X(ompi_mpi_comm_self) X(ompi_mpi_comm_null) X(ompi_mpi_packed) \
	X(ompi_mpi_datatype_null) X(ompi_mpi_double) X(ompi_request_null) X(ompi_request_empty) \
	X(ompi_mpi_group_null) X(ompi_mpi_errors_return) \
	X(ompi_mpi_op_sum) X(ompi_mpi_op_prod) X(ompi_mpi_op_max) X(ompi_mpi_op_min) \
	X(ompi_mpi_op_land) X(ompi_mpi_op_lor) X(ompi_mpi_op_lxor) X(ompi_mpi_op_band) \
	X(ompi_mpi_op_bor) X(ompi_mpi_op_bxor) X(ompi_mpi_op_maxloc) X(ompi_mpi_op_minloc) \
	X(ompi_mpi_char) X(ompi_mpi_short) \
	X(ompi_mpi_int) X(ompi_mpi_unsigned) X(ompi_mpi_long) X(ompi_mpi_unsigned_long) \
	X(ompi_mpi_long_long_int) X(ompi_mpi_int32_t) X(ompi_mpi_int64_t) X(ompi_mpi_uint64_t) \
	X(ompi_mpi_float)
/* clang-format on */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)pmpi.global)
#elif defined(MPICH)
#define ABI_PREFIX "mpich_"
#define ERROR_CLASS_MASK 0x7f
typedef int MPI_Session; /* MPICH 3's header lacks it */
#define ABI_OBJECTS(X)
#elif defined(STANDARD_ABI)
#define ABI_PREFIX "standard_"
#define ERROR_CLASS_MASK 0x7f /* MPICH keeps details above these, and the classes are all below */
#define ABI_OBJECTS(X)
#define STATUS_FUNCTIONS(X) X(Get_count_c) X(Test_cancelled)
#else
#error "mpi.h is neither Open MPI's nor MPICH's"
#endif

#ifndef STATUS_FUNCTIONS
#define STATUS_FUNCTIONS(X)
#endif

/* Ends each external declaration, so that all builds can be linked into one agent. */
#define PER_ABI(name) __asm__(ABI_PREFIX #name) AGENT_LOCAL

/* clang-format off */
#define ABI_FUNCTIONS(X) \
	X(Initialized) X(Finalized) X(Query_thread) X(Error_class) X(Comm_get_errhandler) \
	X(Errhandler_free) X(Comm_rank) X(Comm_test_inter) X(Comm_group) X(Comm_remote_group) \
	X(Comm_get_attr) X(Comm_get_name) X(Group_size) X(Group_translate_ranks) X(Group_free) \
	X(Topo_test) X(Cartdim_get) X(Graph_neighbors_count) X(Dist_graph_neighbors_count) \
	X(Type_size_x) X(Pack) X(Pack_size) X(Isend) X(Issend) X(Test) X(Iprobe) \
	X(Request_get_status) X(Request_free) X(Grequest_start) X(Grequest_complete) \
	X(Status_set_cancelled) X(Group_rank) X(Comm_set_errhandler) X(Comm_get_parent) \
	STATUS_FUNCTIONS(X)
/* clang-format on */

/* The common predefined datatypes, by a hash of their handles. At least half are empty. */
#define DATATYPE_SLOT_BITS 6
struct known_datatype {
	MPI_Datatype handle;
	enum datatype datatype;
};

/* The library's own functions and objects, which no tool has interposed. */
struct pmpi {
#define ABI_FUNCTION_MEMBER(name) __typeof__(PMPI_##name) *(name);
#define ABI_OBJECT_MEMBER(name) void *(name);
	ABI_FUNCTIONS(ABI_FUNCTION_MEMBER)
	ABI_OBJECTS(ABI_OBJECT_MEMBER)
	int (*Group_from_session_pset)(MPI_Session session, const char *name, MPI_Group *group);
	struct known_datatype datatypes[1 << DATATYPE_SLOT_BITS];
	bool sizes_are_in_place;
	bool statuses_change_errors; /* of MPI_Waitall, as against MPI_STATUSES_IGNORE */
	bool raises_through_door;    /* MPICH calls RAISE_ERROR_NAME by its symbol */
	bool peek_ends_persistent;   /* MPI_Request_get_status takes such a request's status away */
};

extern struct pmpi pmpi PER_ABI(pmpi);

/* Reading statuses and sizes in place saves calls into the library for each message. */
#ifdef OPEN_MPI

/* Where a release build keeps it. abi_bind checks that, as it is no part of the ABI. */
AGENT_INLINE int64_t size_in_place(MPI_Datatype type)
{
	return ((const int64_t *)type)[3];
}

AGENT_INLINE bool has_size_in_place(MPI_Datatype type)
{
	(void)type;
	return pmpi.sizes_are_in_place;
}

AGENT_INLINE int64_t status_bytes(const MPI_Status *status)
{
	return (int64_t)status->_ucount;
}

AGENT_INLINE bool status_cancelled(const MPI_Status *status)
{
	return status->_cancelled;
}

/* Whether the handle is null, or the one that all sends share which completed at once. */
AGENT_INLINE bool request_is_trivial(MPI_Request request)
{
	return request == MPI_REQUEST_NULL || request == pmpi.ompi_request_empty;
}

#elif defined(STANDARD_ABI)

/* Of the common predefined types, or else 0. Fortran's sizes depend on its compiler. */
AGENT_INLINE int64_t size_in_place(MPI_Datatype type)
{
#define SIZED(name, c_type) type == MPI_##name ? (int64_t)sizeof(c_type):
	/* clang-format off */
	return SIZED(DOUBLE, double) SIZED(INT, int) SIZED(BYTE, char) SIZED(CHAR, char)
		SIZED(FLOAT, float) SIZED(LONG, long) SIZED(LONG_LONG, long long) SIZED(SHORT, short)
		SIZED(UNSIGNED, int) SIZED(UNSIGNED_LONG, long) SIZED(INT32_T, int32_t)
		SIZED(INT64_T, int64_t) SIZED(UINT64_T, int64_t) SIZED(PACKED, char) 0;
	/* clang-format on */
#undef SIZED
}

AGENT_INLINE bool has_size_in_place(MPI_Datatype type)
{
	return size_in_place(type);
}

AGENT_INLINE int64_t status_bytes(const MPI_Status *status)
{
	MPI_Count bytes = 0;

	pmpi.Get_count_c(status, MPI_BYTE, &bytes);
	return bytes;
}

AGENT_INLINE bool status_cancelled(const MPI_Status *status)
{
	int flag = 0;

	pmpi.Test_cancelled(status, &flag);
	return flag;
}

/* A handle that sends share cannot be told from the others, so the table holds it many times. */
AGENT_INLINE bool request_is_trivial(MPI_Request request)
{
	return request == MPI_REQUEST_NULL;
}

#else

AGENT_INLINE int64_t size_in_place(MPI_Datatype type)
{
	return (uint32_t)type >> 8 & 0xff;
}

/* A handle's top bits are its kind: 0 is null, and 1 is built in. */
AGENT_INLINE bool has_size_in_place(MPI_Datatype type)
{
	return (uint32_t)type >> 30 == 1 && pmpi.sizes_are_in_place;
}

AGENT_INLINE int64_t status_bytes(const MPI_Status *status)
{
	return (int64_t)((uint32_t)status->count_hi_and_cancelled >> 1) << 32 |
	       (uint32_t)status->count_lo;
}

AGENT_INLINE bool status_cancelled(const MPI_Status *status)
{
	return status->count_hi_and_cancelled & 1;
}

/* The built-in requests are shared, and complete. */
AGENT_INLINE bool request_is_trivial(MPI_Request request)
{
	return (uint32_t)request >> 30 <= 1;
}

#endif

/* Only for a type that the library has accepted: another would raise its error handler. */
AGENT_INLINE int64_t bytes_of(int64_t count, MPI_Datatype type)
{
	MPI_Count size = 0;

	if (count <= 0)
		return 0;
	if (caa_likely(has_size_in_place(type)))
		return count * size_in_place(type);
	pmpi.Type_size_x(type, &size);
	return count * size;
}

/* Its slot, or else the empty one where it belongs. It reads nothing through the handle. */
AGENT_INLINE struct known_datatype *datatype_slot(MPI_Datatype type)
{
	size_t at = (uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> (64 - DATATYPE_SLOT_BITS);

	while (caa_unlikely(pmpi.datatypes[at].handle != type) && pmpi.datatypes[at].datatype)
		at = (at + 1) % (1 << DATATYPE_SLOT_BITS);
	return &pmpi.datatypes[at];
}

/* A part without data matches any datatype. */
AGENT_INLINE enum datatype datatype_of(int64_t count, MPI_Datatype type)
{
	return count > 0 ? datatype_slot(type)->datatype : DATATYPE_UNKNOWN;
}
