/* What a command may ask over the socket. */
#pragma once

#include "fs/daemon/session/session.h"

struct request {
	int socket; /* blocking */
	struct caller caller;
	const char *session_name;
	struct session *session; /* if the request's row asks for it */
	const char *const *arguments;
	size_t argument_count;
	struct failure why;
};

/* Sends part of the answer. Returns 0, or -EPIPE if the caller has left. */
int request_send_and_free(struct request *request, struct buffer *answer);

/* Answers a REQUEST's payload, up to DONE. */
void request_serve(int socket, const struct caller *caller, const char *payload, size_t size);
