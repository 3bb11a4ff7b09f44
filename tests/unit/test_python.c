/* The reader of Python's frames, on made-up memory and made-up native stacks. */
#include <stdio.h>
#include <unistd.h>

#include "fs/inspect/python/codes.h"
#include "fs/inspect/python/python.h"
#include "fs/inspect/python/threads.h"
#include "lib/abi/python/lines.h"
#include "lib/abi/python/names.h"
#include "lib/base/memory.h"
#include "tests/unit/chance.h"
#include "tests/unit/unit.h"

#define LOOP 0x1100
#define INTERPRETER 0x1800
#define ELSEWHERE 0x9000

static struct interpreter interpreter;

const struct interpreter *python_interpreter(const struct python *python)
{
	(void)python;
	return &interpreter;
}

static void use_version(unsigned minor)
{
	static const uint64_t runtime[RUNTIME_WORDS];

	interpreter = (struct interpreter){.pid = getpid(),
					   .code_type = 0xc0de,
					   .start = 0x1000,
					   .end = 0x2000,
					   .loop_start = LOOP,
					   .loop_end = LOOP + 1};
	assert_int_equal(layout_find(&interpreter.layout, 0x030000f0 | minor << 16, runtime),
			 LAYOUT_FOUND);
}

TEST(an_unknown_version_is_refused)
{
	uint64_t words[RUNTIME_WORDS] = {0, 0x030d01f0};
	struct layout layout;

	memcpy(words, "xdebugpy", 8);
	memset(words + 3, 0x7f, sizeof(words) - 24);
	assert_int_equal(layout_find(&layout, 0x036300f0, words), LAYOUT_OF_OTHER_VERSION);
	assert_int_equal(layout_find(&layout, 0x030e00b1, words), LAYOUT_OF_PREVIEW);
	assert_int_equal(layout_find(&layout, 0x030b00c1, words), LAYOUT_FOUND);
	assert_int_equal(layout_find(&layout, words[1], words), LAYOUT_UNUSUAL);
}

TEST(a_str_becomes_utf8_or_a_file_s_bytes)
{
	const uint32_t points[] = {'a', 0xe9, 0x95a2, 0x1f40d, 0xdcff, 0xd800, 0, 0x110000};
	char out[COUNT_OF(points) * UTF8_BYTES_MAX + 1];

	name_to_utf8(out, points, COUNT_OF(points), 4);
	assert_string_equal(out, "aé関🐍\xff\ufffd\ufffd\ufffd");
}

TEST(libraries_are_not_the_user_s_own)
{
	assert_true(name_is_own_file("train.py"));
	assert_true(name_is_own_file("/home/u/lib/python3.11-port/a.py"));
	assert_true(name_is_own_file("/home/u/my-site-packages/a.py"));
	assert_true(name_is_own_file("<string>"));
	assert_false(name_is_own_file("/usr/lib64/python3.9/asyncio/events.py"));
	assert_false(name_is_own_file("/opt/conda/lib/python3.14t/threading.py"));
	assert_false(name_is_own_file("/usr/lib/python3/dist-packages/mpi4py/run.py"));
	assert_false(name_is_own_file("/opt/env/bin/torchrun"));
	assert_false(name_is_own_file("<pyopencl invoker>"));
	assert_false(name_is_own_file("<frozen importlib._bootstrap>"));
}

static uint64_t memory[1024];

static uint64_t put(size_t object, uint64_t offset, uint64_t value)
{
	memcpy((char *)&memory[object * 32] + offset, &value, sizeof(value));
	return (uint64_t)&memory[object * 32];
}

enum {
	STATE,
	FRAME,
	CODE,
	NAME,
	FILE_NAME,
	LINES
};

/* Of 3.9: a thread in line 7 of `f`. Returns its state. */
static uint64_t make_thread(void)
{
	const struct layout *layout = &interpreter.layout;

	use_version(9);
	memset(memory, 0, sizeof(memory));
	for (size_t text = NAME; text <= FILE_NAME; text++) {
		put(text, layout->text.length, 1);
		put(text, layout->text.state, 0xe4);
	}
	put(LINES, layout->object.size, 2);
	put(CODE, layout->object.type, interpreter.code_type);
	put(CODE, layout->code.name, put(NAME, layout->text.ascii_data, 'f'));
	put(CODE, layout->code.file, put(FILE_NAME, layout->text.ascii_data, 'x'));
	put(CODE, layout->code.lines, put(LINES, layout->bytes.data, 0x0200));
	put(FRAME, layout->frame.code, put(CODE, layout->code.first_line, 5));
	return put(STATE, layout->thread.frame, put(FRAME, 0, 1));
}

static const char *innermost(struct codes *codes, struct trail *trail, uint64_t state)
{
	static struct chain chain;
	static char text[64];
	struct code_place place;

	chain.depth = 0;
	chain.lacks_outer = false;
	trail_begin(trail, interpreter.pid);
	if (!chain_walk(&chain, &interpreter, trail, state) || !chain.depth)
		return "no frame";
	codes_load(codes, &interpreter, &chain);
	if (!codes_place(codes, chain.frames, &place) || !place.function)
		return "no code";
	snprintf(text, sizeof(text), "%.20s %.20s:%d", place.function, place.file, place.line);
	return text;
}

TEST(other_code_at_the_same_addresses_is_noticed)
{
	const struct layout *layout = &interpreter.layout;
	const uint64_t thread = make_thread();
	struct codes codes = {0};
	struct trail trail = {0};

	assert_string_equal(innermost(&codes, &trail, thread), "f x:7");
	put(NAME, layout->text.ascii_data, 'g');
	assert_string_equal(innermost(&codes, &trail, thread), "g x:7");
	put(FILE_NAME, layout->text.ascii_data, 'y');
	assert_string_equal(innermost(&codes, &trail, thread), "g y:7");
	put(LINES, layout->bytes.data, 0x0300);
	assert_string_equal(innermost(&codes, &trail, thread), "g y:8");
	put(CODE, layout->code.name, 8);
	assert_string_equal(innermost(&codes, &trail, thread), "no code");
	put(FRAME, layout->frame.previous, put(FRAME, 0, 1));
	assert_string_equal(innermost(&codes, &trail, thread), "no frame");
	codes_free(&codes);
	trail_free(&trail);
}

TEST(garbage_ends_every_walk)
{
	struct thread_states states = {0};
	struct codes codes = {0};
	struct trail trail = {0};
	size_t refused = 0, read = 0;

	for (int round = 0; round < 3000; round++) {
		const uint64_t thread = make_thread();

		if (round % 2)
			use_version(10 + (unsigned)below(3));
		for (uint64_t left = below(round % 2 ? 400 : 20); left; left--)
			memory[below(32 * (LINES + 1))] = below(4)
								  ? (uint64_t)&memory[32 * below(8)]
							  : below(2) ? below(300)
								     : below(UINT64_MAX);
		interpreter.runtime = thread;
		thread_states_find(&states, &interpreter);

		const char *found = innermost(&codes, &trail, thread);

		refused += !strncmp(found, "no ", 3);
		read += !strcmp(found, "f x:7");
	}
	assert_true(refused > 100 && read > 100);
	thread_states_free(&states);
	codes_free(&codes);
	trail_free(&trail);
}

TEST(instructions_without_a_line_have_none)
{
	const struct line_table runs = {10, 3, (const uint8_t[]){2, 1, 2, 0x80, 2, 0xfe}, 6};
	const struct line_table entries = {11, 3, (const uint8_t[]){0xf8, 0xe8, 0x03, 0xf0, 0x7f},
					   5};

	assert_int_equal(line_table_find(&runs, 0), 4);
	assert_int_equal(line_table_find(&runs, 2), 0);
	assert_int_equal(line_table_find(&runs, 4), 2);
	assert_int_equal(line_table_find(&runs, 6), 0);
	assert_int_equal(line_table_find(&entries, -2), 3);
	assert_int_equal(line_table_find(&entries, 0), 0);
	assert_int_equal(line_table_find(&entries, 2), 2);
	assert_int_equal(line_table_find(&entries, 4), 0); /* its number is cut short */
}

TEST(only_what_two_walks_agree_on_is_kept)
{
	static struct chain first = {.depth = 3}, later;

	for (size_t i = 0; i < first.depth; i++)
		first.frames[i] = (struct chain_frame){.address = 3 - i, .code = 10 + i};
	later = first;
	assert_true(chain_keep_common(&first, &later));
	later.frames[0].offset = 2;
	assert_true(chain_keep_common(&first, &later));
	assert_int_equal(first.depth, 3);
	later.frames[1].offset = 6;
	assert_false(chain_keep_common(&first, &later));
	assert_int_equal(first.depth, 2);
	later.frames[1].code = 40;
	assert_false(chain_keep_common(&first, &later));
	assert_true(first.depth == 1 && first.frames[0].address == 1);
}

/* A callback from a library, which `step` called. */
static struct native_frame native[9];
static struct python_stack stack;

static void make_stacks(bool has_anchors)
{
	const struct native_frame frames[] = {
		{ELSEWHERE, 100, "futex"},
		{INTERPRETER, 200, "take_gil"},
		{LOOP, 300, ""},
		{INTERPRETER, 700, ""},
		{ELSEWHERE, 800, "solve"},
		{INTERPRETER, 900, "cfunction_call"},
		{LOOP, 1000, ""},
		{INTERPRETER, 1400, "main"},
		{ELSEWHERE, 1500, "start"},
	};

	use_version(11);
	memcpy(native, frames, sizeof(native));
	stack = (struct python_stack){.depth = 3};
	stack.frames[0] = (struct python_frame){
		.function = "callback", .is_entry = true, .anchor = has_anchors ? 350 : 0};
	stack.frames[1].function = "step";
	stack.frames[2] = (struct python_frame){
		.function = "<module>", .is_entry = true, .anchor = has_anchors ? 1050 : 0};
}

static const char *woven_with(size_t native_depth)
{
	static char text[256];
	struct woven_frame woven[16];
	const size_t count = python_weave(NULL, &stack, native, native_depth, woven);
	char *at = text;

	for (size_t i = 0; i < count; i++)
		at += sprintf(at, i ? " %s" : "%s",
			      woven[i].python ? woven[i].python->function
					      : native[woven[i].native].function);
	return text;
}

#define WHOLE "futex take_gil callback solve step <module> start"

TEST(frames_take_the_place_of_the_interpreter_s)
{
	for (int has_anchors = 0; has_anchors < 2; has_anchors++) {
		make_stacks(has_anchors);
		assert_string_equal(woven_with(9), WHOLE);
		assert_string_equal(woven_with(5), "futex take_gil callback solve step <module>");
		assert_string_equal(woven_with(0), "callback step <module>");
		native[2].pc = INTERPRETER; /* on a rare path */
		assert_string_equal(woven_with(9), WHOLE);
	}
}

TEST(a_call_whose_frames_are_unknown_takes_no_others)
{
	for (int has_anchors = 0; has_anchors < 2; has_anchors++) {
		make_stacks(has_anchors);
		memmove(stack.frames, stack.frames + 1, --stack.depth * sizeof(*stack.frames));
		assert_string_equal(woven_with(9), "futex take_gil solve step <module> start");
	}
}

TEST(an_embedding_program_keeps_its_own_frames)
{
	make_stacks(true);
	interpreter.shares_file = true;
	native[3].function = "_PyObject_Call";
	assert_string_equal(woven_with(9),
			    "futex take_gil callback solve step <module> main start");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unknown_version_is_refused),
		cmocka_unit_test(a_str_becomes_utf8_or_a_file_s_bytes),
		cmocka_unit_test(libraries_are_not_the_user_s_own),
		cmocka_unit_test(other_code_at_the_same_addresses_is_noticed),
		cmocka_unit_test(garbage_ends_every_walk),
		cmocka_unit_test(instructions_without_a_line_have_none),
		cmocka_unit_test(only_what_two_walks_agree_on_is_kept),
		cmocka_unit_test(frames_take_the_place_of_the_interpreter_s),
		cmocka_unit_test(a_call_whose_frames_are_unknown_takes_no_others),
		cmocka_unit_test(an_embedding_program_keeps_its_own_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
