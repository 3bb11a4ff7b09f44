#include "fs/daemon/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/session/daemon.h"
#include "lib/abi/clock.h"
#include "lib/abi/wire.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define ROOT_PATIENCE_NS (60 * NS_PER_S)
/* A killed daemon's two locks do not go at quite the same moment. */
#define STORE_PATIENCE_NS NS_PER_S
#define RETRY_NS (10 * NS_PER_MS)

static int root_lock = -1, store_lock = -1;

static bool daemon_answers(void)
{
	const int fd = wire_connect(this_daemon.place.socket, false);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || fd == -EAGAIN;
}

/* Returns the descriptor that holds the lock, -EWOULDBLOCK, -EALREADY or another -errno. */
static int take_lock(const char *path, int64_t patience_ns, bool yields_to_daemon)
{
	const int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	const int64_t deadline = monotonic_ns() + patience_ns;
	const struct timespec pause = timespec_of(RETRY_NS);
	int error = fd < 0 ? -errno : 0;

	/* Some cluster filesystems have no locks; there the root's lock has to do. */
	while (!error && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		if (yields_to_daemon && daemon_answers())
			error = -EALREADY;
		else if (monotonic_ns() > deadline)
			error = -EWOULDBLOCK;
		else
			nanosleep(&pause, NULL);
	}
	if (error && fd >= 0)
		close(fd);
	return error ? error : fd;
}

int claim_root(struct failure *why)
{
	const struct daemon_place *place = &this_daemon.place;
	SCOPED char *path = must_format("%s.lock", place->root), *parent = must_strdup(place->root);
	int error = daemon_place_prepare(place);

	*strrchr(parent, '/') = '\0';
	if (!error && parent[0])
		error = make_folders(parent, 0755);
	root_lock = error ? error : take_lock(path, ROOT_PATIENCE_NS, true);
	if (root_lock >= 0)
		return 0;
	if (root_lock == -EALREADY || daemon_answers())
		return FAIL(why, EALREADY,
			    "a daemon already serves %s: `gputrace shutdown` stops it",
			    place->root);
	if (root_lock == -EWOULDBLOCK)
		return FAIL(why, EBUSY, "another daemon holds %s.lock but does not answer: end it",
			    place->root);
	return FAIL(why, -root_lock,
		    "cannot use the root %s: %s; set GPUTRACE_ROOT to a folder of yours",
		    place->root, strerror(-root_lock));
}

/* Whoever could write there could replace sessions, or plant links for the daemon to follow. */
static int check_private(const char *folder, struct failure *why)
{
	struct stat found;

	if (!stat(folder, &found) && found.st_uid == geteuid() && !(found.st_mode & S_IWOTH))
		return 0;
	return FAIL(
		why, EPERM,
		"the store %s is another user's, or open to all: set GPUTRACE_STORE to a folder of "
		"yours",
		folder);
}

static int refuse_store(const char *folder, int error, struct failure *why)
{
	if (error == -EWOULDBLOCK)
		return FAIL(
			why, EBUSY,
			"another daemon uses the store %s: give this one its own GPUTRACE_STORE",
			folder);
	return FAIL(why, -error,
		    "cannot write to the store %s: %s; set GPUTRACE_STORE to a folder of yours",
		    folder, strerror(-error));
}

static int lock_store(const char *folder, struct failure *why)
{
	const int error = make_folders(folder, S_IRWXU);

	this_daemon.store = error ? NULL : realpath(folder, NULL);
	if (!this_daemon.store || access(folder, W_OK))
		return refuse_store(folder, error ? error : -errno, why);
	if (check_private(folder, why))
		return -EPERM;

	SCOPED char *path = must_format("%s/lock", folder);

	store_lock = take_lock(path, STORE_PATIENCE_NS, false);
	return store_lock < 0 ? refuse_store(folder, store_lock, why) : 0;
}

int claim_store(const char *folder, struct failure *why)
{
	SCOPED char *path = folder ? must_strdup(folder) : default_store();

	return path ? lock_store(path, why)
		    : FAIL(why, ENOENT,
			   "you have no home folder for the store: set GPUTRACE_STORE");
}

void claims_release(void)
{
	close(store_lock);
	close(root_lock);
}
