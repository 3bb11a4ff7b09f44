/* The data of the smaller charts. Each adds its member, and returns whether there is any. */
#pragma once

#include "lib/export/html/sheet.h"

/* `steps`: bars of [first step, how many, start, mean, least, most, mean waiting, slowest rank]. */
bool put_steps(struct sheet *sheet);

/* `matrix`: ranks in groups of `group`, and cells of [from, to, messages, bytes]. */
bool put_matrix(struct sheet *sheet);

/* `flame`, from folded stacks: frames of [caller's index or -1, samples, name], callers first. */
bool put_flame(struct sheet *sheet, const char *profile);
