#include "fs/daemon/files/inodes.h"

#include <pthread.h>
#include <string.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"

#define KEPT_WINDOWS 4096
#define NUMBER_MASK ((UINT32_C(1) << INODE_NUMBER_BITS) - 1)

struct inodes {
	_Atomic uint32_t ctl_number;
	pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
	struct map exported;
	struct numbered_window *windows; /* by number, modulo KEPT_WINDOWS */
	size_t window_count;
	uint32_t next_window;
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
	free(inodes->windows);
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

uint32_t inodes_window_number(struct inodes *inodes, const struct numbered_window *window)
{
	uint32_t age = 1;

	pthread_mutex_lock(&inodes->lock);
	for (; age <= inodes->window_count; age++) {
		const struct numbered_window *known =
			&inodes->windows[(inodes->next_window - age) % KEPT_WINDOWS];

		if (known->rank == window->rank &&
		    window_names_are_equal(&known->name, &window->name))
			break;
	}
	if (age > inodes->window_count) {
		if (inodes->window_count < KEPT_WINDOWS)
			(void)ARRAY_PUSH(inodes->windows, inodes->window_count);
		inodes->windows[inodes->next_window++ % KEPT_WINDOWS] = *window;
		age = 1;
	}

	const uint32_t number = (inodes->next_window - age) & NUMBER_MASK;

	pthread_mutex_unlock(&inodes->lock);
	return number;
}

bool inodes_window(struct inodes *inodes, uint32_t number, struct numbered_window *window)
{
	pthread_mutex_lock(&inodes->lock);

	const bool is_kept =
		((inodes->next_window - 1 - number) & NUMBER_MASK) < inodes->window_count;

	if (is_kept)
		*window = inodes->windows[number % KEPT_WINDOWS];
	pthread_mutex_unlock(&inodes->lock);
	return is_kept;
}

void inodes_renew_ctl(struct inodes *inodes)
{
	inodes->ctl_number++;
}

uint32_t inodes_ctl_number(const struct inodes *inodes)
{
	return inodes->ctl_number;
}
