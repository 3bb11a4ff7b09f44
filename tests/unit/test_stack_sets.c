/* Merging and ordering stacks, and carrying them between nodes. */
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/stacks/stacks.h"
#include "tests/unit/unit.h"

/* Frames are letters, innermost first: a capital is the program's own, and r to z a runtime's. */
static struct process_stacks *add(struct stack_set *set, int32_t rank, bool is_main,
				  bool is_running, const char *frames)
{
	struct process_stacks *process = ARRAY_PUSH(set->processes, set->process_count);

	*process = (struct process_stacks){{set->process_count, 0, rank, 100 + rank,
					    name_pool_text(&set->names, "n"), &name_empty},
					   .problem = &name_empty};

	struct thread_stack *thread = ARRAY_PUSH(process->threads, process->thread_count);

	*thread = (struct thread_stack){7, is_main, is_running, .is_unread = !*frames,
					.name = name_pool_text(&set->names, "t\n")};
	for (; *frames; frames++)
		*ARRAY_PUSH(thread->frames, thread->depth) = (struct stack_frame){
			name_pool_add(&set->names, frames, 1), name_pool_text(&set->names, "f.c:1"),
			*frames < 'a'	 ? FRAME_OWN
			: *frames >= 'r' ? FRAME_RUNTIME
					 : FRAME_OTHER};
	return process;
}

static void fill(struct stack_set *set)
{
	add(set, 0, false, false, "a");
	add(set, 0, true, true, "xsrM");
	add(set, 1, true, true, "aysrM");
	add(set, 3, true, true, "zsrM");
	add(set, 2, true, false, "bsrM");
	add(set, 2, true, false, "L")->is_helper = true;
	add(set, 1, false, true, "a");
	add(set, 4, true, false, "")->problem = name_pool_text(&set->names, "it is closed");
	buffer_puts(&set->caveats, "Node \033 is away.\n");
}

static const char rendered[] = "ranks 2 (main thread, pid 102 on n; blocked)\n"
			       "  b (f.c:1)\n  s (f.c:1)\n  r (f.c:1)\n  M (f.c:1)\n\n"
			       "ranks 4 (main thread, pid 104 on n; not read, see below)\n\n"
			       "ranks 0-1,3 (main threads; running; they differ further in)\n"
			       "  s (f.c:1)\n  r (f.c:1)\n  M (f.c:1)\n\n"
			       "ranks 2 (helper process \"t\\n\", pid 102 on n; blocked)\n"
			       "  L (f.c:1)\n\n"
			       "ranks 0-1 (2 threads \"t\\n\")\n"
			       "  a (f.c:1)\n\n"
			       "Rank 4: it is closed.\n\n"
			       "Node \\x1b is away.\n";

TEST(spinning_ranks_merge_but_one_blocked_in_the_same_call_stands_out)
{
	struct stack_set set = {0};
	SCOPED_BUFFER text = {0};
	struct stack_frame own[2];

	fill(&set);
	stacks_render(&set, &text);
	assert_string_equal(buffer_text(&text), rendered);
	assert_int_equal(stacks_own_frames(&set, 2, 0, own, 2), 1);
	assert_string_equal(own->function->text, "M");
	assert_int_equal(stacks_own_frames(&set, 2, 8, own, 2), 0);
	stacks_free(&set);
}

TEST(a_set_comes_back_whole_and_damage_does_no_harm)
{
	struct stack_set set = {0};
	SCOPED_BUFFER bytes = {0}, text = {0};

	fill(&set);
	stacks_encode(&set, &bytes);
	stacks_free(&set);
	assert_int_equal(stacks_merge(&set, bytes.data, bytes.size), 0);
	stacks_render(&set, &text);
	assert_string_equal(buffer_text(&text), rendered);
	for (size_t at = 0; at < bytes.size; at++) {
		stacks_free(&set);
		assert_int_equal(stacks_merge(&set, bytes.data, at), -EBADMSG);
		for (int bit = 0; bit < 8; bit++) {
			bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
			stacks_merge(&set, bytes.data, bytes.size);
			bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
		}
		stacks_render(&set, &text);
	}
	stacks_free(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spinning_ranks_merge_but_one_blocked_in_the_same_call_stands_out),
		cmocka_unit_test(a_set_comes_back_whole_and_damage_does_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
