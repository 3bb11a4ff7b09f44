/*
 * The link thread's descriptors. Where it can have no table of its own, the program may close one
 * and get its number again, so each is recognised by its file before it is used.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct descriptor {
	int fd; /* -1 for none */
	dev_t device;
	ino_t inode;
};

/* Gives the calling thread a table of its own. False if the system forbids it. */
bool descriptors_make_private(void);

/* Takes a new descriptor, or passes on the -errno that came in its place. */
int descriptor_keep(struct descriptor *descriptor, int fd);

/* Its number, or -1 if it is no longer ours. */
int descriptor_use(const struct descriptor *descriptor);

void descriptor_close(struct descriptor *descriptor);

/* In a fork's child, which has it only if the table was shared. */
void descriptor_close_inherited(struct descriptor *descriptor);
