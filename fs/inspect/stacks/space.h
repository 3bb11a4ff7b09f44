/* A process's memory: which code is where, and the words of its stacks. */
#pragma once

#include "fs/inspect/stacks/image.h"

/* Zeroed but for `memory`, which is -1, it is closed. */
struct space {
	pid_t pid;  /* of any of its threads that lives */
	int memory; /* /proc/PID/mem */
	struct mappings mappings;
	struct placed_image *images; /* by mapping */
	bool has_missed;	     /* it was asked for an address that the mappings lack */
};

/* Reads the mappings anew. Returns 0 or -errno. After -ESRCH the old ones stay, for late shots. */
int space_survey(struct space *space, pid_t pid);
void space_close(struct space *space);

bool space_has_code(const struct space *space, uint64_t address);

/* NULL where there is no code, or none from a file. */
struct spot *space_spot(struct space *space, uint64_t address);

/* Returns how many bytes could be read. */
size_t space_read(const struct space *space, uint64_t address, void *bytes, size_t size);

/* How far a stack can reach from here, as far as the mappings tell. */
size_t space_room_above(const struct space *space, uint64_t address);
