/* What the head tells a program that mpirun starts on another node, as one word of its command. */
#pragma once

#include "lib/abi/paths.h"
#include "lib/base/buffer.h"

/* What passes through any number of shells, or none, unchanged. */
#define SHELL_SAFE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-"

/* It holds `setup`, and the variables that a node takes from the head. The caller frees it. */
char *remote_word(const struct daemon_place *place, const char *setup);

/* Takes the head's variables where this node sets none. Fills `setup`. */
void remote_arrive(const char *word, struct buffer *setup);
