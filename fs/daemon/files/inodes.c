#include "fs/daemon/files/inodes.h"

#include <pthread.h>
#include <string.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"

struct inodes {
	_Atomic uint32_t ctl_number;
	pthread_mutex_t lock; /* guards `exported`; no other lock is taken under it */
	struct map exported;
};

struct inodes *inodes_new(void)
{
	struct inodes *inodes = must_calloc(1, sizeof(*inodes));

	pthread_mutex_init(&inodes->lock, NULL);
	return inodes;
}

void inodes_free(struct inodes *inodes)
{
	pthread_mutex_destroy(&inodes->lock);
	map_free(&inodes->exported);
	free(inodes);
}

const struct exported *inodes_number(struct inodes *inodes, const struct exported *entry)
{
	/* A folder changes as it is emptied, and must keep its inode meanwhile. */
	const struct timespec made =
		S_ISDIR(entry->found.st_mode) ? (struct timespec){0} : entry->found.st_mtim;
	SCOPED char *key =
		must_format("%s %ju %jd %ld", entry->path, (uintmax_t)entry->found.st_ino,
			    (intmax_t)made.tv_sec, made.tv_nsec);

	pthread_mutex_lock(&inodes->lock);

	struct exported *known = map_find(&inodes->exported, key, strlen(key));

	if (!known && !(inodes->exported.count >> INODE_NUMBER_BITS)) {
		known = map_add(&inodes->exported, key, strlen(key), sizeof(*known));
		*known = *entry;
		known->number = (uint32_t)inodes->exported.count - 1;
	}
	pthread_mutex_unlock(&inodes->lock);
	return known;
}

const struct exported *inodes_exported(struct inodes *inodes, uint32_t number)
{
	pthread_mutex_lock(&inodes->lock);
	const struct exported *known = inodes->exported.values[number];
	pthread_mutex_unlock(&inodes->lock);
	return known;
}

void inodes_renew_ctl(struct inodes *inodes)
{
	inodes->ctl_number++;
}

uint32_t inodes_ctl_number(const struct inodes *inodes)
{
	return inodes->ctl_number;
}
