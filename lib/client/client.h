/* Asking the daemon, over its socket. The requests are in fs/daemon/socket/requests.c. */
#pragma once

#include "lib/abi/paths.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

/* Where an answer goes. Any member may be NULL. */
struct answer_sink {
	int (*data)(void *context, const void *bytes, size_t size); /* 0, or -errno to give up */
	void (*progress)(void *context, int thousandths);
	void *context;
};

/* WORDS("cat", session, "status"): a request's verb, its session and its arguments. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each returns 0, or -errno with the reason and its fix. */

/* Where this user's daemon is, or would be. */
int client_find_place(struct daemon_place *place, struct failure *why);
/* Passes on a result of daemon_place_find. */
int explain_place(const struct daemon_place *place, int error, struct failure *why);

/* Sends a request, and returns the connection for client_finish. */
int client_begin(const struct daemon_place *place, const char *const *words, struct failure *why);

/* Takes the answer, up to DONE, and closes the connection. */
int client_finish(int fd, const struct answer_sink *sink, struct failure *why);
/* The same, appending it to `out`, which may be NULL. */
int client_collect(int fd, struct buffer *out, struct failure *why);

/* client_begin, and then client_collect. */
int client_fetch(const struct daemon_place *place, const char *const *words, struct buffer *out,
		 struct failure *why);

/* Writes the answer to a descriptor. */
int client_copy(const struct daemon_place *place, const char *const *words, int out_fd,
		struct failure *why);

/* A key's value in lines such as those of `status`, or NULL. The caller frees it. */
char *status_value(const char *lines, const char *key);

/* The same as a number, or 0. */
double status_number(const char *lines, const char *key);

/* Starts the daemon unless it runs. Any number of callers may race. */
int client_ensure_daemon(const struct daemon_place *place, struct failure *why);

struct host_name {
	char text[HOST_NAME_MAX + 1];
};
struct host_name this_host(void);

/* GPUTRACE_STORE, or this user's default; NULL for a user without a home. The caller frees it. */
char *default_store(void);

/* A file of this installation, such as "lib/libgputrace-agent.so". The caller frees it. */
char *installed_path(const char *relative);
