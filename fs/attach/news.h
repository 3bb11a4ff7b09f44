/* Telling the daemon how it goes. */
#pragma once

#include "lib/client/attach.h"

void report(enum report_kind kind, int value, const char *text);

/* A line for the session's log. */
void report_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* False, like the next, once the caller or the daemon has gone. */
bool report_target(pid_t pid);
bool report_is_awaited(void);
