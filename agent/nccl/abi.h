/*
 * NCCL's types and its profiler interface, as far as we read them. NCCL loads the newest version
 * that a plugin exports and it knows: v1 came with 2.23, v2 with 2.24, v3 with 2.26, v4 with 2.27
 * and v5 with 2.28. Later releases adapt to v5. Every function returns 0 for success.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum nccl_result {
	NCCL_SUCCESS = 0,
	NCCL_IN_PROGRESS =
		7, /* a non-blocking communicator goes on with the call in the background */
};

struct nccl_unique_id {
	char bytes[128];
};

/*
 * We never ask for the events of kernel channels, though they tell when an operation ends. They
 * keep NCCL's proxy thread spinning, add a host callback to each captured graph, and in 2.27
 * can make the proxy fail on an all-to-all.
 */
enum nccl_event_type {
	NCCL_GROUP = 1 << 0, /* brackets the operations of one kernel, just after its launch */
	NCCL_COLLECTIVE = 1 << 1,
	NCCL_MESSAGE = 1 << 2,
	/* From v5 on, the program's calls come with those, on its thread and before the launch. */
	NCCL_GROUP_CALL = 1 << 8, /* from the first call of a group until all is launched */
	NCCL_COLLECTIVE_CALL = 1 << 9,
	NCCL_MESSAGE_CALL = 1 << 10,
};
#define NCCL_WANTED_EVENTS (NCCL_GROUP | NCCL_COLLECTIVE | NCCL_MESSAGE)
#define NCCL_STATE_GROUP_ENDS 24 /* of a NCCL_GROUP_CALL, just before the launch */

/* Functions and element types are numbers here, and text from v2 on. */
struct nccl_event_v1 {
	uint8_t type;
	void *parent;
	int rank;
	union {
		struct {
			const char *comm_name;
			uint64_t comm_hash, function_seq;
			uint8_t function;
			const void *source, *target;
			size_t count;
			int root;
			uint8_t element;
		} collective;
		struct {
			const char *comm_name;
			uint64_t comm_hash;
			uint8_t function;
			const void *data;
			uint8_t element;
			size_t count;
			int peer;
		} message;
	};
};

struct nccl_collective {
	uint64_t function_seq; /* counted for each function, so it gives no order between them */
	const char *function;
	const void *source, *target;
	size_t count;
	int root;
	const char *element;
};

struct nccl_message {
	const char *function;
	const void *data;
	const char *element;
	size_t count;
	int peer;
};

union nccl_detail {
	struct nccl_collective collective;
	struct nccl_message message;
};

/* Also v3's. */
struct nccl_event_v2 {
	uint8_t type;
	void *parent;
	int rank;
	const char *comm_name;
	uint64_t comm_hash;
	union nccl_detail detail;
};

struct nccl_event_v4 {
	uint8_t type;
	void *parent;
	int rank;
	union nccl_detail detail;
};

struct nccl_event_v5 {
	uint64_t type;
	void *parent; /* of an operation: the handle that we gave its call */
	int rank;
	union {
		union nccl_detail detail;
		struct {
			const char *function;
			size_t count;
			const char *element;
			int root;
			void *stream;
			bool is_captured;
		} collective_call;
		struct {
			const char *function;
			size_t count;
			const char *element;
			void *stream;
			bool is_captured;
		} message_call;
	};
};

struct nccl_profiler {
	const char *name;
	union {
		int (*v1)(void **context, int *mask);
		int (*v4)(void **context, int *mask, const char *comm_name, uint64_t comm_hash,
			  int nodes, int size, int rank, void *logger);
		int (*v5)(void **context, uint64_t comm_hash, int *mask, const char *comm_name,
			  int nodes, int size, int rank, void *logger);
	} init;
	int (*start_event)(void *context, void **handle, const void *event);
	int (*stop_event)(void *handle);
	int (*record_state)(void *handle, int state, const void *arguments);
	int (*finalize)(void *context);
};
