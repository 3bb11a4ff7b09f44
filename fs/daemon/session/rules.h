/* A session's `delay` and `fail` rules, and the page that carries them to its agents. */
#pragma once

#include <stddef.h>

#include "lib/abi/fault_rule.h"

struct rules;

struct rules *rules_new(void);
void rules_free(struct rules *rules);

/* Makes the page if there is none yet. Returns its descriptor, which stays open, or -errno. */
int rules_share(struct rules *rules);

/* Each takes effect with the next processes_publish. `fired` is what an earlier daemon counted. */
void rules_add(struct rules *rules, const struct fault_rule *rule, int64_t fired);
void rules_clear(struct rules *rules);

/* The room that writes in progress have been promised, and have not used yet. */
size_t rules_reserved(const struct rules *rules);
void rules_reserve(struct rules *rules, ptrdiff_t change);

size_t rules_count(const struct rules *rules);
const struct fault_rule *rules_at(const struct rules *rules, size_t index);
int64_t rules_fired(const struct rules *rules, size_t index);
