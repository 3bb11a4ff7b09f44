#include "fs/relay/mail.h"

#include <mpi.h>
#include <sched.h>
#include <sys/param.h>

#include "lib/base/memory.h"

/* Waking to poll MPI takes up to 150 us, and an idle relay must stay under 1% of a core. */
#define LONGEST_PAUSE_NS (20 * NS_PER_MS)
/* A sleep would be most of a round trip, and so of a clock's error. */
#define CLOCK_SPIN_NS (200 * NS_PER_US)

struct transfer {
	MPI_Request request;
	bool is_incoming;
	struct letter letter;
};

static struct transfer *transfers;
static size_t transfer_count;
static int64_t active_ns, spin_until_ns;

static void note_activity(enum relay_message kind)
{
	active_ns = monotonic_ns();
	if (kind == RELAY_PING || kind == RELAY_PONG)
		spin_until_ns = active_ns + CLOCK_SPIN_NS;
}

void mail_send(int peer, enum relay_message kind, const void *body, size_t size)
{
	struct transfer *transfer = ARRAY_PUSH(transfers, transfer_count);

	*transfer = (struct transfer){.request = MPI_REQUEST_NULL};
	buffer_append(&transfer->letter.body, body, size);
	/* A failure is a dead node, which the daemon notices by its silence. */
	MPI_Isend(transfer->letter.body.data, (int)size, MPI_BYTE, peer, (int)kind, MPI_COMM_WORLD,
		  &transfer->request);
	note_activity(kind);
}

static bool begin_receiving(void)
{
	MPI_Message message;
	MPI_Status status;
	int is_there = 0, size;

	if (MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_there, &message,
			&status) ||
	    !is_there)
		return false;
	MPI_Get_count(&status, MPI_BYTE, &size);

	struct transfer *transfer = ARRAY_PUSH(transfers, transfer_count);
	struct letter *letter = &transfer->letter;

	*transfer =
		(struct transfer){MPI_REQUEST_NULL, true, {status.MPI_TAG, status.MPI_SOURCE, {0}}};
	MPI_Imrecv(buffer_reserve(&letter->body, (size_t)size), size, MPI_BYTE, &message,
		   &transfer->request);
	letter->body.size = (size_t)size;
	note_activity(letter->kind);
	return true;
}

bool mail_receive(struct letter *letter)
{
	/* A probe that finds nothing polls the network, and only another sees what that brought. */
	if (!begin_receiving())
		begin_receiving();
	for (size_t i = transfer_count; i--;) {
		int is_done = 0;
		const int error = MPI_Test(&transfers[i].request, &is_done, MPI_STATUS_IGNORE);

		if (!is_done && !error)
			continue;

		struct transfer done = transfers[i];

		transfers[i] = transfers[--transfer_count];
		if (done.is_incoming && !error) {
			*letter = done.letter;
			return true;
		}
		buffer_free(&done.letter.body);
	}
	return false;
}

void mail_pause(struct pollfd *fds, size_t count)
{
	const int64_t now = monotonic_ns();
	const bool spins = now < spin_until_ns;
	const struct timespec timeout =
		timespec_of(spins ? 0 : MIN((now - active_ns) / 4, LONGEST_PAUSE_NS));

	if (spins)
		sched_yield();
	ppoll(fds, count, &timeout, NULL);
}
