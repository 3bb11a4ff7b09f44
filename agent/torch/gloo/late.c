#include "agent/torch/gloo/late.h"

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/hook/objects.h"
#include "agent/torch/gloo/groups.h"
#include "agent/torch/library.h"
#include "agent/torch/python.h"

#define PATIENCE_NS (2 * NS_PER_S)
#define FILE_INPUT 257 /* Python's name for a text of statements */

/* PyTorch's flight recorder has the latest collectives. This thread is ours, so code may run. */
static const char question[] =
	"import json, sys\n"
	"c10d = sys.modules['torch.distributed.distributed_c10d']\n"
	"dump = sys.modules['torch']._C._distributed_c10d._dump_fr_trace_json\n"
	"groups = {name: group for group, name in list(c10d._pg_names.items())}\n"
	"answer = [(group._backend_id(group.BackendType.GLOO), entry['collective_seq_id'],\n"
	"           entry['profiling_name'][len('gloo:'):], int(entry['retired']))\n"
	"          for entry in json.loads(dump()).get('entries', [])[-256:]\n"
	"          if entry['profiling_name'].startswith('gloo:') and not entry['is_p2p']\n"
	"          and (group := groups.get(entry['process_group'][0]))]\n";

static struct wait_target under_way;
static _Atomic uint32_t answers; /* futex: counts them, and publishes `under_way` */

static void take_entry(const struct agent_thread *thread, python_object *entry)
{
	struct group *group = group_of((void *)python_number(python.PyTuple_GetItem(entry, 0)));
	const uint64_t seq = (uint64_t)python_number(python.PyTuple_GetItem(entry, 1));
	const uint32_t name = agent_name(python_text(python.PyTuple_GetItem(entry, 2)));
	struct shared_comm *shared = group ? group_shared(group, thread) : NULL;

	if (!shared || shared->entered >= seq)
		return;
	agent_comm_enter(shared, seq, name);
	if (!python_number(python.PyTuple_GetItem(entry, 3)))
		under_way = (struct wait_target){TARGET_COLLECTIVE, name, -1, 0, group->id, seq};
}

static void *ask(void *unused)
{
	python_object *(*const run)(const char *, int, python_object *, python_object *, void *) =
		any_export("PyRun_StringFlags");
	const struct agent_thread *thread = torch_thread(API_TORCH);
	struct python_visit visit;

	under_way = (struct wait_target){0};
	if (thread && torch.has_known_gloo && run && python_enter(&visit)) {
		python_object *globals = python.Py_BuildValue("{}");
		python_object *result =
			globals ? run(question, FILE_INPUT, globals, globals, NULL) : NULL;
		python_object *answer =
			result ? python.PyDict_GetItemString(globals, "answer") : NULL;

		python.PyErr_Clear();
		for (ssize_t i = 0; answer && i < python.PyList_Size(answer); i++)
			take_entry(thread, python.PyList_GetItem(answer, i));
		python_drop(&result);
		python_drop(&globals);
		python_leave(&visit);
	}
	futex_bump(&answers);
	return unused;
}

struct wait_target torch_attach_late(void)
{
	const uint32_t seen = answers;
	pthread_t asker;

	if (!any_export(RECORD_END) || agent_spawn(&asker, "gputrace-torch", ask, NULL))
		return (struct wait_target){0};
	pthread_detach(asker);
	return await_change(&answers, seen, PATIENCE_NS) ? under_way : (struct wait_target){0};
}
