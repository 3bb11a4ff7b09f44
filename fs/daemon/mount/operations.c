/* The mount's operations: each turns a FUSE request into a call on the tree. Nothing is cached. */
#include "fs/daemon/mount/operations.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/files/content.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/files/sizes.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

/* A request with its caller and its inode's place. */
struct visit {
	fuse_req_t request;
	struct caller caller;
	struct place place;
	struct failure why;
	bool has_worker;
};

/*
 * Before all that may wait for a session. Returns 0 or -EDQUOT: Python, for one, would take EAGAIN
 * from a read for the end of the file.
 */
static int take_worker(uid_t user)
{
	struct failure why;

	return quota_take(user, QUOTA_MOUNT_REQUESTS, 1, &why);
}

static void return_worker(uid_t user)
{
	quota_return(user, QUOTA_MOUNT_REQUESTS, 1);
}

static bool caller_is_waiting(const struct caller *caller, int thousandths)
{
	(void)thousandths;
	return !fuse_req_interrupted(caller->context);
}

/* Reading a caller's groups costs a trip to /proc, which an owner does not need. */
static void learn_caller(struct caller *caller, fuse_req_t request, const struct session *session,
			 bool needs_groups)
{
	const struct fuse_ctx *context = fuse_req_ctx(request);

	*caller = (struct caller){.uid = context->uid,
				  .gid = context->gid,
				  .pid = context->pid,
				  .progress = caller_is_waiting,
				  .context = request};
	if (session && caller->uid != 0 &&
	    (needs_groups || caller->uid != access_get(session->access).owner)) {
		const int count = fuse_req_getgroups(request, CALLER_GROUPS, caller->groups);

		caller->group_count = count < 0		      ? 0
				      : count < CALLER_GROUPS ? (size_t)count
							      : CALLER_GROUPS;
	}
}

static int begin(struct visit *visit, fuse_req_t request, fuse_ino_t inode)
{
	int error = take_worker(fuse_req_ctx(request)->uid);

	visit->request = request;
	visit->place = (struct place){0};
	visit->has_worker = !error;
	if (!error)
		error = place_from_inode(&visit->place, inode);
	learn_caller(&visit->caller, request, visit->place.session, false);
	return error;
}

/* Replies if `error` is one; otherwise the operation has replied. A signal cancels a task. */
static void end(struct visit *visit, int error)
{
	if (error)
		fuse_reply_err(visit->request, error == -ECANCELED ? EINTR : -error);
	place_release(&visit->place);
	if (visit->has_worker)
		return_worker(visit->caller.uid);
}

static void *handle_of(const struct fuse_file_info *file)
{
	return (void *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr): FUSE's handle */
}

static void set_size(struct stat *attributes, int64_t size)
{
	attributes->st_size = size;
	attributes->st_blocks = (size + 511) / 512; /* or cp and tar would take it for holes */
}

static void reply_entry(const struct visit *visit)
{
	struct fuse_entry_param entry = {.ino = place_inode(&visit->place),
					 .attr = place_attributes(&visit->place)};

	set_size(&entry.attr, entry.attr.st_size);
	fuse_reply_entry(visit->request, &entry);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct visit visit;
	int error = begin(&visit, request, parent);

	if (!error)
		error = place_descend(&visit.place, name, &visit.caller, &visit.why);
	if (!error)
		reply_entry(&visit);
	end(&visit, error == -EINVAL ? -ENOENT : error);
}

static int reply_attributes(struct visit *visit, const struct fuse_file_info *file)
{
	int64_t size = 0;

	if (visit->place.kind == PLACE_FILE && !place_is_folder(&visit->place))
		size = file ? content_size(handle_of(file), &visit->caller)
			    : size_for_stat(&visit->place, &visit->caller);
	if (size < 0)
		return (int)size;

	struct stat attributes = place_attributes(&visit->place);

	set_size(&attributes, size ? size : attributes.st_size);
	fuse_reply_attr(visit->request, &attributes, 0);
	return 0;
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct visit visit;
	const int error = begin(&visit, request, inode);

	end(&visit, error ? error : reply_attributes(&visit, file));
}

static int change_attributes(struct visit *visit, const struct stat *wanted, int changes)
{
	const struct stat now = place_attributes(&visit->place);
	const bool sets_mode =
		(changes & FUSE_SET_ATTR_MODE) && ((wanted->st_mode ^ now.st_mode) & ALLPERMS);
	const bool sets_group = (changes & FUSE_SET_ATTR_GID) && wanted->st_gid != now.st_gid;

	if (((changes & FUSE_SET_ATTR_UID) && wanted->st_uid != now.st_uid) ||
	    ((changes & FUSE_SET_ATTR_SIZE) && !place_is(&visit->place, FILE_CONTROL)))
		return -EPERM;
	if (!sets_mode && !sets_group)
		return 0;
	if (visit->place.kind != PLACE_SESSION)
		return -EPERM;
	learn_caller(&visit->caller, visit->request, visit->place.session, true);
	pthread_mutex_lock(&visit->place.session->lock);

	const int error = settings_permit(visit->place.session->settings, &visit->caller,
					  sets_mode ? wanted->st_mode : (mode_t)-1,
					  sets_group ? wanted->st_gid : (gid_t)-1);

	pthread_mutex_unlock(&visit->place.session->lock);
	return error;
}

static void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int changes,
		       struct fuse_file_info *file)
{
	struct visit visit;
	int error = begin(&visit, request, inode);

	if (!error)
		error = change_attributes(&visit, wanted, changes);
	end(&visit, error ? error : reply_attributes(&visit, file));
}

static int check_access(struct visit *visit, int mask)
{
	const struct place *place = &visit->place;
	const mode_t mode = place_attributes(place).st_mode;

	if (!place->session || mask == F_OK)
		return 0;
	if (((mask & W_OK) && !(mode & (S_IWUSR | S_IWGRP | S_IWOTH))) ||
	    ((mask & X_OK) && !S_ISDIR(mode)))
		return -EACCES;
	if ((mask & W_OK) &&
	    access_check(place->session->access, &visit->caller, RIGHT_CONTROL, &visit->why))
		return -EACCES;
	return access_check(place->session->access, &visit->caller,
			    mask & R_OK ? RIGHT_READ : RIGHT_ENTER, &visit->why);
}

static void on_access(fuse_req_t request, fuse_ino_t inode, int mask)
{
	struct visit visit;
	const int error = begin(&visit, request, inode);

	fuse_reply_err(request, error ? -error : -check_access(&visit, mask));
	end(&visit, 0);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct visit visit;
	int error = begin(&visit, request, ROOT_INODE);

	(void)mode; /* A session is private whatever the umask, until a chmod opens it. */
	if (!error && parent != ROOT_INODE)
		error = -EPERM;
	if (!error)
		error = registry_create(&visit.place.session, name, &visit.caller, &visit.why);
	if (error) {
		end(&visit, error);
		return;
	}
	visit.place.kind = PLACE_SESSION;
	visit.place.rank = ALL_RANKS;
	reply_entry(&visit);
	end(&visit, 0);
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct visit visit;
	int error = begin(&visit, request, parent);

	if (!error)
		error = place_descend(&visit.place, name, &visit.caller, &visit.why);
	if (!error)
		error = place_remove(&visit.place, &visit.caller, &visit.why);
	fuse_reply_err(request, -error);
	end(&visit, 0);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device)
{
	(void)parent, (void)name, (void)mode, (void)device;
	fuse_reply_err(request, EACCES);
}

static int open_content(struct visit *visit, int flags, struct content **content)
{
	const struct place *place = &visit->place;

	if ((flags & O_ACCMODE) == O_RDONLY)
		return content_open(content, place, &visit->caller, &visit->why);
	if (!place_is(place, FILE_CONTROL) ||
	    access_check(place->session->access, &visit->caller, RIGHT_CONTROL, &visit->why))
		return -EACCES;
	if ((flags & O_ACCMODE) == O_RDWR)
		return content_open(content, place, &visit->caller, &visit->why);
	*content = content_open_empty(place->session);
	return 0;
}

/*
 * A stream refuses seeks, or the shell's `read` would take a buffer and try to put the rest back.
 * `head` does that only as it leaves, and complains if it cannot.
 */
static bool refuses_seeks(const struct visit *visit)
{
	static const char *const names[] = {"head", NULL};

	return place_is(&visit->place, FILE_FOLLOW) && !pid_is_named(visit->caller.pid, names);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct content *content = NULL;
	struct visit visit;
	int error = begin(&visit, request, inode);

	if (!error)
		error = open_content(&visit, file->flags, &content);
	if (error == -EDQUOT && visit.has_worker)
		log_line(visit.place.session->log, "refused an open: %s", visit.why.text);
	if (!error) {
		sizes_note_reader(visit.caller.pid);
		file->fh = (uintptr_t)content;
		/* Exports never change, so they go through the page cache and can be mapped. */
		file->direct_io = visit.place.kind != PLACE_EXPORTED;
		file->nonseekable = refuses_seeks(&visit);
		if (fuse_reply_open(request, file))
			content_close(content);
	}
	end(&visit, error);
}

static void on_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	content_close(handle_of(file));
	fuse_reply_err(request, 0);
}

static void reply_bytes(void *request, const void *bytes, ssize_t size)
{
	if (size < 0)
		fuse_reply_err(request, (int)-size);
	else
		fuse_reply_buf(request, bytes, (size_t)size);
}

static bool is_interrupted(void *request)
{
	return fuse_req_interrupted(request);
}

static void on_interrupt(fuse_req_t request, void *unused)
{
	(void)unused;
	if (follow_cancel(request))
		fuse_reply_err(request, EINTR);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		    struct fuse_file_info *file)
{
	struct content *content = handle_of(file);

	(void)inode;
	if (content->follower) {
		const struct follow_request wanted = {size, !(file->flags & O_NONBLOCK),
						      reply_bytes, is_interrupted, request};

		fuse_req_interrupt_func(request, on_interrupt, NULL);

		const int error = follow_read(content->follower, &wanted);

		if (error)
			fuse_reply_err(request, -error);
		return;
	}

	const uid_t reader = fuse_req_ctx(request)->uid;
	const int refusal = take_worker(reader);

	if (refusal) {
		fuse_reply_err(request, -refusal);
		return;
	}

	char *bytes = must_realloc(NULL, size + 1, 1);

	reply_bytes(request, bytes, content_read(content, bytes, size, (uint64_t)offset));
	free(bytes);
	return_worker(reader);
}

/* Callers answer EINTR and EAGAIN by writing the commands again, or by saying nothing. */
static int final_errno(int error)
{
	return error == -EINTR ? ECANCELED : error == -EAGAIN ? EBUSY : -error;
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size,
		     off_t offset, struct fuse_file_info *file)
{
	struct session *session = ((struct content *)handle_of(file))->session;
	struct caller caller;
	struct failure why;

	(void)inode, (void)offset;
	learn_caller(&caller, request, session, true);

	int error = take_worker(caller.uid);

	if (!error) {
		inodes_renew_ctl(session->inodes);
		error = commands_run(session, &caller, bytes, size, &why);
		return_worker(caller.uid);
	}
	if (error)
		fuse_reply_err(request, final_errno(error));
	else
		fuse_reply_write(request, size);
}

static void notify_poller(void *poller, bool is_ready)
{
	if (is_ready)
		fuse_lowlevel_notify_poll(poller);
	fuse_pollhandle_destroy(poller);
}

static void on_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file,
		    struct fuse_pollhandle *poller)
{
	const struct content *content = handle_of(file);

	(void)inode;
	if (content->follower) {
		fuse_reply_poll(request, follow_poll(content->follower, notify_poller, poller)
						 ? POLLIN | POLLRDNORM
						 : 0);
		return;
	}
	if (poller)
		fuse_pollhandle_destroy(poller);
	fuse_reply_poll(request, POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM);
}

/* An open folder is its entries as the kernel wants them; an entry's offset is where it ends. */
struct folder {
	fuse_req_t request; /* that opened it; only until the reply */
	struct buffer entries;
	uid_t reader;
};

static void add_entry(void *context, const char *name, const struct place *child)
{
	struct folder *folder = context;
	const struct stat attributes = place_attributes(child);
	const size_t size = fuse_add_direntry(folder->request, NULL, 0, name, NULL, 0);

	fuse_add_direntry(folder->request, buffer_reserve(&folder->entries, size), size, name,
			  &attributes, (off_t)(folder->entries.size + size));
	folder->entries.size += size;
}

static void free_folder(struct folder *folder, bool is_charged)
{
	if (is_charged)
		quota_return(folder->reader, QUOTA_OPEN_BYTES, folder->entries.capacity);
	buffer_free(&folder->entries);
	free(folder);
}

static void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct folder *folder = must_calloc(1, sizeof(*folder));
	struct visit visit;
	int error = begin(&visit, request, inode);

	folder->request = request;
	folder->reader = visit.caller.uid;
	file->fh = (uintptr_t)folder;
	if (!error) {
		add_entry(folder, ".", &visit.place);
		add_entry(folder, "..", &(struct place){0});
		error = place_list(&visit.place, &visit.caller, add_entry, folder, &visit.why);
	}
	if (!error)
		error = quota_take(folder->reader, QUOTA_OPEN_BYTES, folder->entries.capacity,
				   &visit.why);
	if (error || fuse_reply_open(request, file))
		free_folder(folder, !error);
	end(&visit, error);
}

/* The kernel passes over an entry that is cut short, and asks for it again. */
static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	const struct buffer *entries = &((const struct folder *)handle_of(file))->entries;
	const size_t from = (size_t)offset < entries->size ? (size_t)offset : entries->size;
	/* A copy, since another worker may release the folder before the reply returns. */
	struct buffer reply = {0};

	(void)inode;
	buffer_append(&reply, entries->data + from,
		      entries->size - from < size ? entries->size - from : size);
	fuse_reply_buf(request, reply.data, reply.size);
	buffer_free(&reply);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	free_folder(handle_of(file), true);
	fuse_reply_err(request, 0);
}

/* `df` on the mount shows the room that the store has. */
static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
	struct statvfs filesystem = {0};

	(void)inode;
	statvfs(this_daemon.store, &filesystem);
	filesystem.f_namemax = NAME_MAX;
	fuse_reply_statfs(request, &filesystem);
}

static void on_init(void *unused, struct fuse_conn_info *connection)
{
	(void)unused;
	/* Splitting one read into several at once would only make events.zst seek back. */
	connection->want &= ~(unsigned)FUSE_CAP_ASYNC_DIO;
}

const struct fuse_lowlevel_ops mount_operations = {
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
	.poll = on_poll,
	.release = on_release,
	.opendir = on_opendir,
	.readdir = on_readdir,
	.releasedir = on_releasedir,
	.statfs = on_statfs,
};
