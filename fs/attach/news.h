/* Telling the daemon how it goes. */
#pragma once

#include "lib/client/attach.h"

void news_send(enum news_kind kind, int value, const char *text);

/* A line for the session's log. */
void news_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* False, like the next, once the caller or the daemon has gone. */
bool news_of_target(pid_t pid);
bool news_is_awaited(void);
