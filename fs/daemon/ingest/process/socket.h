/* What an agent says over its socket once it has joined. */
#pragma once

#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/session/keeper/keeper.h"
#include "lib/abi/wire.h"

/* The process takes over the socket, and that connection's place in the user's quota. */
void process_watch_socket(struct process *process, int socket, int epoll_fd);
void process_close_socket(struct process *process);

struct agent_news {
	struct wire_header command; /* a WIRE_START or WIRE_STOP, or else zeros */
	bool has_ended;
};

/* Takes the messages that wait, and maps the rings among them. */
struct agent_news process_listen(struct process *process);

/* Whether a ring that still waits on the socket is filling, or may be. It takes no message. */
bool process_announces_filling_ring(const struct process *process);

/* A program that shares its descriptors with the agent can close the socket, and run on. */
bool ends_with_socket(const struct page *page, pid_t pid);

/* Asks the kernel how it ended, unless its agent has said. `socket` is one that it had. */
void process_ask_ending(struct process *process, int socket);

/* Adds those that it lacks. One that cannot be had shows as unseen when the process ends. */
void process_take_kept_rings(struct process *process, const struct kept *kept);
