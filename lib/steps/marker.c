#include "lib/steps/marker.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "lib/abi/hash.h"

#define SIGNED_BYTES 256

uint64_t name_sign(const struct name *name, bool without_digits)
{
	char letters[SIGNED_BYTES];
	size_t length = 0;

	if (!without_digits)
		return hash_bytes(name->text, name->length, 0);
	for (size_t i = 0; i < MIN(name->length, sizeof(letters)); i++)
		if (!strchr("#0123456789", name->text[i])) /* `#` is a folded name's number */
			letters[length++] = name->text[i];
	return hash_bytes(length ? letters : "", length, 0);
}

bool step_pattern_matches(const char *pattern, const struct name *name)
{
	return !strcmp(pattern, name->text) || !fnmatch(pattern, name->text, 0);
}

bool marker_matches(const struct marker *marker, const char *pattern, const struct event *event)
{
	const enum marker_kind kind = marker_kind_of(event->type);

	if (event->flags & EVENT_UNFINISHED)
		return false;
	if (marker->kind == MARKER_NAMED)
		return (kind || event->type == EVENT_MARK) &&
		       step_pattern_matches(pattern, event->name);
	if (marker->kind == MARKER_OPTIMIZER)
		return kind == MARKER_RANGE && !strcmp(event->name->text, OPTIMIZER_RANGE);
	return kind == marker->kind && event->tid == marker->tid &&
	       event_sign(event->type, name_sign(event->name, kind == MARKER_RANGE),
			  name_sign(event->site, false)) == marker->sign;
}
