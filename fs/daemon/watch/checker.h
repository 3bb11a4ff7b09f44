/* Runs the checks, on a thread of their own so that a slow one delays no alert of a hang. */
#pragma once

#include "fs/daemon/watch/check.h"

/* All of this is called without any lock. */

struct checker *checker_new(struct session *session);

/* It cancels a look that is under way, and waits for the thread. */
void checker_free(struct checker *checker);

/*
 * Asks for a look, and returns at once. One that is not final may be left out. What is asked while
 * a look is under way is folded into the next. `look->task` is not read, and the jobs are copied.
 */
void checker_ask(struct checker *checker, const struct look *look);

/* Whether a final look has been asked for, and is not done. */
bool checker_owes_final(struct checker *checker);
