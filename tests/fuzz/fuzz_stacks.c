/* What an inspector, another node or an archive says of stacks: a set, an order, or samples. */
#include "lib/stacks/orders.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/chance.h"

static void make_set(struct stack_set *set)
{
	struct process_info processes[MADE_PROCESSES];

	make_processes(processes, &set->names);
	for (size_t i = 1; i < MADE_PROCESSES; i++) {
		struct process_stacks *process = ARRAY_PUSH(set->processes, set->process_count);

		*process = (struct process_stacks){processes[i], !below(4),
						   .problem = any_name(&set->names)};

		struct thread_stack *thread = ARRAY_PUSH(process->threads, process->thread_count);

		*thread = (struct thread_stack){1, below(2), below(2), .name = process->problem};
		for (uint64_t left = below(4); left; left--)
			*ARRAY_PUSH(thread->frames, thread->depth) = (struct stack_frame){
				any_name(&set->names), any_name(&set->names), FRAME_OWN};
	}
}

void fuzz_set_up(void)
{
	struct buffer seed = {0};

	for (int i = 0; i < 8; i++) {
		struct stacks_order order = {.period_ns = 1000};

		make_set(&order.subjects);
		stacks_encode(&order.subjects, &seed);
		add_seed(&seed);
		stacks_order_put(&seed, &order);
		add_seed(&seed);
		stacks_order_free(&order);
	}
	sample_run_put(&seed, &(struct sample_run){1, .count = 1, .stack = "a;b", "b", "c:1", "b"});
	add_seed(&seed);
}

void fuzz_one(struct reader in)
{
	struct stack_set set = {0}, copy = {0};
	struct stacks_order order;
	struct stack_frame frames[3];
	struct sample_run run;
	struct reader again = in;
	struct buffer text = {0};

	stacks_merge(&set, in.at, reader_left(&in));
	stacks_encode(&set, &text);
	REQUIRE(!stacks_merge(&copy, text.data, text.size));
	text.size = 0;
	stacks_render(&set, &text);
	check_text(&text);
	for (size_t i = 0; i < set.process_count; i++)
		stacks_own_frames(&set, set.processes[i].info.key, 0, frames, COUNT_OF(frames));
	stacks_free(&set);
	stacks_free(&copy);

	stacks_order_get(&again, &order);
	stacks_order_free(&order);

	const size_t size = reader_left(&in);

	sample_run_get(&in, &run);
	REQUIRE(in.failed ||
		strlen(run.stack) + strlen(run.name) + strlen(run.site) + strlen(run.function) <
			size);
}
