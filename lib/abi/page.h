/*
 * The memory that a traced process shares with the daemon, apart from its rings.
 * The agent makes it, sparse and sealed. The daemon copies and checks whatever it reads here.
 * A change to this layout, or to the ring's, needs a new WIRE_VERSION. Jobs outlive an upgrade, so
 * the page only grows at its end: what an older agent's lacks, the daemon reads as zeros.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/abi/fault_rule.h"
#include "lib/abi/limits.h"
#include "lib/abi/pci.h"

enum membership {
	MEMBERSHIP_PENDING,
	MEMBERSHIP_JOINED,
	MEMBERSHIP_RELEASED, /* refused, detached, or the session has exited */
};

/* Written by the daemon. */
struct page_control {
	_Atomic uint32_t sources; /* SOURCE_* bits being recorded; 0 unless the session records */
	_Atomic uint32_t rule_count;
	_Atomic uint32_t uses_counter; /* ticks are the cycle counter's, not CLOCK_MONOTONIC's */
	_Atomic uint32_t blocks_when_full;
	_Atomic uint64_t ring_bytes;
	_Atomic uint64_t started_at; /* ticks of the latest `start`; `sources` publishes it */
	/* Released after each change to this struct or to the rules: publishes it. */
	_Atomic uint32_t generation;
	_Atomic uint32_t membership;
	_Atomic uint32_t commands_done; /* futex: answers gputrace_start and gputrace_stop */
	_Atomic uint32_t notes_read;	/* so that a new daemon logs none twice */
	/* Futex that the agent's own threads sleep on. Anyone with news adds one and wakes them. */
	_Alignas(64) _Atomic uint32_t doorbell;
};

enum page_ending {
	ENDING_NONE, /* still so once the process is gone: it died */
	ENDING_EXIT,
	ENDING_EXEC,
};

enum page_status_flag {
	STATUS_HAS_WORKER = 1,	/* `start` and `stop` wait for worker_applied */
	STATUS_OWN_FILES = 2,	/* the program cannot close the link, so its end is the process's */
	STATUS_ATTACHED = 4,	/* it ran untraced before it joined */
	STATUS_MPI_STARTED = 8, /* MPI_Init has returned */
	STATUS_MPI_FINISHED = 16, /* MPI_Finalize has returned */
	STATUS_SENDS_LATER = 32,  /* a delay holds back the message, not its sender */
	STATUS_FAILED_SILENT = 64,
	STATUS_FAILED_HANG = 128,
	STATUS_DEVICE_COMMS_UNSEEN = 256, /* it uses NCCL, whose operations `waits` cannot show */
	STATUS_PEER_FAILED = 1 << 14,	  /* its latest operation timed out, or lost its partner */
	/* Its communicators' ids and collectives' numbers are sure to be those of the other ranks.
	 */
	STATUS_MPI_COMPARABLE = 1 << 15,
	STATUS_IN_BACKGROUND = 1 << 16, /* gloo's own threads are at work on an operation */
};

/* In an `apis_seen`, the two bits of API_NONE say what a process's limits have cost. */
#define LIMITED_UNTRACED 1U
#define LIMITED_RINGS (1U << UNSEEN_SHIFT)

/* Written by the agent. */
struct page_status {
	_Atomic int32_t rank;
	_Atomic int32_t world_size; /* 0 where unknown */
	_Atomic uint64_t job;
	_Atomic uint32_t flags;
	_Atomic uint32_t ending;
	_Atomic uint32_t apis_seen;	 /* SOURCE_* bits of the runtimes in use */
	_Atomic uint32_t link_applied;	 /* futex: the generation that the rings follow */
	_Atomic uint32_t worker_applied; /* futex: the generation that the runtimes follow */
	_Atomic uint32_t threads_used;
	_Atomic uint32_t comms_used;
	_Atomic uint32_t name_log_bytes; /* released after the entries: publishes them */
	_Atomic uint64_t names_refused;	 /* uses of NAME_OVERFLOW */
	_Atomic uint64_t lost;		 /* events lost outside any thread's ring */
	/* With each slot's, the events that were begun and are not yet in a ring or in `lost`. */
	_Atomic int64_t events_due;
};

/* Written by the agent. An older one leaves it zeroed. */
struct page_life {
	_Atomic uint32_t attempt; /* how often the launcher has restarted the job */
	_Atomic uint32_t
		local_size; /* so many of the job's ranks, or all, are on this node; or 0 */
	_Atomic uint32_t exit_status;	  /* 1 + what it has given to exit, or 0 */
	_Atomic uint32_t had_lost_parent; /* by then */
	/* A name with a site: the exception that ends it, or one of those below. Or NAME_NONE. */
	_Atomic uint32_t last_words;
};
#define LAST_WORDS_SIGNAL "(a signal to itself)"
/* It is under way, and counts only if the process crashes. */
#define LAST_WORDS_FOREIGN "(a call of C)"

#define ERROR_CLASSES 128

/* The latest error that the MPI library has raised, or MPI_Abort. Written by the agent. */
struct page_error {
	_Atomic uint32_t is_raising; /* its handler has not returned; released after the rest */
	int32_t code;
	uint32_t call, text; /* names */
	uint64_t ticks;
	/* For errors that were returned: the names of those so far, by code & class_mask. */
	uint32_t class_mask;
	uint32_t class_names[ERROR_CLASSES];
};

enum target_kind {
	TARGET_SEND,
	TARGET_RECV,
	TARGET_COLLECTIVE,
	TARGET_KERNEL,
};
#define PEER_ANY (-2)
#define TAG_ANY (-1)

/* One thing that a call in flight still waits for. */
struct wait_target {
	uint32_t kind; /* enum target_kind */
	uint32_t name; /* of the collective or the kernel */
	int32_t peer;  /* world rank, PEER_ANY, or -1 for a process outside the world */
	int32_t tag;
	uint64_t comm;
	uint64_t seq; /* of the collective */
};

enum wait_flag {
	WAIT_IN_CALL = 1,
	WAIT_FOR_ANY = 2,   /* one target is enough to end it, as in MPI_Waitany */
	WAIT_POLLING = 4,   /* a poll that found nothing; it stands until the thread's next call */
	WAIT_TRUNCATED = 8, /* there are more targets than fit */
	WAIT_FOUND = 16,    /* an attach found it on the stack, so its targets are not known */
};

/* A thread's call in flight. It is kept whether or not the session records. */
struct shared_wait {
	/*
	 * Released at each entry, after the rest: publishes it, and lets the daemon see progress
	 * and discard a copy that straddled two calls.
	 */
	_Atomic uint32_t sequence;
	_Atomic uint16_t flags;
	uint16_t api;
	uint32_t name;
	uint32_t target_count;
	uint64_t since;		/* ticks; 0 if the call is not being recorded */
	_Atomic uint64_t polls; /* grows for as long as the thread repeats an empty poll */
	struct wait_target targets[LIMIT_WAIT_TARGETS];
};

struct open_range {
	uint64_t since; /* ticks; 0 if it is not being recorded */
	uint32_t name;
	uint16_t api;
	uint16_t domain;
};

/* A run of empty polls that is not an event yet. */
struct open_fold {
	uint64_t first, last, busy; /* ticks */
	uint64_t repeat;
	uint32_t name;
	uint32_t api;
};
#define OPEN_FOLDS 4

/* What the daemon must know of a thread that is stuck or dead. Only that thread writes it. */
struct shared_thread {
	_Alignas(4096) _Atomic int32_t tid; /* 0 while the slot is free */
	uint32_t range_depth;
	uint32_t fold_count;
	_Atomic uint64_t lost;	    /* over all threads that ever had the slot */
	_Atomic int64_t events_due; /* likewise; below 0 where it records what others began */
	/* Of its latest ring, by the link thread: shows up a ring that never reached the daemon. */
	_Atomic uint32_t ring_generation;
	struct shared_wait wait;
	struct open_fold folds[OPEN_FOLDS];
	struct open_range ranges[LIMIT_RANGE_DEPTH];
};

#define COMM_RECENT 8

/* How far this process has come in a communicator's collectives. */
struct shared_comm {
	_Atomic uint32_t api; /* released last: publishes the entry; API_NONE while it is free */
	uint32_t members;     /* a name, as COMM_MEMBERS; or NAME_NONE */
	uint64_t id;
	uint32_t size;
	uint32_t seq_unknown;	  /* it predates the attach, so `entered` compares with nobody's */
	_Atomic uint64_t entered; /* seq of the latest collective; publishes `recent` */
	uint32_t recent[COMM_RECENT]; /* the names of the latest ones, by seq % COMM_RECENT */
};

/* The rest of what a `comm` event says. The entry's `api` publishes it too. */
struct shared_comm_details {
	_Atomic uint32_t name; /* released after the name's text: publishes it */
	uint32_t rank;	       /* as COMM_RANK */
	uint32_t remote_size;
	uint32_t is_internal;	      /* it is only for `hang`, and gives no event */
	_Atomic uint32_t made_by;     /* the name of that call, for its site; or NAME_NONE */
	_Atomic uint32_t latest_root; /* the root_stamp of its latest collective with one, or 0 */
	/*
	 * The comm_stamp that the daemon has recorded. If it is not the present one when the
	 * communicator is freed, the agent emits the event itself.
	 */
	_Atomic uint64_t recorded;
};

/* A root's world rank, and the low bits of its collective's number. */
static inline uint32_t root_stamp(int32_t root, uint64_t seq)
{
	return (uint32_t)(root + 1) << 8 | (uint8_t)seq;
}

/* The root if the stamp is that collective's, which must be a recent one; or -1. */
static inline int32_t stamped_root(uint32_t stamp, uint64_t seq)
{
	return (uint8_t)stamp == (uint8_t)seq ? (int32_t)(stamp >> 8) - 1 : -1;
}

/* Changes with whatever needs a new `comm` event. It is never 0. */
static inline uint64_t comm_stamp(uint32_t api, uint64_t id, uint32_t name)
{
	return (id * UINT64_C(0x9e3779b97f4a7c15) + ((uint64_t)api << 32 | name)) << 1 | 1;
}

struct shared_rule {
	struct fault_rule rule;
	_Atomic int64_t fired; /* agents add to it, so `count N` is exact across a node's ranks */
};

/* The session's injection rules: one such page is shared by all of its processes on a node. */
struct rule_page {
	/* Odd while the daemon writes: a reader copies the rules, then checks it again. */
	_Atomic uint32_t sequence;
	_Atomic uint32_t count;
	struct shared_rule rules[LIMIT_FAULT_RULES]; /* a rule keeps its place until `heal` */
};

/* The name log is a run of entries, each followed by its text and a NUL, padded to four bytes. */
enum name_kind {
	NAME_DEFINITION, /* takes the next id, from NAME_FIRST */
	NAME_NOTE,	 /* a line for the session's log */
	/* These take an id too; see sites.h. */
	NAME_OBJECT,
	NAME_PLACE,
	NAME_SITED,
	NAME_LINE,
};
/* How a note begins that tells of activity which cannot be traced. */
#define UNSEEN_NOTE "unseen: "
struct name_entry {
	uint32_t kind : 8;
	uint32_t length : 24; /* with the NUL */
};
#define NAME_NONE 0U
#define NAME_OVERFLOW 1U
#define NAME_FIRST 2U
#define NAME_OVERFLOW_TEXT "(too many names)"

static inline uint32_t name_entry_bytes(uint32_t length)
{
	return (uint32_t)sizeof(struct name_entry) + ((length + 3) & ~3U);
}

/* Programs and compilers number the names that they make up. A runtime's own have few digits. */
static inline bool name_is_numbered(const char *text, size_t length)
{
	size_t digits = 0;

	for (size_t i = 0; i < length && digits < 3; i++)
		digits += text[i] >= '0' && text[i] <= '9';
	return digits == 3;
}

/*
 * A program may make up labels, the names of its marks, ranges and counters, for ever. So only the
 * first get ids. A later one is spelled out: its text is here until its event is written, and then
 * goes before that in the ring. Its id is NAME_OVERFLOW with a site, and 1 + its place above that.
 */
#define SPELLINGS 64
#define SPELLING_BYTES 256
#define SPELLING_SHIFT 24
#define LABEL_ID_MASK ((1U << SPELLING_SHIFT) - 1)
struct page_spellings {
	_Atomic uint64_t taken; /* a bit for each; whoever sets one owns that text */
	char texts[SPELLINGS][SPELLING_BYTES];
};

/* A device that the process uses: its API, its number in that, and its pci_address or 0. */
#define DEVICE_API_SHIFT (PCI_ADDRESS_BITS + 16)
#define ADDRESS_OF_PROCESSORS ((UINT64_C(1) << PCI_ADDRESS_BITS) - 1) /* as for OpenCL on a CPU */

static inline uint64_t device_entry(uint32_t api, int64_t number, uint64_t address)
{
	return (uint64_t)api << DEVICE_API_SHIFT | (uint64_t)(uint16_t)number << PCI_ADDRESS_BITS |
	       address;
}

#define PLACE_ANSWERS 8192

struct page {
	struct page_control control;
	_Alignas(128) struct page_status status;
	struct shared_comm comms[LIMIT_COMMUNICATORS];
	struct page_life life;			 /* in what was padding */
	struct page_error error;		 /* likewise */
	_Atomic uint64_t devices[LIMIT_DEVICES]; /* likewise; by the agent, up to the first 0 */
	struct shared_thread threads[LIMIT_THREADS];
	char name_log[LIMIT_NAME_LOG_BYTES];
	struct shared_comm_details comm_details[LIMIT_COMMUNICATORS];
	_Atomic uint32_t
		place_answers[PLACE_ANSWERS]; /* written by the daemon; each stands alone */
	struct page_spellings spellings;
};

/* The size of the page that agents of WIRE_VERSION 2 make. */
#define OLDEST_PAGE_BYTES offsetof(struct page, comm_details)
_Static_assert(OLDEST_PAGE_BYTES == 50860032, "the part that older agents share cannot move");

/*
 * Under `ulimit -f` or `-v` a page has fewer slots, a power of two, and a name log that is shorter
 * in proportion. Its file holds the parts with no gaps between them.
 */
#define PAGE_SLOTS_MIN 16

static inline size_t page_log_offset(uint32_t slots)
{
	return offsetof(struct page, threads) + slots * sizeof(struct shared_thread);
}

static inline size_t page_log_bytes(uint32_t slots)
{
	return slots * (LIMIT_NAME_LOG_BYTES / LIMIT_THREADS);
}

static inline size_t page_details_offset(uint32_t slots)
{
	return page_log_offset(slots) + page_log_bytes(slots);
}

static inline size_t page_file_bytes(uint32_t slots)
{
	return page_details_offset(slots) + sizeof(struct page) - OLDEST_PAGE_BYTES;
}
