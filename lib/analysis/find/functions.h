#pragma once

#include "lib/analysis/find/causes.h"

struct function {
	char *name;		 /* NULL if the samples do not tell; the caller frees it */
	const struct name *site; /* within it, or NULL */
};

/* The function in which a cause's ranks spend time on the host that their peers do not. */
struct function function_of(const struct model *model, const struct cause *cause);
