#include "fs/daemon/mount/visit.h"

#include <errno.h>

#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"

#define REFUSALS_TOLD_EVERY_NS (10 * NS_PER_S)
#define TEXT_OF(number) #number
#define REFUSAL(limit) \
	"requests to the mount were refused: a user may have at most " TEXT_OF(limit) " at once"

int take_worker(const struct caller *caller, const struct session *session)
{
	static _Atomic int64_t silent_until_ns;
	struct failure why, ignored;

	if (!quota_take(caller->uid, QUOTA_MOUNT_REQUESTS, 1, &why))
		return 0;
	/* The requests may be waiting for that very log. */
	if (session && !access_check(session->access, caller, RIGHT_READ, &ignored))
		log_later(session->log, REFUSAL(LIMIT_MOUNT_REQUESTS_PER_USER));
	if (monotonic_ns() >= silent_until_ns) {
		silent_until_ns = monotonic_ns() + REFUSALS_TOLD_EVERY_NS;
		daemon_say("uid %u was refused by the mount: %s", caller->uid, why.text);
	}
	return -EDQUOT;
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
	const int error = place_from_inode(&visit->place, inode);

	visit->request = request;
	learn_caller(&visit->caller, request, visit->place.session, false);
	visit->has_worker = !take_worker(&visit->caller, visit->place.session);
	return visit->has_worker ? error : -EDQUOT;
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
