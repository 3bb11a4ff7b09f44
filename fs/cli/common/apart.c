#include "fs/cli/common/apart.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/client/client.h"

/* A child that is stuck in the kernel may outlast even SIGKILL. */
#define DYING_NS (300 * NS_PER_MS)

/* Returns the child's wait status, or -1 if it still runs. */
static int await_child(pid_t child, const sigset_t *sigchld, int64_t timeout_ns)
{
	const int64_t began = monotonic_ns();
	int status = -1;

	for (int64_t left = timeout_ns; !waitpid(child, &status, WNOHANG) && left > 0;
	     left = timeout_ns - (monotonic_ns() - began)) {
		const struct timespec pause = timespec_of(left);

		sigtimedwait(sigchld, NULL, &pause);
	}
	return status;
}

bool finish_apart(void (*work)(void *state), void *state, size_t size, int64_t timeout_ns)
{
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sigset_t sigchld, old_mask;

	if (shared == MAP_FAILED)
		return false;
	memcpy(shared, state, size);
	sigemptyset(&sigchld);
	sigaddset(&sigchld, SIGCHLD);
	sigprocmask(SIG_BLOCK, &sigchld, &old_mask);

	const sighandler_t old_action = signal(SIGCHLD, SIG_DFL);
	const pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work(shared);
		_exit(0);
	}

	const int status = child > 0 ? await_child(child, &sigchld, timeout_ns) : -1;

	if (child > 0 && status == -1 && !kill(child, SIGKILL))
		await_child(child, &sigchld, DYING_NS);
	/* The program that we become must find its signals as we found them, with none pending. */
	signal(SIGCHLD, old_action);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	memcpy(state, shared, size);
	munmap(shared, size);
	return status == 0;
}

static void ask_for_info(void *place)
{
	struct failure why;

	client_fetch(place, WORDS("info"), NULL, &why);
}

bool daemon_is_stuck(const struct daemon_place *place, int64_t timeout_ns)
{
	struct daemon_place copy = *place;

	return !finish_apart(ask_for_info, &copy, sizeof(copy), timeout_ns);
}
