#include "agent/torch/library.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/hook/binding.h"
#include "agent/torch/annotations.h"
#include "agent/torch/callbacks.h"
#include "agent/torch/failure.h"
#include "agent/torch/python.h"
#include "lib/abi/count_of.h"

#define GROUP "_ZNK4c10d12ProcessGroup"

/* Each part needs all of its names. A name may have a second form. */
static const struct need {
	enum api api;
	const char *name, *other_form;
	const char *lack;
} needs[] = {
#define OF_GLOO(name)                                                   \
	{                                                               \
		API_GLOO, name, NULL, "gloo's collectives and messages" \
	}
#define ANNOTATED "the phases forward, optimizer and data"
	OF_GLOO(GLOO_NEXT_TAG),
	OF_GLOO(GLOO_ENQUEUE),
	OF_GLOO(GLOO_FINISH),
	OF_GLOO(GLOO_FAIL),
	OF_GLOO(GLOO_DESTROY),
	OF_GLOO(GLOO_SEND),
	OF_GLOO(GLOO_RECV),
	OF_GLOO(GLOO_NEW_SEND),
	OF_GLOO(GLOO_NEW_RECV),
	OF_GLOO(GLOO_SEND_WAIT),
	OF_GLOO(GLOO_RECV_WAIT),
	OF_GLOO(WORK_WAIT),
	OF_GLOO(REDUCER_FINALIZE),
	{API_TORCH, ENGINE_EXECUTE, ENGINE_EXECUTE "b", "the phase backward"},
	{API_TORCH, ANNOTATE_NEW, ANNOTATE_OLD, ANNOTATED},
	{API_TORCH, RECORD_NEW, NULL, ANNOTATED},
	{API_TORCH, RECORD_END, NULL, ANNOTATED},
	{API_TORCH, WRITER_SETUP STRING, WRITER_SETUP OLD_STRING, "the phase checkpoint"},
	{API_TORCH, WRITER_END, NULL, "the phase checkpoint"},
};

const struct hook_table torch_preludes = {
	.api = API_TORCH, .serves_every_copy = true, .has_preludes = true};
const struct hook_table torch_wrappers = {.api = API_TORCH, .serves_every_copy = true};
const struct hook_table gloo_preludes = {
	.api = API_GLOO, .serves_every_copy = true, .has_preludes = true};
const struct hook_table gloo_wrappers = {.api = API_GLOO, .serves_every_copy = true};

struct torch torch;
static _Atomic bool is_ready; /* publishes `torch` */

static void find_library(void *found)
{
	for (const struct hook_library *library = NULL; (library = next_library(library));)
		if (library->table->api == API_TORCH)
			*(const struct hook_library **)found = library;
}

static void *find(const struct hook_library *library, const char *name)
{
	return library && name ? hook_library_find(library, name) : NULL;
}

static void check_names(const struct hook_library *library, const char *version)
{
	/* A build may have no distributed training at all. */
	const bool has_gloo = !library || find(library, "_ZTVN4c10d16ProcessGroupGlooE");

	torch.has_known_gloo = has_gloo;
	for (size_t i = 0; i < COUNT_OF(needs); i++) {
		const struct need *need = &needs[i];

		if ((need->api == API_GLOO && !has_gloo) || find(library, need->name) ||
		    find(library, need->other_form))
			continue;
		torch.has_known_gloo &= need->api != API_GLOO;
		agent_unseen(need->api, "PyTorch %s has internals that are not known, and hides %s",
			     version, need->lack);
	}
}

static bool is_known_release(const char *version)
{
	const long minor = strncmp(version, "2.", 2) ? 0 : strtol(version + 2, NULL, 10);

	return minor >= OLDEST_MINOR && minor <= NEWEST_MINOR;
}

static void look_at_library(const char *version)
{
	const struct hook_library *library = NULL;

	binding_with_lock(find_library, &library);
	check_names(library, version);
	torch.count_elements = find(library, "aoti_torch_get_numel");
	torch.find_type = find(library, "aoti_torch_get_dtype");
	torch.source_of = find(library, "_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv");
	torch.name_of = find(library, GROUP "12getGroupNameB5cxx11Ev")
				?: find(library, GROUP "12getGroupNameEv");
	torch.description_of = find(library, GROUP "12getGroupDescB5cxx11Ev")
				       ?: find(library, GROUP "12getGroupDescEv");
	torch.has_known_layouts = is_known_release(version);
	if (torch.has_known_gloo && (!torch.count_elements || !torch.find_type))
		agent_unseen(API_GLOO, "PyTorch %s does not tell the sizes of tensors", version);
	if (torch.has_known_gloo && !torch.has_known_layouts)
		agent_unseen(
			API_GLOO,
			"PyTorch %s is not among the releases 2.%d to 2.%d, so collectives lack "
			"their roots and reductions",
			version, OLDEST_MINOR, NEWEST_MINOR);
	if (!library || !agent_was_attached())
		return;
	torch.reports_annotations = torch.has_known_layouts && annotations_subscribe(library);
	if (!torch.reports_annotations)
		agent_unseen(API_TORCH, "after an attach, PyTorch %s hides " ANNOTATED, version);
}

static void start(void)
{
	char version[32] = "(of an unknown release)";
	struct python_visit visit;

	if (python_enter(&visit)) {
		const char *text = python_text(python_global("torch.version", "__version__"));

		if (*text)
			snprintf(version, sizeof(version), "%s", text);
		if (!callbacks_install())
			agent_unseen(API_TORCH, "this Python hides the phases gc and compile");
		if (!failure_watch())
			agent_log("this Python will not tell `died` of its exception");
		python_leave(&visit);
	}
	look_at_library(version);
}

struct agent_thread *torch_thread(enum api api)
{
	static _Atomic bool has_begun;
	struct agent_thread *thread = agent_thread();

	if (!thread)
		return NULL;
	/* Another thread cannot wait for it, as it may hold Python's lock. */
	if (caa_unlikely(!is_ready) && !atomic_exchange(&has_begun, true)) {
		const int saved = errno;

		start();
		is_ready = true;
		errno = saved;
	}
	agent_saw_api(api);
	return is_ready ? thread : NULL;
}

int64_t tensor_bytes(void *tensor)
{
	/* By c10::ScalarType, whose numbers are in saved models. The rest have one byte. */
	static const uint8_t sizes[] = {1,  1, 2, 4, 8, 2, 4,	     8,	       4, 8,
					16, 1, 1, 1, 4, 2, [22] = 2, [27] = 2, 4, 8};
	int64_t count = 0;
	int32_t type = 0;

	if (!torch.count_elements || !torch.find_type || torch.count_elements(tensor, &count) ||
	    !count || torch.find_type(tensor, &type))
		return 0;
	return count * ((size_t)type < sizeof(sizes) && sizes[type] ? sizes[type] : 1);
}

int64_t tensors_bytes(const struct vector *tensors)
{
	int64_t bytes = 0;

	for (void **tensor = tensors->begin; tensor < tensors->end; tensor++)
		bytes += tensor_bytes(tensor);
	return bytes;
}
