#include "fs/daemon/mount/open_files.h"

#include <errno.h>
#include <poll.h>

#include "fs/daemon/files/sizes.h"
#include "fs/daemon/mount/ctl_writer.h"
#include "fs/daemon/mount/visit.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/pid.h"
#include "lib/base/memory.h"

static int fill(struct open_file *opened, struct visit *visit, int access_mode)
{
	const struct place *place = &visit->place;

	if (access_mode != O_RDONLY &&
	    (!place_is(place, FILE_CONTROL) ||
	     access_check(place->session->access, &visit->caller, RIGHT_CONTROL, &visit->why)))
		return -EACCES;

	const int error = access_mode == O_WRONLY ? 0
						  : content_open(&opened->content, place,
								 &visit->caller, &visit->why);

	return error || access_mode == O_RDONLY
		       ? error
		       : ctl_open(&opened->writer, place->session, &visit->caller, &visit->why);
}

static void free_open_file(struct open_file *opened)
{
	if (opened->content)
		content_close(opened->content);
	if (opened->writer)
		ctl_close(opened->writer);
	free(opened);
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

void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct open_file *opened = must_calloc(1, sizeof(*opened));
	struct visit visit;
	int error = visit_begin(&visit, request, inode);

	opened->session = visit.place.session;
	if (!error)
		error = fill(opened, &visit, file->flags & O_ACCMODE);
	if (error == -EDQUOT && visit.has_worker)
		log_line(visit.place.session->log, "refused an open: %s", visit.why.text);
	if (!error) {
		sizes_note_reader(visit.caller.pid);
		file->fh = (uintptr_t)opened;
		/* Exports never change, so they go through the page cache and can be mapped. */
		file->direct_io = visit.place.kind != PLACE_EXPORTED;
		file->nonseekable = refuses_seeks(&visit);
#if FUSE_USE_VERSION >= 312
		file->noflush = !opened->writer;
#endif
	}
	if (error || fuse_reply_open(request, file))
		free_open_file(opened);
	visit_end(&visit, error);
}

void on_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	free_open_file(handle_of(file));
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

void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
	     struct fuse_file_info *file)
{
	struct content *content = ((struct open_file *)handle_of(file))->content;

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

	const struct caller reader = {.uid = fuse_req_ctx(request)->uid};
	const int refusal = take_worker(&reader, content->session);

	if (refusal) {
		fuse_reply_err(request, -refusal);
		return;
	}

	SCOPED char *bytes = must_realloc(NULL, size + 1, 1);

	reply_bytes(request, bytes, content_read(content, bytes, size, (uint64_t)offset));
	return_worker(reader.uid);
}

/* After EINTR or EAGAIN, a program would write the commands again, or report no failure. */
static int final_errno(int error)
{
	return error == -EINTR ? ECANCELED : error == -EAGAIN ? EBUSY : -error;
}

void on_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size, off_t offset,
	      struct fuse_file_info *file)
{
	const struct open_file *opened = handle_of(file);
	struct caller caller;

	(void)inode;
	learn_caller(&caller, request, opened->session, true);

	int error = take_worker(&caller, opened->session);

	if (!error) {
		inodes_renew_ctl(opened->session->inodes);
		error = ctl_write(opened->writer, &caller,
				  (struct ctl_piece){bytes, size, offset, file->lock_owner});
		return_worker(caller.uid);
	}
	if (error)
		fuse_reply_err(request, final_errno(error));
	else
		fuse_reply_write(request, size);
}

/* It comes with every close of a descriptor, also of a copy, and that close waits for it. */
void on_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	const struct open_file *opened = handle_of(file);
	struct caller caller;
	int error = 0;

	(void)inode;
	if (opened->writer && ctl_holds_line_of(opened->writer, file->lock_owner)) {
		learn_caller(&caller, request, opened->session, true);
		error = take_worker(&caller, opened->session);
		if (!error) {
			inodes_renew_ctl(opened->session->inodes);
			error = ctl_flush(opened->writer, &caller);
			return_worker(caller.uid);
		}
	}
	fuse_reply_err(request, final_errno(error));
}

static void notify_poller(void *poller, bool is_ready)
{
	if (is_ready)
		fuse_lowlevel_notify_poll(poller);
	fuse_pollhandle_destroy(poller);
}

void on_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file,
	     struct fuse_pollhandle *poller)
{
	const struct content *content = ((struct open_file *)handle_of(file))->content;

	(void)inode;
	if (content && content->follower) {
		fuse_reply_poll(request, follow_poll(content->follower, notify_poller, poller)
						 ? POLLIN | POLLRDNORM
						 : 0);
		return;
	}
	if (poller)
		fuse_pollhandle_destroy(poller);
	fuse_reply_poll(request, POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM);
}
