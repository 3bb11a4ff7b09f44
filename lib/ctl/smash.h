/* smash-MPI's fault files, read as injection rules. */
#pragma once

#include "lib/abi/fault_rule.h"
#include "lib/base/failure.h"

/*
 * Each reads one line, which it may overwrite. Returns 1 for a rule, 0 for a comment or empty
 * fields, or -EINVAL with the reason.
 */
typedef int smash_parser(char *line, struct fault_rule *rule, struct failure *why);

smash_parser smash_parse_delay;	  /* src;dst;delay_ms;count */
smash_parser smash_parse_failure; /* rank;time_ms */
