#include "agent/torch/annotations.h"

#include <string.h>

#include "agent/torch/local.h"
#include "agent/torch/phase.h"
#include "lib/abi/count_of.h"

#define OPEN_MAX 8
#define USER_SCOPE 7

/* A phase is mostly one annotation. FSDP has one before each module's forward, and one after. */
static const struct rule {
	const char *start; /* of the annotation's name */
	enum phase begins, ends;
} rules[] = {
	{"DistributedDataParallel.forward", PHASE_FORWARD, PHASE_FORWARD},
	{"FullyShardedDataParallel.forward", PHASE_FORWARD, PHASE_FORWARD},
	{"DataParallel.forward", PHASE_FORWARD, PHASE_FORWARD},
	{"FSDP::pre_forward", PHASE_FORWARD, PHASE_NONE},
	{"FSDP::post_forward", PHASE_NONE, PHASE_FORWARD},
	{"Optimizer.step#", PHASE_OPTIMIZER, PHASE_OPTIMIZER},
	{"enumerate(DataLoader)#", PHASE_DATA, PHASE_DATA},
};

/* Those of a thread that will end a phase. */
struct annotations {
	const void *records[OPEN_MAX];
	enum phase phases[OPEN_MAX];
	size_t count;
	const char *announced;
	uint32_t epoch;
};
DEFINE_LOCAL(annotations)

static const char *(*name_of_record)(const void *record);

static void begin(struct agent_thread *thread, const char *name, const void *record)
{
	struct annotations *open = own_annotations();

	for (size_t i = 0; thread && open->count < OPEN_MAX && i < COUNT_OF(rules); i++) {
		const struct rule *rule = &rules[i];

		/* A backward pass that computes activations again is no forward pass. */
		if (strncmp(name, rule->start, strlen(rule->start)) != 0 ||
		    ((rule->begins ?: rule->ends) == PHASE_FORWARD && backward_is_running()))
			continue;
		if (rule->begins)
			phase_begin(thread, rule->begins);
		if (rule->ends) {
			open->records[open->count] = record;
			open->phases[open->count++] = rule->ends;
		}
		return;
	}
}

void annotation_announce(const char *name)
{
	own_annotations()->announced = name;
}

void annotation_begin(const void *record)
{
	struct annotations *open = own_annotations();
	const char *name = open->announced;

	open->announced = NULL;
	if (name)
		begin(agent_thread(), name, record);
}

void annotation_end(const void *record)
{
	struct annotations *open = own_annotations();

	if (open->count && open->records[open->count - 1] == record)
		phase_end(agent_thread(), open->phases[--open->count]);
}

__attribute__((used)) static void annotation_reported(const void *record)
{
	if (agent_state == AGENT_TRACED)
		begin(agent_thread(), name_of_record(record), record);
}

/* It returns an empty std::unique_ptr, through an address that C cannot name on every processor. */
#ifdef __x86_64__
static void **on_start(void **result, const void *record)
{
	annotation_reported(record);
	*result = NULL;
	return result;
}
#else
AGENT_LOCAL void on_start(void) __asm__("annotation_starts");
__asm__(".pushsection .text; .balign 4\n"
	"annotation_starts: hint 34; str xzr, [x8]; b annotation_reported\n"
	".popsection");
#endif

bool annotations_subscribe(const struct hook_library *library)
{
	/* As at::RecordFunctionCallback. Its flags follow the scopes, and all stay off. */
	struct callback {
		void *start, *end;
		double probability;
		bool scopes[40];
	};
	uint64_t (*const add)(struct callback) = hook_library_find(
		library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");

	name_of_record = hook_library_find(library, "_ZNK2at14RecordFunction4nameEv");
	if (add && name_of_record)
		add((struct callback){on_start, .probability = 1, .scopes[USER_SCOPE] = true});
	return add && name_of_record;
}
