/* The part of a session's inode numbers that has to be remembered. Any thread may use it. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "lib/ctl/window_name.h"

/* The room that an inode has for a rank, or for one of these numbers. */
#define INODE_NUMBER_BITS 26

/* A real file's identity, so that an export which is made again gets a new inode. */
struct exported {
	uint32_t number;
	struct stat found;
	char path[256]; /* within the session's folder */
};

struct inodes *inodes_new(void);
void inodes_free(struct inodes *inodes);

/* Gives `entry` a number unless it has one. The copy lasts with `inodes`; NULL at the limit. */
const struct exported *inodes_number(struct inodes *inodes, const struct exported *entry);
const struct exported *inodes_exported(struct inodes *inodes, uint32_t number);

struct numbered_window {
	struct window_name name;
	int32_t rank;
};

/* Any window can be named, so only the latest few thousand keep their numbers. */
uint32_t inodes_window_number(struct inodes *inodes, const struct numbered_window *window);
bool inodes_window(struct inodes *inodes, uint32_t number, struct numbered_window *window);

/*
 * The kernel lets one write at a time into an inode. So `ctl` becomes a new one as each write
 * begins, and `stop` need not wait behind an export.
 */
void inodes_renew_ctl(struct inodes *inodes);
uint32_t inodes_ctl_number(const struct inodes *inodes);
