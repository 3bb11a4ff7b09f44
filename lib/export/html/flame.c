#include <inttypes.h>

#include "lib/export/html/charts.h"

/* A function, as reached through its callers. The key is its caller's address and its name. */
struct frame {
	const struct frame *caller;
	const char *name;
	size_t name_size;
	uint64_t samples;
	size_t index; /* as added, which is after its caller; then as written */
};

static void add_stack(struct map *frames, const char *line, struct buffer *key)
{
	const char *end = memrchr(line, ' ', strcspn(line, "\n"));
	const struct frame *caller = NULL;

	for (const char *name = line; end && name < end;) {
		const char *name_end = memchr(name, ';', (size_t)(end - name)) ?: end;

		key->size = 0;
		buffer_append(key, &caller, sizeof(caller));
		buffer_append(key, name, (size_t)(name_end - name));

		struct frame *frame = map_get(frames, key->data, key->size, sizeof(*frame));

		if (!frame->name)
			*frame = (struct frame){caller, name, (size_t)(name_end - name),
						.index = frames->count};
		frame->samples += strtoull(end, NULL, 10);
		caller = frame;
		name = name_end + 1;
	}
}

/* A caller has at least its callee's samples, so it comes first and is never the one left out. */
static int widest_first(const void *left, const void *right)
{
	const struct frame *a = *(struct frame *const *)left, *b = *(struct frame *const *)right;

	return ORDER(b->samples, a->samples) ?: ORDER(a->index, b->index);
}

bool put_flame(struct sheet *sheet, const char *profile)
{
	struct buffer *out = &sheet->data;
	const size_t start = out->size;
	SCOPED_BUFFER key = {0};
	struct map frames = {0};

	for (const char *line = profile; *line; line = next_line(line))
		add_stack(&frames, line, &key);
	ARRAY_SORT(frames.values, frames.count, widest_first);
	buffer_puts(out, ",\n\"flame\":[");
	for (size_t i = 0; i < frames.count && out->size - start < FLAME_BYTES; i++) {
		struct frame *frame = frames.values[i];

		frame->index = i;
		buffer_printf(out, "%s[%td,%" PRIu64 ",", i ? "," : "",
			      frame->caller ? (ptrdiff_t)frame->caller->index : -1, frame->samples);
		put_json_escaped(
			out, frame->name,
			size_of_characters(frame->name, frame->name_size, NAME_CHARACTERS));
		buffer_putc(out, ']');
	}
	buffer_putc(out, ']');
	map_free(&frames);
	return *profile;
}
