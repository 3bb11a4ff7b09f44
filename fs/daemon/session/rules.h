/* A session's injection rules, and the page that carries them to its agents. */
#pragma once

#include "fs/daemon/session/session.h"

/* All but the last run with the session's lock. */

/* Makes the page if there is none yet. Returns 0 or -errno. */
int rules_prepare(struct rules *rules);
void rules_free(struct rules *rules);

/* Each takes effect with the next processes_publish. The page is prepared, and has room. */
void rules_add(struct rules *rules, const struct fault_rule *rule);
void rules_clear(struct rules *rules);

/* Brings back a rule that an earlier daemon saved. */
void rules_restore(struct rules *rules, const struct fault_rule *rule, int64_t fired);

int64_t rules_fired(const struct rules *rules, size_t index);
int64_t rules_total_fired(const struct rules *rules);

/* As a list for a rule_tally. */
void rules_encode(const struct session *session, struct buffer *out);

/* The `faults` file. */
void rules_render(struct session *session, struct buffer *out);
