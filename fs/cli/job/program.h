/* The program that a job runs. */
#pragma once

#include "fs/cli/common/cli.h"

/* Each returns the exit status that a shell would give, having said what is wrong. */
int program_check(const struct invocation *invocation);
int program_exec(const struct invocation *invocation);

/* Returns 0 if execvp would find the program, or else an errno. */
int program_find(const char *name);

/* Adds a line to `log` for each program in the command that the agent cannot get into. */
void program_log_untraceable(const struct invocation *invocation);
