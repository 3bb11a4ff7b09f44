#include "lib/abi/python/layout.h"

#include <string.h>

#include "lib/abi/count_of.h"

#define CANDIDATE 0xc
#define FINAL 0xf

#define OBJECTS .object = {.type = 8, .size = 16}, .bytes = {.data = 32}
#define TEXTS(ascii, other)             \
	.text = {.length = 16,          \
		 .state = 32,           \
		 .ascii_data = (ascii), \
		 .other_data = (other), \
		 .kind_shift = 2}

static const struct layout fixed_layouts[] = {
	{
		.minor = 9,
		.runtime = {.interpreters = 32},
		.interpreter = {.next = 0, .threads = 8},
		.thread = {.next = 8, .frame = 24, .pthread = 176},
		.frame = {.previous = 24, .code = 32, .instruction = 104},
		.code = {.first_line = 40, .file = 104, .name = 112, .lines = 120},
		OBJECTS,
		TEXTS(48, 72),
	},
	{
		.minor = 10,
		.runtime = {.interpreters = 32},
		.interpreter = {.next = 0, .threads = 8},
		.thread = {.next = 8, .frame = 24, .call = 48, .pthread = 176},
		.call = {.previous = 8},
		.frame = {.previous = 24, .code = 32, .instruction = 96},
		.code = {.first_line = 40, .file = 104, .name = 112, .lines = 120},
		OBJECTS,
		TEXTS(48, 72),
	},
	{
		.minor = 11,
		.runtime = {.interpreters = 40},
		.interpreter = {.next = 0, .threads = 16},
		.thread = {.next = 8, .call = 56, .pthread = 152, .tid = 160},
		.call = {.frame = 8, .previous = 16},
		.frame = {.previous = 48, .code = 32, .instruction = 56, .is_entry = 68},
		.code = {.first_line = 72,
			 .file = 112,
			 .name = 128,
			 .lines = 136,
			 .instructions = 184},
		OBJECTS,
		TEXTS(48, 72),
	},
	{
		.minor = 12,
		.runtime = {.interpreters = 40},
		.interpreter = {.next = 0, .threads = 72},
		.thread = {.next = 8, .call = 56, .pthread = 136, .tid = 144},
		.call = {.frame = 0, .previous = 8},
		.frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70},
		.code = {.first_line = 68,
			 .file = 112,
			 .name = 128,
			 .lines = 136,
			 .instructions = 192},
		OBJECTS,
		TEXTS(40, 56),
	},
};

/*
 * From 3.13 on, _PyRuntime begins with _Py_DebugOffsets: words that hold the offsets, in groups.
 * Each version adds words. This says at which word each group's first offset that we need is.
 */
static const struct published {
	unsigned minor;
	size_t thread, frame, code, type, bytes, text;
	bool has_copies; /* if it is free-threaded */
} published_layouts[] = {
	{.minor = 13, .thread = 21, .frame = 29, .code = 35, .type = 45, .bytes = 65, .text = 68},
	{.minor = 14,
	 .thread = 24,
	 .frame = 32,
	 .code = 40,
	 .type = 51,
	 .bytes = 75,
	 .text = 78,
	 .has_copies = true},
};

#define PUBLISHED_COOKIE "xdebugpy"

static struct layout from_published(const struct published *at, const uint64_t *words)
{
	const uint64_t *thread = words + at->thread, *frame = words + at->frame;
	const uint64_t *code = words + at->code, *text = words + at->text;
	const bool has_copies = at->has_copies && words[2];

	return (struct layout){
		.minor = at->minor,
		.runtime = {.interpreters = words[5]},
		.interpreter = {.next = words[8], .threads = words[9]},
		.thread = {.next = thread[0],
			   .frame = thread[2],
			   .pthread = thread[3],
			   .tid = thread[4]},
		.frame = {.previous = frame[0],
			  .code = frame[1],
			  .instruction = frame[2],
			  .owner = frame[4],
			  .copy = has_copies ? frame[6] : 0},
		.code = {.file = code[0],
			 .name = code[2],
			 .lines = code[3],
			 .first_line = code[4],
			 .instructions = code[8],
			 .copies = has_copies ? code[9] : 0},
		.object = {.type = words[at->type], .size = words[at->bytes]},
		.bytes = {.data = words[at->bytes + 1]},
		/* The same builds give `interned`, which comes before the kind, a whole byte. */
		.text = {.state = text[0],
			 .length = text[1],
			 .ascii_data = text[2],
			 .other_data = text[2] + 16,
			 .kind_shift = has_copies ? 8 : 2},
	};
}

/* They come from the target, and are used as indexes into our copies of its objects. */
static bool is_sane(const struct layout *layout)
{
	const uint64_t offsets[] = {
		layout->thread.next,	   layout->thread.frame,      layout->thread.pthread,
		layout->thread.tid,	   layout->frame.previous,    layout->frame.code,
		layout->frame.instruction, layout->frame.owner,	      layout->frame.copy,
		layout->code.lines,	   layout->code.instructions, layout->code.copies,
		layout->bytes.data,	   layout->text.ascii_data,   layout->text.other_data,
		layout->object.size,	   layout->text.state,
	};

	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		if (offsets[i] > OBJECT_BYTES_MAX - 8)
			return false;
	return layout->object.type < layout->object.size &&
	       layout->object.size + 8 <= layout->bytes.data &&
	       layout->object.size < layout->code.first_line &&
	       layout->code.first_line < layout->code.file &&
	       layout->code.file < layout->code.name && layout->code.name < layout->code.lines &&
	       layout->text.length < layout->text.state &&
	       layout->text.state + 8 <= layout->text.ascii_data;
}

enum layout_verdict layout_find(struct layout *layout, uint64_t version,
				const uint64_t runtime[RUNTIME_WORDS])
{
	const uint64_t major = version >> 24, minor = version >> 16 & 0xff,
		       level = version >> 4 & 0xf;

	/* A version's structures are settled by its first candidate, and its words by its release.
	 */
	for (size_t i = 0; major == 3 && i < COUNT_OF(fixed_layouts); i++)
		if (minor == fixed_layouts[i].minor) {
			*layout = fixed_layouts[i];
			return level >= CANDIDATE ? LAYOUT_FOUND : LAYOUT_OF_PREVIEW;
		}
	for (size_t i = 0; major == 3 && i < COUNT_OF(published_layouts); i++)
		if (minor == published_layouts[i].minor) {
			*layout = from_published(&published_layouts[i], runtime);
			if (level != FINAL)
				return LAYOUT_OF_PREVIEW;
			return !memcmp(runtime, PUBLISHED_COOKIE, sizeof(*runtime)) &&
					       runtime[1] == version && is_sane(layout)
				       ? LAYOUT_FOUND
				       : LAYOUT_UNUSUAL;
		}
	return LAYOUT_OF_OTHER_VERSION;
}
