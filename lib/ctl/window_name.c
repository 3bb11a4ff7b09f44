#include "lib/ctl/window_name.h"

#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/units.h"

static const struct {
	const char *folder, *examples;
} kinds[WINDOW_KIND_COUNT] = {
	[WINDOW_LAST] = {"last", "last/30s"},
	[WINDOW_TIME] = {"time", "time/10s-20s, or time/10s- up to the end"},
	[WINDOW_STEP] = {"step", "step/7 or step/40-59, or step/40- up to the end"},
};

enum window_kind window_kind_named(const char *folder)
{
	for (enum window_kind kind = WINDOW_LAST; kind < WINDOW_KIND_COUNT; kind++)
		if (!strcmp(folder, kinds[kind].folder))
			return kind;
	return WINDOW_WHOLE;
}

static int parse_edge(enum window_kind kind, const char *text, int64_t *edge, struct failure *why)
{
	return kind == WINDOW_STEP ? parse_integer(text, "a step", 0, INT64_MAX / 2, edge, why)
				   : parse_duration(text, edge, why);
}

static int parse_edges(const char *text, struct window_name *name, struct failure *why)
{
	SCOPED char *from = must_strdup(text);
	char *to = strchr(from, '-');

	if (name->kind == WINDOW_LAST)
		return parse_duration(text, &name->to, why)
			       ?: name->to ? 0
					   : FAIL(why, EINVAL, "its length must be above 0");
	if (to)
		*to++ = '\0';
	if (!*from)
		return FAIL(why, EINVAL, "its start is missing");
	if (!to && name->kind == WINDOW_TIME)
		return FAIL(why, EINVAL, "it needs a start and an end");
	name->to = INT64_MAX;
	if (parse_edge(name->kind, from, &name->from, why) ||
	    ((!to || *to) && parse_edge(name->kind, to ?: from, &name->to, why)))
		return -EINVAL;
	if (name->to < name->from || (name->to == name->from && name->kind == WINDOW_TIME))
		return FAIL(why, EINVAL, "it must end after it starts");
	return 0;
}

int window_name_parse(enum window_kind kind, const char *text, struct window_name *name,
		      struct failure *why)
{
	*name = (struct window_name){.kind = kind};
	if (!parse_edges(text, name, why))
		return 0;
	return FAIL(why, EINVAL, "'%s/%.60s' is not a window: %s (one is named like %s)",
		    kinds[kind].folder, text, why->text, kinds[kind].examples);
}
