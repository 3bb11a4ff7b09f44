/* The tree of names that the mount and the socket both serve, with its permissions. */
#pragma once

#include <sys/stat.h>

#include "fs/daemon/files/files.h"
#include "fs/daemon/files/inodes.h"
#include "fs/daemon/session/caller.h"
#include "lib/base/failure.h"

enum place_kind {
	PLACE_ROOT,
	PLACE_SESSION,
	PLACE_FILE,	/* a row of the file table, perhaps within a window or rank/N/ */
	PLACE_RANK,	/* rank/N/ itself */
	PLACE_EXPORTED, /* a real file or folder below export/ */
	PLACE_WINDOW,	/* such as last/30s/ itself */
};

/* It holds a reference to its session. A zeroed place is the root. */
struct place {
	enum place_kind kind;
	struct session *session;
	const struct session_file *file;
	int32_t rank;			 /* or ALL_RANKS */
	const struct exported *exported; /* lasts as long as the session */
	struct window_name window;	 /* that it is, or is in */
	const char *argument;		 /* for a report, or NULL */
};

#define ROOT_INODE 1

void place_release(struct place *place);
bool place_is_folder(const struct place *place);
bool place_is(const struct place *place, enum file_kind kind);

/* Whether it is a file that a task makes from events as it is opened. */
bool place_is_report(const struct place *place);
struct report place_report(const struct place *place);

/* Inode numbers need no forgetting. Returns 0, or -ENOENT once it is removed. */
uint64_t place_inode(const struct place *place);
int place_from_inode(struct place *place, uint64_t inode);

/* All but the size of a file that is rendered. */
struct stat place_attributes(const struct place *place);

/* The rest return 0, or -errno with the reason. */

/* Moves `place` to its child. On failure it stays. */
int place_descend(struct place *place, const char *name, const struct caller *caller,
		  struct failure *why);

/* The same along a path, where "" and "." stay. On failure it is somewhere on the way. */
int place_walk(struct place *place, const char *path, const struct caller *caller,
	       struct failure *why);

typedef void place_visitor(void *context, const char *name, const struct place *child);
int place_list(const struct place *folder, const struct caller *caller, place_visitor *visit,
	       void *context, struct failure *why);

/* Removes a session, or something exported. */
int place_remove(const struct place *place, const struct caller *caller, struct failure *why);
