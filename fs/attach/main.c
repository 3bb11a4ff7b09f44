/* gputrace-attach: the daemon runs it for each `attach`, and it acts with the caller's rights. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/attach/handshake.h"
#include "fs/attach/inject.h"
#include "fs/attach/news.h"
#include "fs/attach/ranks.h"
#include "fs/attach/refusals.h"
#include "fs/inspect/identity.h"
#include "lib/base/memory.h"
#include "lib/text/units.h"

static int attach_to(struct target *target, const struct attach_request *request,
		     struct failure *why)
{
	struct injection injection = {0};

	if (!news_of_target(target->pid))
		return FAIL(why, EINTR, "the attach was interrupted");

	int error = inject(target, request, &injection, why);

	if (!error)
		error = handshake(target, injection.mailbox, why);
	if (!error)
		news_note(
			"attached to %s, borrowing a thread for %s; what it did before is not known",
			target->label, readable_duration((double)injection.pause_ns).text);
	return error;
}

/* Ranks that are traced already are passed over, unless all of them are. */
static int for_each(struct pid_list targets, const struct attach_request *request, bool attaches,
		    struct failure *why)
{
	size_t traced = 0;

	for (size_t i = 0; i < targets.count; i++) {
		struct target target;
		int error = open_target(&target, targets.pids[i], request, why);

		if (!error && attaches)
			error = attach_to(&target, request, why);
		target_close(&target);
		if (error && (error != -EALREADY || ++traced == targets.count))
			return error;
		if (error && attaches)
			news_note(ATTACH_WARNING "%s", why->text);
		if (attaches)
			news_send(NEWS_PROGRESS, (int)(1000 * (i + 1) / targets.count), "");
	}
	return 0;
}

static int serve(const struct helper_user *user, const struct attach_request *request,
		 struct failure *why)
{
	int error = become_caller(user, why);
	const pid_t pid = error ? 0 : pid_from_caller(request->pid);

	if (!error)
		error = check_named_process(pid, request->pid, why);
	if (error)
		return error;

	struct pid_list targets = ranks_below(pid);

	if (!targets.count && is_known_launcher(pid))
		return FAIL(
			why, ESRCH,
			"process %d is a launcher with no rank below it on this node; attach on a node where ranks run, to them or to their parent",
			request->pid);
	if (!targets.count)
		*ARRAY_PUSH(targets.pids, targets.count) = pid;
	error = for_each(targets, request, false, why);
	if (!error && !request->only_checks)
		error = for_each(targets, request, true, why);
	free(targets.pids);
	return error;
}

int main(void)
{
	struct helper_user user;
	struct attach_request request;
	struct failure why = {""};

	if (!receive_user(&user) ||
	    recv(STDIN_FILENO, &request, sizeof(request), MSG_TRUNC) != sizeof(request)) {
		fputs("gputrace-attach: only the daemon of the same version runs this; use `gputrace attach`\n",
		      stderr);
		return 2;
	}

	const int error = serve(&user, &request, &why);

	news_send(NEWS_DONE, error, error ? why.text : "");
	return 0;
}
