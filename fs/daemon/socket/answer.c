#include "fs/daemon/socket/answer.h"

#include <errno.h>
#include <poll.h>

#include "lib/abi/wire.h"

int request_send(struct request *request, const void *bytes, size_t size)
{
	for (size_t sent = 0, part; sent < size; sent += part) {
		part = size - sent < WIRE_PAYLOAD_MAX ? size - sent : WIRE_PAYLOAD_MAX;
		if (wire_send(request->socket, WIRE_DATA, 0, (const char *)bytes + sent, part, -1))
			return FAIL(&request->why, EPIPE, "the caller has left");
	}
	return 0;
}

static short socket_state(const struct request *request)
{
	struct pollfd state = {.fd = request->socket, .events = POLLOUT | POLLRDHUP};

	return (short)(poll(&state, 1, 0) > 0 ? state.revents : 0);
}

bool request_is_abandoned(const struct request *request)
{
	return socket_state(request) & ~POLLOUT;
}

/* Progress that the caller is not reading is dropped, so that it cannot hold up the work. */
bool request_report_progress(const struct caller *caller, int thousandths)
{
	const struct request *request = caller->context;

	if (socket_state(request) == POLLOUT)
		wire_send(request->socket, WIRE_PROGRESS, thousandths, NULL, 0, -1);
	return !request_is_abandoned(request);
}
