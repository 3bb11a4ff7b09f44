/* Owning up to what cannot be traced, so that `lost 0` never stands for a gap. */
#pragma once

#include "agent/core/agent.h"

/*
 * Some of the API's activity is not seen, for the reason given. That becomes a line of `log`, and
 * the API is named by `unseen` in `status`. It joins the session; a repeat adds nothing.
 */
void agent_unseen(enum api api, const char *format, ...) __attribute__((format(printf, 2, 3)));
