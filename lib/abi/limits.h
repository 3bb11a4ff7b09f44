/* Every stated limit. docs/guarantees.md says what happens at each. */
#pragma once

#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define LIMIT_SESSION_NAME 64
#define LIMIT_SESSIONS_PER_USER 1024
#define LIMIT_CONNECTIONS_PER_USER 8192
#define LIMIT_MOUNT_REQUESTS_PER_USER 512
/* Pages and rings. Linux gives a process 65530 mappings, and malloc needs some of them. */
#define LIMIT_MAPPINGS_PER_USER 16384
#define LIMIT_MAPPINGS 49152
#define LIMIT_RING_BYTES_PER_USER (64 * GIB)
#define LIMIT_SNAPSHOT_BYTES_PER_USER (1 * GIB)
#define LIMIT_TOTALS_BYTES_PER_USER (4 * GIB) /* unless the daemon is told another */
#define LIMIT_COPY_BYTES_PER_USER (4 * GIB)
#define LIMIT_LARGE_COPIES_PER_USER 2
#define LIMIT_OPENINGS_PER_USER 4
#define LIMIT_PROCESS_ROWS 65536
#define LIMIT_COMMAND_BYTES (32 * KIB)
#define LIMIT_LOG_BYTES (1 * MIB)
#define LIMIT_STACKS_BYTES (64 * MIB)

#define LIMIT_THREADS 4096
#define LIMIT_COMMUNICATORS 8192
#define LIMIT_RANGE_DEPTH 128
#define LIMIT_WAIT_TARGETS 48
#define LIMIT_FAULT_RULES 256
#define LIMIT_DELAYED_BYTES (256 * MIB)
#define LIMIT_RANK (1 << 24)

#define LIMIT_NAME_BYTES (64 * KIB)
#define LIMIT_NAMES 1048576
#define LIMIT_MADE_UP_NAMES 131072 /* of each kind, that a session keeps whole */
#define LIMIT_MADE_UP_BYTES (16 * MIB)
#define LIMIT_NAME_LOG_BYTES (32 * MIB)
#define LIMIT_SESSION_NAME_BYTES (96 * MIB)
#define LIMIT_SITE_BYTES (8 * MIB) /* of what an agent knows of return addresses */
#define LIMIT_NAMES_AT_SITE 16384
#define LIMIT_TABLE_ROWS 131072

#define LIMIT_COUNTERS 16	   /* in one `count` */
#define LIMIT_COUNTED_ENGINES 1024 /* pairs of a process and a device, on a node */
#define LIMIT_DEVICES 64	   /* of a node, and of a process */

#define LIMIT_NODES 16384
#define LIMIT_NODE_BYTES (512 * MIB) /* the totals of all of a session's other nodes */
#define LIMIT_MERGED_ROWS (4 * MIB)
#define LIMIT_MERGED_BYTES (4 * GIB)

/* What a file of an archive may unpack to, so that a small one cannot ask for much. */
#define LIMIT_UNPACKED_FLOOR (64 * MIB)
#define LIMIT_UNPACKED_FACTOR 1024
#define LIMIT_UNPACKED(packed_bytes) (LIMIT_UNPACKED_FLOOR + LIMIT_UNPACKED_FACTOR * (packed_bytes))

#define KEEP_BYTES_MIN (64 * KIB)
#define KEEP_NS_MIN INT64_C(100000000)

#define RING_BYTES_MIN (4 * KIB)
#define RING_BYTES_DEFAULT (8 * MIB)
#define RING_BYTES_MAX (1 * GIB)
