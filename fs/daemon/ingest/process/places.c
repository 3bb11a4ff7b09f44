#include "fs/daemon/ingest/process/places.h"

#include <inttypes.h>

#include "fs/daemon/ingest/process/rings.h"
#include "fs/daemon/ingest/process/socket.h"
#include "fs/daemon/ingest/sites/symbolizer.h"
#include "lib/abi/sites.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"

#define LOOK_NS NS_PER_MS
/* Nobody listens to the agents during a wait, so their new rings are peeked at. That costs more. */
#define LOOKS_PER_PEEK 10

static size_t count_spaces(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == ' ';
	return count;
}

void process_ask_place(struct process *process, uint32_t id)
{
	struct logged_name *place = process_logged(process, id, NAME_PLACE);
	SCOPED char *text = process_logged_text(process, place);
	SCOPED_BUFFER frames = {0};
	const char *last_word = strrchr(text, ' ');
	char *at = text;

	/* Its words are in pairs, but for that one. */
	if (last_word && count_spaces(text) % 2 == 0)
		place->line = (uint32_t)strtoul(last_word, NULL, 16);
	for (unsigned depth = 0; *at && depth < PLACE_FRAMES; depth++) {
		const struct logged_name *object =
			process_logged(process, strtoull(at, &at, 16), NAME_OBJECT);
		const uint64_t address = strtoull(at, &at, 16);
		SCOPED char *described = object ? process_logged_text(process, object) : NULL;

		if (!described || frames.size + object->length > WIRE_PAYLOAD_MAX - KIB)
			break;
		buffer_printf(&frames, "%" PRIx64 " %s%c", address, described, 0);
	}
	place->question =
		frames.size ? symbolizer_ask(process->symbolizer, process->subject, &frames) : NULL;
	if (place->question)
		*ARRAY_PUSH(process->open_places, process->open_place_count) = id;
}

void process_take_answers(struct process *process)
{
	size_t kept = 0;

	for (size_t i = 0; i < process->open_place_count; i++) {
		const uint32_t id = process->open_places[i];
		const struct logged_name *place = process_logged(process, id, NAME_PLACE);
		const struct answer *answer =
			symbolizer_answer(process->symbolizer, place->question, 0);

		if (!answer) {
			process->open_places[kept++] = id;
			continue;
		}
		process->page->place_answers[id % PLACE_ANSWERS] = place_answer(id, answer->depth);
		if (place->was_guessed)
			memset(process->known_headers, 0, sizeof(process->known_headers));
	}
	process->open_place_count = kept;
}

static bool is_filling(const struct process *process)
{
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		for (const struct mapped_ring *ring = process->streams[slot].rings; ring;
		     ring = ring->newer)
			if (ring_is_filling(ring->shared, ring->taken, ring->capacity))
				return true;
	return false;
}

bool process_awaits_answers(struct process *process)
{
	return process->open_place_count && !symbolizer_is_late(process->symbolizer) &&
	       !is_filling(process);
}

/* NULL if it is not to be waited for any longer. */
static const struct answer *await_answer(struct process *process, const struct question *question)
{
	const struct answer *answer = symbolizer_answer(process->symbolizer, question, 0);
	unsigned looks = 0;

	while (!answer && !symbolizer_is_late(process->symbolizer) &&
	       !(answer = symbolizer_answer(process->symbolizer, question, LOOK_NS))) {
		const bool peeks = ++looks % LOOKS_PER_PEEK == 0;

		for (const struct process *any = *process->all; any; any = any->next)
			if (is_filling(any) || (peeks && process_announces_filling_ring(any)))
				return NULL;
	}
	return answer;
}

struct candidate {
	const char *callee, *site, *function;
};

static bool next_candidate(const char **at, const char *end, struct candidate *candidate)
{
	return (candidate->callee = next_word(at, end)) && (candidate->site = next_word(at, end)) &&
	       (candidate->function = next_word(at, end));
}

/* The one jump to this call, or else the one jump; where that leaves doubt, the frame itself. */
static struct candidate choose(const struct buffer *words, const char *name)
{
	const char *at = words->data, *end = at + words->size;
	struct candidate frame, jump, named, any;
	unsigned named_count = 0, count = 0;

	if (!next_candidate(&at, end, &frame))
		return (struct candidate){"", "", ""};
	for (named = any = frame; next_candidate(&at, end, &jump); any = jump) {
		count += !count || strcmp(jump.site, any.site) != 0;
		if (!strcmp(jump.callee + (*jump.callee == 'P'), name)) {
			named_count += !named_count || strcmp(jump.site, named.site) != 0;
			named = jump;
		}
	}
	return named_count == 1 ? named : count == 1 ? any : frame;
}

static void take_line(struct process *process, uint32_t id, struct sited_name *sited)
{
	const struct logged_name *line = process_logged(process, id, NAME_LINE);
	SCOPED char *text = line ? process_logged_text(process, line) : NULL;
	char *function = text;
	const char *site = strsep(&function, "/");

	sited->site = function ? name_pool_program_text(process->name_pool, site) : &name_empty;
	sited->function =
		function ? name_pool_program_text(process->name_pool, function) : &name_empty;
}

bool process_find_site(struct process *process, uint32_t place, struct sited_name *sited)
{
	struct logged_name *logged = process_logged(process, place, NAME_PLACE);

	/* It stands unless a native frame is the program's own. */
	take_line(process, logged ? logged->line : place, sited);
	if (!logged || !logged->question)
		return true;

	const struct answer *answer =
		logged->was_guessed ? symbolizer_answer(process->symbolizer, logged->question, 0)
				    : await_answer(process, logged->question);
	const struct buffer *words = &(answer ? answer : symbolizer_guess(logged->question))->words;

	if (words->size) {
		const struct candidate chosen = choose(words, sited->name->text);

		sited->site = name_pool_program_text(process->name_pool, chosen.site);
		sited->function = name_pool_program_text(process->name_pool, chosen.function);
	}
	logged->was_guessed |= !answer;
	return answer;
}
