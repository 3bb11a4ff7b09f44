/* Builds this ABI's wrappers from the function table. */
#include "agent/hook/each.h"
#include "agent/mpi/backend/collective.h"
#include "agent/mpi/backend/completion.h"
#include "agent/mpi/backend/life.h"
#include "agent/mpi/backend/message.h"
#include "agent/mpi/callers.h"

/* The type that each argument name of the table stands for. */
#define ARGUMENT_TYPES(count_type, displacement_type)                                             \
	{                                                                                         \
		const void *buf, *compared;                                                       \
		void *recvbuf, *base;                                                             \
		count_type count, recvcount, target_count, *size_out;                             \
		const count_type *counts, *recvcounts;                                            \
		displacement_type unit;                                                           \
		const displacement_type *displs, *recvdispls;                                     \
		int dest, source, root, tag, recvtag, total, partitions, color, key, high,        \
			reorder, indegree, mode, required, errorcode, unused, partition,          \
			last_partition, socket;                                                   \
		int *argc, *provided, *flag, *index, *indices, *outcount, *errorcodes;            \
		const int *dims, *periods, *degrees, *edges, *sources, *weights, *source_weights, \
			*totals;                                                                  \
		const char *path, *port, *text_tag;                                               \
		char *port_out, **words, ***argv;                                                 \
		MPI_Count partition_count;                                                        \
		MPI_Aint target_offset, win_bytes;                                                \
		const MPI_Aint *offsets, *recvoffsets;                                            \
		MPI_Offset offset, *offset_out;                                                   \
		MPI_Datatype type, recvtype, target_type;                                         \
		const MPI_Datatype *types, *recvtypes;                                            \
		MPI_Comm comm, bridge, *newcomm;                                                  \
		MPI_Request request_value, *request, *requests;                                   \
		MPI_Status *status, *statuses;                                                    \
		MPI_Message *message;                                                             \
		MPI_Group group, remote_group;                                                    \
		MPI_Info info;                                                                    \
		const MPI_Info *infos;                                                            \
		MPI_Errhandler handler;                                                           \
		MPI_Session session_value, *session;                                              \
		MPI_Op op;                                                                        \
		MPI_Win win, *newwin;                                                             \
		MPI_File file, *newfile;                                                          \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
struct small ARGUMENT_TYPES(int, int);
struct large ARGUMENT_TYPES(MPI_Count, MPI_Aint);

#define PARAMETER(width, name) __typeof__(((struct width *)NULL)->name) name
#define FRAME ((uintptr_t)__builtin_frame_address(0))
#define NOTE_CALLER (mpi_caller = __builtin_return_address(0))

/*
 * The library may be newer than its mpi.h at build time, so a function is wrapped even if that
 * lacks it. The exception is the large-count forms, which would double Open MPI's backend for no
 * release of it. Where mpi.h has the function, it checks the row's arguments.
 */
#ifdef STANDARD_ABI
#define DECLARED_IN_3(...)
#else
#define DECLARED_IN_3(...) __VA_ARGS__
#endif
#define DECLARED_IN_LATER(...)
#define BUILT_IF_small(...) __VA_ARGS__
#if MPI_VERSION >= 4
#define DECLARED_IN_4(...) DECLARED_IN_3(__VA_ARGS__)
#define BUILT_IF_large(...) __VA_ARGS__
#else
#define DECLARED_IN_4(...)
#define BUILT_IF_large(...)
#endif
#define NEXT(width, args) ((int (*)(EACH(PARAMETER, width, args)))call->next) args

/* For the table's rows. Sizes are worked out only for an event, and from accepted arguments. */
#define BYTES(count, type) (call_is_recorded(call) ? bytes_of(count, type) : 0)
#define IF_RECORDED(bytes) (call_is_recorded(call) && call->comm ? (bytes) : 0)

/*
 * These get two more copies of their wrapper, for the usual cases. There `call` never has its
 * address taken, and so can stay in registers; and the idle one keeps nothing for an event.
 */
#define IS_HOT(id)                                                                     \
	((id) == MPI_FN_Send || (id) == MPI_FN_Isend || (id) == MPI_FN_Recv ||         \
	 (id) == MPI_FN_Irecv || (id) == MPI_FN_Sendrecv || (id) == MPI_FN_Iprobe ||   \
	 (id) == MPI_FN_Barrier || (id) == MPI_FN_Bcast || (id) == MPI_FN_Allreduce || \
	 (id) == MPI_FN_Wait || (id) == MPI_FN_Waitall || (id) == MPI_FN_Test)

#define DECLARE_CALL                             \
	MPI_Status room;                         \
	struct call state, *const call = &state; \
	call->status = &room

#define RUN(width, args, before, after)         \
	before;                                 \
	call_returned(call, NEXT(width, args)); \
	after;                                  \
	return call_leave(call)

/* `inline` only lets a build without optimization drop the copies that no row uses. */
#pragma GCC diagnostic ignored "-Wattributes"

#define USUAL_WRAPPER(wrapper, is_recorded, width, args, before, after)                   \
	static inline __attribute__((noinline)) int wrapper(EACH(PARAMETER, width, args)) \
	{                                                                                 \
		DECLARE_CALL;                                                             \
		call_prepare(call);                                                       \
		call_open(call, FRAME, is_recorded);                                      \
		RUN(width, args, before, after);                                          \
	}

#define WRAPPER(name, version, width, args, before, after)                                        \
	static __attribute__((noinline)) int any_##name(EACH(PARAMETER, width, args))             \
	{                                                                                         \
		DECLARE_CALL;                                                                     \
		DECLARED_IN_##version((void)sizeof(MPI_##name args);) if (!IS_HOT(MPI_FN_##name)) \
			NOTE_CALLER;                                                              \
		if (!call_enter(call, FRAME))                                                     \
			return NEXT(width, args);                                                 \
		RUN(width, args, before, after);                                                  \
	}                                                                                         \
	USUAL_WRAPPER(recorded_##name, true, width, args, before, after)                          \
	USUAL_WRAPPER(idle_##name, false, width, args, before, after)                             \
	static inline int hot_##name(EACH(PARAMETER, width, args))                                \
	{                                                                                         \
		if (!call_is_usual()) {                                                           \
			NOTE_CALLER;                                                              \
			return any_##name args;                                                   \
		}                                                                                 \
		return agent_records(API_MPI) ? recorded_##name args : idle_##name args;          \
	}

#define MPI_TRACED(name, version, width, ...) \
	BUILT_IF_##width(WRAPPER(name, version, width, __VA_ARGS__))
#define MPI_OWN(name, args, body)                            \
	static int wrap_##name(EACH(PARAMETER, small, args)) \
	{                                                    \
		const uintptr_t frame = FRAME;               \
                                                             \
		NOTE_CALLER;                                 \
		return body;                                 \
	}
#include "agent/mpi/functions.def"
/* NOLINTEND(bugprone-macro-parentheses) */

struct pmpi pmpi;

/* A library without Fortran has its types with no size. */
static void learn_datatype(MPI_Datatype type, enum datatype of_4_bytes)
{
	if (!type || type == MPI_DATATYPE_NULL || !has_size_in_place(type))
		return;

	const int64_t size = size_in_place(type);
	const enum datatype datatype = size == 1   ? DATATYPE_CHAR
				       : size == 2 ? DATATYPE_INT16
				       : size == 4 ? of_4_bytes
				       : size == 8 ? of_4_bytes + 1
						   : DATATYPE_UNKNOWN;

	if (datatype)
		*datatype_slot(type) = (struct known_datatype){type, datatype};
}

/* Open MPI's header may lack these, and so may the library. */
#ifdef OPEN_MPI
#define FORTRAN_TYPE(name, object) ((MPI_Datatype)hook_library_object(library, "ompi_mpi_" #object))
#else
#define FORTRAN_TYPE(name, object) ((void)library, MPI_##name)
#endif

static void learn_datatypes(const struct hook_library *library)
{
	const MPI_Datatype integers[] = {MPI_CHAR,
					 MPI_SHORT,
					 MPI_INT,
					 MPI_UNSIGNED,
					 MPI_LONG,
					 MPI_UNSIGNED_LONG,
					 MPI_LONG_LONG,
					 MPI_INT32_T,
					 MPI_INT64_T,
					 MPI_UINT64_T,
					 FORTRAN_TYPE(INTEGER, integer)};
	const MPI_Datatype floats[] = {MPI_FLOAT, MPI_DOUBLE, FORTRAN_TYPE(REAL, real),
				       FORTRAN_TYPE(DOUBLE_PRECISION, dblprec)};

	for (size_t i = 0; i < sizeof(integers) / sizeof(MPI_Datatype); i++)
		learn_datatype(integers[i], DATATYPE_INT32);
	for (size_t i = 0; i < sizeof(floats) / sizeof(MPI_Datatype); i++)
		learn_datatype(floats[i], DATATYPE_FLOAT32);
}

/* It asks nothing of the library, which is in the midst of an error. */
static const char *name_error(int class)
{
#define CLASS(name) class == MPI_ERR_##name ? "MPI_ERR_" #name:
	/* clang-format off */
	return CLASS(BUFFER) CLASS(COUNT) CLASS(TYPE) CLASS(TAG) CLASS(COMM) CLASS(RANK) CLASS(ROOT)
		CLASS(REQUEST) CLASS(GROUP) CLASS(OP) CLASS(TOPOLOGY) CLASS(DIMS) CLASS(ARG)
		CLASS(UNKNOWN) CLASS(TRUNCATE) CLASS(OTHER) CLASS(INTERN) CLASS(IN_STATUS)
		CLASS(NO_MEM) CLASS(KEYVAL) CLASS(INFO) CLASS(WIN) CLASS(SIZE) CLASS(DISP)
		CLASS(RMA_SYNC) CLASS(RMA_RANGE) CLASS(FILE) CLASS(IO) CLASS(ACCESS) CLASS(NO_SPACE)
		CLASS(NO_SUCH_FILE) CLASS(READ_ONLY) NULL;
	/* clang-format on */
#undef CLASS
}

static bool abi_bind(const struct hook_library *library)
{
	bool complete = true;

#define BIND_FUNCTION(name) \
	complete &= (pmpi.name = hook_library_find(library, "PMPI_" #name)) != NULL;
#define BIND_OBJECT(name) complete &= (pmpi.name = hook_library_object(library, #name)) != NULL;
	ABI_FUNCTIONS(BIND_FUNCTION)
	ABI_OBJECTS(BIND_OBJECT)
	pmpi.Group_from_session_pset = hook_library_find(library, "PMPI_Group_from_session_pset");
#ifndef OPEN_MPI
	pmpi.raises_through_door = mpi_library_imports(library, RAISE_ERROR_NAME);
	/* MPICH 5 does. The versions that lack this function of MPI 4.1 are taken to be like 4.0.
	 */
	pmpi.peek_ends_persistent = hook_library_find(library, "PMPI_Request_get_status_all");
	pmpi.statuses_change_errors = pmpi.peek_ends_persistent;
#else
	pmpi.statuses_change_errors = pmpi.Group_from_session_pset; /* which came with version 5 */
#endif
	pmpi.sizes_are_in_place = complete && size_in_place(MPI_DOUBLE) == sizeof(double) &&
				  size_in_place(MPI_PACKED) == 1;
	if (complete)
		learn_datatypes(library);
	return complete;
}

extern const struct mpi_backend backend PER_ABI(backend);

const struct mpi_backend backend = {
	.bind = abi_bind,
	.class_mask = ERROR_CLASS_MASK,
	.name_error = name_error,
	.wrappers =
		{
#define MPI_OWN(name, ...) [MPI_FN_##name] = (mpi_function)wrap_##name,
#define MPI_TRACED(name, version, width, ...)                                                \
	BUILT_IF_##width([MPI_FN_##name] = (mpi_function)(IS_HOT(MPI_FN_##name) ? hot_##name \
										: any_##name), )
#include "agent/mpi/functions.def"
		},
};
