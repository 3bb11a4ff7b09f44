#include "fs/daemon/mount/mount.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/daemon/mount/attributes.h"
#include "fs/daemon/mount/folders.h"
#include "fs/daemon/mount/open_files.h"
#include "fs/daemon/session/daemon.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"

/* A request that waits holds a worker, and one user's must leave plenty for the rest. */
#define WORKERS_MAX (16 * LIMIT_MOUNT_REQUESTS_PER_USER)
#define IDLE_WORKERS_MAX 4
#define STALE_MOUNTS_MAX 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `problem` */
static struct failure problem = {"it is not mounted yet"};
static bool has_made_root;

void mount_set_problem(const char *text)
{
	pthread_mutex_lock(&lock);
	failure_set(&problem, "%s", text);
	pthread_mutex_unlock(&lock);
}

int mount_check(struct failure *why)
{
	pthread_mutex_lock(&lock);
	*why = problem;
	pthread_mutex_unlock(&lock);
	return why->text[0] ? -ENODEV : 0;
}

/* Lazily, since a shell may have its working folder there. */
static bool detach_root(void)
{
	char *const arguments[] = {"fusermount3", "-uzq", this_daemon.place.root, NULL};
	int status = 1;
	pid_t helper;

	if (!umount2(this_daemon.place.root, MNT_DETACH))
		return true;
	if (!posix_spawnp(&helper, arguments[0], NULL, NULL, arguments, environ))
		waitpid(helper, &status, 0);
	return status == 0;
}

static bool root_is_stale(void)
{
	struct statfs filesystem;

	return statfs(this_daemon.place.root, &filesystem) &&
	       (errno == ENOTCONN || errno == ECONNABORTED);
}

int mount_clear_stale(struct failure *why)
{
	for (int layer = 0; root_is_stale(); layer++)
		if (layer == STALE_MOUNTS_MAX || !detach_root())
			return FAIL(
				why, ENOTCONN,
				"a dead daemon's mount is in the way: run `fusermount3 -uz %s` as its "
				"owner",
				this_daemon.place.root);
	return 0;
}

/* libfuse explains a failed mount only through its log. */
__attribute__((format(printf, 2, 0))) static void
keep_message(enum fuse_log_level level, const char *format, va_list arguments)
{
	struct failure message;

	(void)level;
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	message.text[strcspn(message.text, "\n")] = '\0';
	mount_set_problem(message.text);
}

static void *serve(void *fuse)
{
#if FUSE_USE_VERSION >= 312
	struct fuse_loop_config *config = fuse_loop_cfg_create();

	fuse_loop_cfg_set_max_threads(config, WORKERS_MAX);
	fuse_loop_cfg_set_idle_threads(config, IDLE_WORKERS_MAX);
	fuse_session_loop_mt(fuse, config);
	fuse_loop_cfg_destroy(config);
#else
	fuse_session_loop_mt(fuse,
			     &(struct fuse_loop_config){.max_idle_threads = IDLE_WORKERS_MAX});
#endif
	mount_set_problem("it has been unmounted");
	return NULL;
}

static void on_init(void *unused, struct fuse_conn_info *connection)
{
	(void)unused;
	/* Splitting one read into several at once would only make events.zst seek back. */
	connection->want &= ~(unsigned)FUSE_CAP_ASYNC_DIO;
}

static const struct fuse_lowlevel_ops operations = {
	.init = on_init,
	.lookup = on_lookup,
	.getattr = on_getattr,
	.setattr = on_setattr,
	.access = on_access,
	.mkdir = on_mkdir,
	.mknod = on_mknod,
	.rmdir = on_remove,
	.unlink = on_remove,
	.open = on_open,
	.read = on_read,
	.write = on_write,
	.flush = on_flush,
	.poll = on_poll,
	.release = on_release,
	.opendir = on_opendir,
	.readdir = on_readdir,
	.releasedir = on_releasedir,
	.statfs = on_statfs,
};

/* It stays reachable to the end: waiting reads still point into it. */
static struct fuse_session *fuse;

static int mount_root(struct failure *why)
{
	/* The daemon checks permissions itself, by the same rules as for its socket. */
	char *options[] = {"gputraced", "-o",
			   geteuid() ? "fsname=gputrace,subtype=gputrace,noexec"
				     : "fsname=gputrace,subtype=gputrace,noexec,allow_other"};
	struct fuse_args arguments = FUSE_ARGS_INIT(3, options);

	mount_set_problem("fusermount3 is missing, or refused");
	fuse_set_log_func(keep_message);
	fuse = fuse_session_new(&arguments, &operations, sizeof(operations), NULL);

	const bool is_mounted = fuse && !fuse_session_mount(fuse, this_daemon.place.root);

	fuse_set_log_func(NULL);
	fuse_opt_free_args(&arguments);
	if (!is_mounted)
		return mount_check(why);
	mount_set_problem("");
	if (!daemon_spawn(serve, fuse))
		return 0;
	detach_root();
	return FAIL(why, EAGAIN, "the daemon is out of threads");
}

/* Then `mkdir ROOT/NAME` fails, and does not make a plain folder that looks like a session. */
static void remove_own_root(void)
{
	if (has_made_root)
		rmdir(this_daemon.place.root);
}

int mount_start(struct failure *why)
{
	has_made_root = access(this_daemon.place.root, F_OK) != 0;

	int error = make_folders(this_daemon.place.root, 0755);

	error = error ? FAIL(why, -error, "%s", strerror(-error)) : mount_root(why);
	if (error) {
		mount_set_problem(why->text);
		remove_own_root();
	}
	return error;
}

void mount_stop(void)
{
	struct failure why;

	if (!mount_check(&why) && detach_root())
		remove_own_root();
}
