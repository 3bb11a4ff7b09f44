/* The hooks that begin and end phases. */
#include "agent/torch/annotations.h"
#include "agent/torch/guard.h"
#include "agent/torch/library.h"
#include "agent/torch/phase.h"

static void *before_annotation(const uintptr_t *arguments)
{
	if (torch_thread(API_TORCH) && !torch.reports_annotations)
		annotation_announce(*(const char *const *)arguments[AFTER_RESULT]);
	return NULL;
}

static void *before_record(const uintptr_t *arguments)
{
	annotation_begin((const void *)arguments[0]);
	/* After an attach, this may be the only hook that a program passes. */
	if (agent_state == AGENT_TRACED)
		torch_thread(API_TORCH);
	return NULL;
}

static void *before_record_ends(const uintptr_t *arguments)
{
	annotation_end((const void *)arguments[0]);
	return NULL;
}

HOOK_MANGLED(&torch_preludes, ANNOTATE_NEW, before_annotation);
HOOK_MANGLED(&torch_preludes, ANNOTATE_OLD, before_annotation);
HOOK_MANGLED(&torch_preludes, RECORD_NEW, before_record);
HOOK_MANGLED(&torch_preludes, RECORD_END, before_record_ends);

/* Autograd numbers each operation that it will have to differentiate. */
static void *before_numbering(const uintptr_t *arguments)
{
	(void)arguments;
	phase_note_differentiable();
	return NULL;
}

HOOK_MANGLED(&torch_preludes, "_ZN2at15sequence_number17get_and_incrementEv", before_numbering);

static void *before_writing(const uintptr_t *arguments)
{
	(void)arguments;
	phase_begin(torch_thread(API_TORCH), PHASE_CHECKPOINT);
	return NULL;
}

/* Also its destructor calls it, if the writing has failed. */
static void *before_last_write(const uintptr_t *arguments)
{
	(void)arguments;
	phase_abandon(agent_thread(), PHASE_CHECKPOINT);
	return NULL;
}

HOOK_MANGLED(&torch_preludes, WRITER_SETUP STRING, before_writing);
HOOK_MANGLED(&torch_preludes, WRITER_SETUP OLD_STRING, before_writing);
HOOK_MANGLED(&torch_preludes, WRITER_END, before_last_write);
HOOK_MANGLED(&torch_preludes, WRITER "D1Ev", before_last_write);

/* Fits both forms: the second has one more flag. It returns a std::vector, which may be moved. */
typedef struct vector engine_execute(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
				     uintptr_t, uintptr_t, uintptr_t);

struct pass {
	struct guard guard;
	engine_execute *real;
	uintptr_t arguments[8];
	struct vector result;
};

static void run_pass(struct guard *guard)
{
	struct pass *pass = (struct pass *)guard;
	const uintptr_t *a = pass->arguments;

	pass->result = pass->real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static void end_pass(struct guard *guard)
{
	(void)guard;
	phase_end(agent_thread(), PHASE_BACKWARD);
}

static struct vector execute(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
			     uintptr_t f, uintptr_t g, uintptr_t h)
{
	struct pass pass = {{run_pass, end_pass, NULL},
			    hook_door(API_TORCH)->real,
			    .arguments = {a, b, c, d, e, f, g, h}};
	struct agent_thread *thread = torch_thread(API_TORCH);

	phase_begin(thread, PHASE_BACKWARD);
	guard_run(&pass.guard);
	end_pass(&pass.guard);
	return pass.result;
}

HOOK_MANGLED(&torch_wrappers, ENGINE_EXECUTE, execute);
HOOK_MANGLED(&torch_wrappers, ENGINE_EXECUTE "b", execute);
