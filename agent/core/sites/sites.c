#include "agent/core/sites/sites.h"

#include "agent/core/base/names.h"
#include "agent/core/session/link.h"
#include "agent/core/session/pages.h"
#include "agent/core/sites/script.h"
#include "agent/core/sites/shortcut.h"
#include "lib/abi/sites.h"

#define STEPS_MAX 128

/* The value of a struct code, unless it is the program's own: then that is its place. */
#define CODE_UNJUDGED UINT32_MAX
#define CODE_RUNTIMES (UINT32_MAX - 1)
#define CODE_INTERPRETERS (UINT32_MAX - 2)

struct code {
	struct site_entry entry;
	struct frame_rule rule;
	uint32_t image;
	uintptr_t base;
	struct interpreter *interpreter;
};

struct known_image {
	struct site_entry entry;
	struct interpreter *interpreter; /* or NULL */
};

/* The frames that may yet prove to be the program's own. */
struct path {
	struct code *frames[PLACE_FRAMES];
	uint32_t count;
	uint32_t line; /* of the script that they were called from, or NAME_NONE */
	uint64_t hash;
};

struct interpreter *(*agent_find_interpreter)(const struct image *image, const char *path);

/* NULL if the table is full. */
static const struct known_image *know_image(const struct image *image)
{
	const uintptr_t key = (uintptr_t)image->segments;
	const struct site_entry *found = site_find(key, TAG_IMAGE);

	if (found)
		return (const struct known_image *)found;

	struct known_image known = {.entry = {key, TAG_IMAGE, image_name(image), NULL}};

	if (known.entry.value == NAME_NONE)
		return NULL;
	if (agent_find_interpreter)
		known.interpreter =
			agent_find_interpreter(image, agent_name_text(known.entry.value));
	return (const struct known_image *)site_add(&known.entry, sizeof(known));
}

/* NULL if the table is full. Code that was made at run time is the program's, and has no place. */
static __attribute__((cold, noinline)) struct code *learn_code(uintptr_t address)
{
	struct code code = {.entry = {address, TAG_CODE, NAME_NONE, NULL}};
	struct image image;
	const int saved = errno;

	if (site_table_is_full())
		return NULL;
	hide_from_msan(true);
	if (image_find(address - 1, &image)) {
		const bool is_agents = image_bytes_at(&image, (uintptr_t)learn_code);
		const struct known_image *known = is_agents ? NULL : know_image(&image);

		if (is_agents || is_frameworks_file(image.path)) {
			code.entry.value = CODE_RUNTIMES;
		} else if (known) {
			code.image = known->entry.value;
			code.interpreter = known->interpreter;
			code.entry.value = known->interpreter ? CODE_INTERPRETERS : CODE_UNJUDGED;
		}
		code.rule = cfi_rule(&image, address);
		code.base = image.base;
	}

	struct code *added = (struct code *)site_add(&code.entry, sizeof(code));

	hide_from_msan(false);
	errno = saved;
	return added;
}

static __attribute__((cold, noinline)) uint32_t learn_place(const struct path *path)
{
	char text[PLACE_FRAMES * (sizeof("ffffff") + HEX_WORD_BYTES)], *end = text;
	const int saved = errno;

	for (uint32_t i = 0; i < path->count; i++)
		end = write_hex(write_hex(end, path->frames[i]->image),
				path->frames[i]->entry.key - path->frames[i]->base);
	if (path->line)
		end = write_hex(end, path->line);
	end[-1] = '\0';
	agent_wrote(text, sizeof(text));

	const uint32_t place =
		site_remember(path->hash, TAG_PATH, agent_name_of_kind(NAME_PLACE, text));

	/* Calls cost more until the answer comes, and the files may soon be deleted. */
	if (place)
		link_nudge();
	errno = saved;
	return place;
}

/* So that one site that makes up names for ever leaves room for the others. */
static bool has_room(uint32_t place)
{
	struct site_entry *uses = site_find(place, TAG_USES);

	if (site_table_is_full() || (uses && uses->value > LIMIT_NAMES_AT_SITE))
		return false;
	if (!uses)
		return site_remember(place, TAG_USES, 1);
	if (uses->value++ < LIMIT_NAMES_AT_SITE)
		return true;
	agent_log("one site has used over %d names; its further names have no site",
		  LIMIT_NAMES_AT_SITE);
	return false;
}

static __attribute__((cold, noinline)) uint32_t learn_sited(uint32_t name, uint32_t place)
{
	char text[2 * HEX_WORD_BYTES];
	const int saved = errno;
	uint32_t sited = NAME_NONE;

	write_hex(write_hex(text, name), place)[-1] = '\0';
	agent_wrote(text, sizeof(text));
	if (place && has_room(place))
		sited = site_remember(place, name, agent_name_of_kind(NAME_SITED, text));
	errno = saved;
	return sited ? sited : name;
}

/* `key` stands for the place, and makes the next look-up a direct one. */
static uint32_t sited_at(uint32_t name, uint32_t place, uintptr_t key)
{
	const struct site_entry *known = site_find(place, name);
	const uint32_t sited = known ? known->value : learn_sited(name, place);

	if (key != place && sited != name && !site_table_is_full()) {
		const int saved = errno;

		site_remember(key, name, sited);
		errno = saved;
	}
	return sited;
}

/* The own frame keeps this place, so that a name's id does not change with the answer. */
static void take_answer(const struct path *path, uint32_t place)
{
	const uint32_t answer =
		atomic_load_explicit(&pages_answers()[place % PLACE_ANSWERS], memory_order_relaxed);
	const uint32_t depth = answer - place_answer(place, 0);

	for (uint32_t i = 0; depth <= path->count && i <= depth && i < path->count; i++)
		atomic_compare_exchange_strong(&path->frames[i]->entry.value,
					       &(uint32_t){CODE_UNJUDGED},
					       i < depth ? CODE_RUNTIMES : place);
}

AGENT_INLINE struct code *code_at(uintptr_t address)
{
	struct code *code = (struct code *)site_find(address, TAG_CODE);

	return caa_likely(code) ? code : learn_code(address);
}

static __attribute__((noinline)) uint32_t sited_by_path(uint32_t name, struct stack_cursor at)
{
	struct path path;

	path.count = 0;
	path.line = NAME_NONE;
	path.hash = 0;
	for (unsigned steps = 0; steps < STEPS_MAX && path.count < PLACE_FRAMES; steps++) {
		struct code *code = code_at(at.return_address);
		const uint32_t verdict = code ? code->entry.value : NAME_NONE;

		if (verdict == CODE_INTERPRETERS) {
			path.line = code->interpreter->find_line(code->interpreter);
			path.hash += path.line;
		} else if (verdict != NAME_NONE && verdict != CODE_RUNTIMES) {
			path.frames[path.count++] = code;
			path.hash = (path.hash ^ path.hash >> 29 ^ at.return_address) *
				    UINT64_C(0xbf58476d1ce4e5b9);
		}
		if (verdict < CODE_RUNTIMES || !stack_step(&at, &code->rule))
			break;
	}

	const struct site_entry *known = site_find(path.hash, TAG_PATH);

	if (!path.count || (!known && site_table_is_full()))
		return name;

	const uint32_t place = known ? known->value : learn_place(&path);

	if (place && agent_comm_details)
		take_answer(&path, place);
	return sited_at(name, place, place);
}

static __attribute__((cold, noinline)) void learn_shortcut(uint32_t name, struct stack_cursor start)
{
	struct shortcut_draft draft = {.start = start, .at = start};

	for (const struct code *code;
	     (code = code_at(draft.at.return_address)) && code->entry.value == CODE_RUNTIMES;)
		if (!shortcut_extend(&draft, &code->rule))
			return;
	shortcut_add(&draft, name);
}

static __attribute__((noinline)) uint32_t sited_by_steps(uint32_t name, bool has_shortcut,
							 uintptr_t return_address,
							 uintptr_t stack_pointer,
							 uintptr_t frame_pointer)
{
	const struct stack_cursor start = {without_signature(return_address), stack_pointer,
					   frame_pointer};
	struct stack_cursor at = start;

	for (unsigned steps = 0; steps < STEPS_MAX; steps++) {
		const struct code *code = code_at(at.return_address);
		const uint32_t verdict = code ? code->entry.value : NAME_NONE;

		if (verdict == CODE_UNJUDGED)
			return sited_by_path(name, at);
		if (verdict == CODE_INTERPRETERS)
			return agent_sited_at_line(name,
						   code->interpreter->find_line(code->interpreter));
		if (verdict != CODE_RUNTIMES) {
			const struct site_entry *known = site_find(at.return_address, name);

			if (known && steps && !has_shortcut && !site_table_is_full())
				learn_shortcut(name, start);
			return caa_likely(known) ? known->value
						 : sited_at(name, verdict, at.return_address);
		}
		if (!stack_step(&at, &code->rule))
			break;
	}
	return name;
}

uint32_t agent_sited_by_stack(uint32_t name, const struct site_entry *known,
			      uintptr_t return_address, uintptr_t stack_pointer,
			      uintptr_t frame_pointer)
{
	const uintptr_t reached =
		known ? shortcut_take((const struct shortcut *)known, stack_pointer, frame_pointer)
		      : 0;
	const uint32_t sited =
		caa_likely(reached) ? site_value(site_find(reached, name)) : NAME_NONE;

	return caa_likely(sited)
		       ? sited
		       : sited_by_steps(name, known, return_address, stack_pointer, frame_pointer);
}

uint32_t agent_sited_at_line(uint32_t name, uint32_t line)
{
	return line ? sited_at(name, line, line) : name;
}

uint32_t agent_sited_in_script(uint32_t name, const void *caller)
{
	const struct code *code = code_at((uintptr_t)caller);

	return code && code->interpreter
		       ? agent_sited_at_line(name, code->interpreter->find_line(code->interpreter))
		       : name;
}

uint32_t agent_sited_as(uint32_t name, uint32_t other)
{
	const struct site_entry *known = site_find(other, name);

	if (caa_likely(known))
		return known->value;

	const uint32_t place = agent_name_place(other);

	return place && !agent_name_place(name) ? sited_at(name, place, other) : name;
}
