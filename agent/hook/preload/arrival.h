#pragma once

/*
 * If a launcher has brought this environment from another host, has `gputrace` ready this one, and
 * changes the variables in place. `own_path` is the preloaded library's.
 */
void arrive(char **environment, const char *own_path);
