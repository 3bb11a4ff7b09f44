#include "fs/daemon/mount/visit.h"

#include <errno.h>

#include "fs/daemon/session/access.h"
#include "fs/daemon/session/quota.h"

int take_worker(uid_t user)
{
	struct failure why;

	return quota_take(user, QUOTA_MOUNT_REQUESTS, 1, &why);
}

void return_worker(uid_t user)
{
	quota_return(user, QUOTA_MOUNT_REQUESTS, 1);
}

static bool caller_is_waiting(const struct caller *caller, int thousandths)
{
	(void)thousandths;
	return !fuse_req_interrupted(caller->context);
}

void learn_caller(struct caller *caller, fuse_req_t request, const struct session *session,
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

int visit_begin(struct visit *visit, fuse_req_t request, fuse_ino_t inode)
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

void visit_end(struct visit *visit, int error)
{
	if (error)
		fuse_reply_err(visit->request, error == -ECANCELED ? EINTR : -error);
	place_release(&visit->place);
	if (visit->has_worker)
		return_worker(visit->caller.uid);
}

void set_size(struct stat *attributes, int64_t size)
{
	attributes->st_size = size;
	attributes->st_blocks = (size + 511) / 512; /* or cp and tar would take it for holes */
}
