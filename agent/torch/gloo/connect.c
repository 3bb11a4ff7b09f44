/* The making of a group, at which a rank joins the session. In gloo it waits for all members. */
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/wait.h"
#include "agent/torch/gloo/flights.h"
#include "agent/torch/guard.h"
#include "agent/torch/library.h"

static _Atomic bool has_backend;

static void *before_backend(const uintptr_t *arguments)
{
	(void)arguments;
	has_backend = true;
	torch_thread(API_TORCH);
	return NULL;
}

HOOK_MANGLED(&torch_preludes, "_ZN4c10d7BackendC2Eii", before_backend);

struct making {
	struct guard guard;
	void (*real)(void *backend, void *store, int rank, int size, void *options);
	void *backend, *store, *options;
	int rank, size;
	uint32_t name;
	uint64_t start;
};

static void run_making(struct guard *guard)
{
	const struct making *making = (struct making *)guard;

	making->real(making->backend, making->store, making->rank, making->size, making->options);
}

static void end_making(const struct making *making, bool has_failed)
{
	struct agent_thread *thread = making->name ? agent_thread() : NULL;

	if (!thread)
		return;
	note_peer_failure(has_failed);
	agent_wait_end(thread);
	if (making->start)
		agent_emit(thread, EVENT_CALL, API_GLOO, 0, making->name, making->start,
			   agent_ticks(), (const int64_t[CALL_FIELDS]){[CALL_ERROR] = has_failed});
}

static void making_has_thrown(struct guard *guard)
{
	end_making((struct making *)guard, true);
}

static void make_backend(void *backend, void *store, int rank, int size, void *options)
{
	struct making making = {{run_making, making_has_thrown, NULL},
				hook_door(API_GLOO)->real,
				backend,
				store,
				options,
				rank,
				.size = size};
	struct agent_thread *thread = torch_thread(API_GLOO);

	if (thread) {
		making.name = agent_sited(has_backend || agent_was_attached()
						  ? AGENT_NAME("new_group")
						  : AGENT_NAME("init_process_group"));
		making.start = agent_records(API_GLOO) ? agent_ticks() : 0;
		agent_wait_begin(thread, API_GLOO, making.name, making.start, 0, 0);
	}
	guard_run(&making.guard);
	end_making(&making, false);
}

HOOK_MANGLED(&gloo_wrappers,
	     GLOO "C1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_"
		  "typeIS3_EEEEiiNS2_INS0_7OptionsENS5_ISA_EEEE",
	     make_backend);
