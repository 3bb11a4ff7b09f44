/*
 * What the backend uses of the ABI that MPI 5.0 defines in its chapter 20. The standard fixes these
 * values for every library, so the build needs none of them for a header.
 */
#pragma once

#include <stdint.h>

#define MPI_VERSION 5

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset, MPI_Count;

typedef struct {
	int MPI_SOURCE, MPI_TAG, MPI_ERROR;
	int opaque[5];
} MPI_Status;

typedef struct standard_comm *MPI_Comm;
typedef struct standard_datatype *MPI_Datatype;
typedef struct standard_errhandler *MPI_Errhandler;
typedef struct standard_file *MPI_File;
typedef struct standard_group *MPI_Group;
typedef struct standard_info *MPI_Info;
typedef struct standard_message *MPI_Message;
typedef struct standard_op *MPI_Op;
typedef struct standard_request *MPI_Request;
typedef struct standard_session *MPI_Session;
typedef struct standard_win *MPI_Win;

#define MPI_SUM ((MPI_Op)0x21)
#define MPI_MIN ((MPI_Op)0x22)
#define MPI_MAX ((MPI_Op)0x23)
#define MPI_PROD ((MPI_Op)0x24)
#define MPI_BAND ((MPI_Op)0x28)
#define MPI_BOR ((MPI_Op)0x29)
#define MPI_BXOR ((MPI_Op)0x2a)
#define MPI_LAND ((MPI_Op)0x30)
#define MPI_LOR ((MPI_Op)0x31)
#define MPI_LXOR ((MPI_Op)0x32)
#define MPI_MINLOC ((MPI_Op)0x38)
#define MPI_MAXLOC ((MPI_Op)0x39)

#define MPI_COMM_NULL ((MPI_Comm)0x100)
#define MPI_COMM_WORLD ((MPI_Comm)0x101)
#define MPI_COMM_SELF ((MPI_Comm)0x102)
#define MPI_GROUP_NULL ((MPI_Group)0x108)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x143)
#define MPI_REQUEST_NULL ((MPI_Request)0x180)

#define MPI_DATATYPE_NULL ((MPI_Datatype)0x200)
#define MPI_PACKED ((MPI_Datatype)0x207)
#define MPI_SHORT ((MPI_Datatype)0x208)
#define MPI_INT ((MPI_Datatype)0x209)
#define MPI_LONG ((MPI_Datatype)0x20a)
#define MPI_LONG_LONG ((MPI_Datatype)0x20b)
#define MPI_UNSIGNED ((MPI_Datatype)0x20d)
#define MPI_UNSIGNED_LONG ((MPI_Datatype)0x20e)
#define MPI_FLOAT ((MPI_Datatype)0x210)
#define MPI_DOUBLE ((MPI_Datatype)0x214)
#define MPI_INTEGER ((MPI_Datatype)0x219)
#define MPI_REAL ((MPI_Datatype)0x21a)
#define MPI_DOUBLE_PRECISION ((MPI_Datatype)0x21c)
#define MPI_CHAR ((MPI_Datatype)0x243)
#define MPI_BYTE ((MPI_Datatype)0x247)
#define MPI_INT32_T ((MPI_Datatype)0x250)
#define MPI_INT64_T ((MPI_Datatype)0x258)
#define MPI_UINT64_T ((MPI_Datatype)0x259)

#define MPI_IN_PLACE ((void *)1)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define MPI_STATUSES_IGNORE ((MPI_Status *)0)

/* clang-format off */
enum {
	MPI_SUCCESS, MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_TAG, MPI_ERR_COMM,
	MPI_ERR_RANK, MPI_ERR_REQUEST, MPI_ERR_ROOT, MPI_ERR_GROUP, MPI_ERR_OP, MPI_ERR_TOPOLOGY,
	MPI_ERR_DIMS, MPI_ERR_ARG, MPI_ERR_UNKNOWN, MPI_ERR_TRUNCATE, MPI_ERR_OTHER, MPI_ERR_INTERN,
	MPI_ERR_PENDING, MPI_ERR_IN_STATUS, MPI_ERR_ACCESS,
	MPI_ERR_DISP = 26, MPI_ERR_FILE = 30, MPI_ERR_INFO = 34, MPI_ERR_IO = 35, MPI_ERR_KEYVAL = 36,
	MPI_ERR_NO_MEM = 39, MPI_ERR_NO_SPACE = 41, MPI_ERR_NO_SUCH_FILE = 42, MPI_ERR_READ_ONLY = 45,
	MPI_ERR_RMA_RANGE = 48, MPI_ERR_RMA_SYNC = 50, MPI_ERR_SIZE = 52, MPI_ERR_WIN = 56,
};

enum {
	MPI_ANY_SOURCE = -1, MPI_ANY_TAG = -2, MPI_PROC_NULL = -3, MPI_ROOT = -4,
	MPI_UNDEFINED = -32766, MPI_MAX_OBJECT_NAME = 128,
	MPI_THREAD_SINGLE = 0, MPI_THREAD_MULTIPLE = 4096,
	MPI_CART = 211, MPI_GRAPH = 212, MPI_DIST_GRAPH = 213, MPI_TAG_UB = 501,
};
/* clang-format on */

/* Only for their types: the agent links to none. */
int PMPI_Initialized(int *flag);
int PMPI_Finalized(int *flag);
int PMPI_Query_thread(int *level);
int PMPI_Error_class(int code, int *class);
int PMPI_Errhandler_free(MPI_Errhandler *handler);
int PMPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *handler);
int PMPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler);
int PMPI_Comm_rank(MPI_Comm comm, int *rank);
int PMPI_Comm_test_inter(MPI_Comm comm, int *flag);
int PMPI_Comm_group(MPI_Comm comm, MPI_Group *group);
int PMPI_Comm_remote_group(MPI_Comm comm, MPI_Group *group);
int PMPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *flag);
int PMPI_Comm_get_name(MPI_Comm comm, char *name, int *length);
int PMPI_Comm_get_parent(MPI_Comm *parent);
int PMPI_Group_size(MPI_Group group, int *size);
int PMPI_Group_rank(MPI_Group group, int *rank);
int PMPI_Group_translate_ranks(MPI_Group from, int count, const int *ranks, MPI_Group to, int *out);
int PMPI_Group_free(MPI_Group *group);
int PMPI_Topo_test(MPI_Comm comm, int *topology);
int PMPI_Cartdim_get(MPI_Comm comm, int *count);
int PMPI_Graph_neighbors_count(MPI_Comm comm, int rank, int *count);
int PMPI_Dist_graph_neighbors_count(MPI_Comm comm, int *in, int *out, int *is_weighted);
int PMPI_Type_size_x(MPI_Datatype type, MPI_Count *size);
int PMPI_Pack(const void *in, int count, MPI_Datatype type, void *out, int size, int *position,
	      MPI_Comm comm);
int PMPI_Pack_size(int count, MPI_Datatype type, MPI_Comm comm, int *size);
int PMPI_Isend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
	       MPI_Request *request);
__typeof__(PMPI_Isend) PMPI_Issend;
int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status);
int PMPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status);
int PMPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status);
int PMPI_Request_free(MPI_Request *request);
int PMPI_Grequest_start(int (*query)(void *, MPI_Status *), int (*free)(void *),
			int (*cancel)(void *, int), void *state, MPI_Request *request);
int PMPI_Grequest_complete(MPI_Request request);
int PMPI_Status_set_cancelled(MPI_Status *status, int flag);
int PMPI_Test_cancelled(const MPI_Status *status, int *flag);
int PMPI_Get_count_c(const MPI_Status *status, MPI_Datatype type, MPI_Count *count);
