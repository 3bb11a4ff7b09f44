/*
 * The core's insides. A traced process has a link thread, which talks to the daemon and makes the
 * rings, and, if a runtime wants one, a worker thread.
 * Locks nest in this order: state, names, maps.
 */
#pragma once

#include "agent/core/runtime.h"
#include "lib/abi/futex.h"
#include "lib/abi/wire.h"

/* How long a program's thread waits for a link thread or a daemon that does not answer. */
#define PATIENCE_NS (3 * NS_PER_S)

enum agent_state {
	AGENT_UNTRIED,
	AGENT_TRACED,
	AGENT_UNTRACED, /* disabled, without a daemon, refused or released */
};

/* join.c */
extern AGENT_LOCAL pthread_mutex_t state_lock; /* guards joining, the slots and the runtime list */
extern AGENT_LOCAL _Atomic enum agent_state agent_state;
void join_once(void);	      /* with the lock */
void leave_session(void);     /* on the link thread, without it */
int map_page(int fd);	      /* on the link thread, while the joining thread holds it */
bool is_traced_process(void); /* not so in a vfork's child, which shares our memory */
void *map_sparse(void *at, size_t size);

/* Waits for `word` to leave the value `seen`. False if it did not in time. */
bool await_change(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns);

/* identity.c */
void identity_describe(struct wire_hello *hello);
void identity_publish(struct page_status *status);
void identity_forked(void);

/* link.c */
int link_start(const char *socket_path, const char *session); /* 0, or -errno once it has ended */
bool link_is_connected(void);
void link_ring_bell(void);
void link_nudge(void);
void link_flush(void);		/* returns once a live daemon has been sent every ring */
void link_announce_rings(void); /* on the link thread */
void link_forked(void);

/* rings.c: all but the first three are the link thread's. */
struct agent_ring **rings_of_slot(uint32_t slot); /* with the lock */
bool rings_request(struct agent_thread *thread);
extern AGENT_LOCAL struct agent_ring no_ring;
void rings_serve(bool is_check_due);
void rings_populate(void);
int rings_announce(int socket);
void rings_forget_announcements(void);
void rings_free(bool is_forked);

/* thread.c */
void threads_forked(void);
void watch_for_ending(void); /* of the calling thread */

/* emit.c */
extern AGENT_LOCAL _Atomic uint32_t
	waits_for_room; /* grows while `overflow block` holds a thread */
void emit_folds(struct agent_thread *thread);

/* range.c */
void ranges_abandon(struct agent_thread *thread);

/* worker.c */
void worker_start_if_needed(void); /* with the lock */
void worker_note_main_ended(void);
void worker_stop(void);
/* Has the worker record what has completed. False if it is stuck. Fit for a signal handler. */
bool worker_collect(void);
void runtimes_released(void);
void runtimes_subscribed(void);
void runtimes_forked(void);
const char *runtimes_kernel_name(const void *handle);

/* names.c */
extern AGENT_LOCAL pthread_mutex_t names_lock;
void names_publish_to(struct page *page); /* NULL stops it */
void names_forked(void);

/* map.c */
extern AGENT_LOCAL pthread_mutex_t maps_lock;

/* spawn.c */
extern AGENT_LOCAL _Atomic unsigned spawned_threads; /* that still run */

/* comm.c */
void comms_forget(void);

/* launch.c */
void subscriptions_forked(void);
