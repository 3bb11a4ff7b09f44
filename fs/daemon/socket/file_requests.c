#include "fs/daemon/socket/file_requests.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

#include "fs/daemon/files/content.h"
#include "fs/daemon/files/lifetime.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"

#define LEAVING_CHECK_NS (250 * NS_PER_MS)

struct delivery {
	sem_t is_done;
	char *bytes;
	ssize_t size;
};

static void deliver(void *context, const void *bytes, ssize_t size)
{
	struct delivery *delivery = context;

	if (size > 0)
		memcpy(delivery->bytes, bytes, (size_t)size);
	delivery->size = size;
	sem_post(&delivery->is_done);
}

static ssize_t read_follower(const struct request *request, struct follower *follower, char *bytes)
{
	struct delivery delivery = {.size = -EPIPE};
	const struct follow_request wanted = {WIRE_PAYLOAD_MAX, true, deliver, NULL, &delivery};

	delivery.bytes = bytes;
	sem_init(&delivery.is_done, 0, 0);
	follow_read(follower, &wanted);
	for (;;) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + LEAVING_CHECK_NS);

		if (!sem_timedwait(&delivery.is_done, &until) ||
		    (request_is_abandoned(request) && follow_cancel(&delivery)))
			break;
	}
	sem_destroy(&delivery.is_done);
	return delivery.size;
}

static int send_content(struct request *request, struct content *content)
{
	SCOPED char *bytes = must_realloc(NULL, WIRE_PAYLOAD_MAX, 1);
	ssize_t size = 1;
	int error = 0;

	for (uint64_t offset = 0; size > 0 && !error; offset += (uint64_t)size) {
		size = content->follower ? read_follower(request, content->follower, bytes)
					 : content_read(content, bytes, WIRE_PAYLOAD_MAX, offset);
		error = size < 0 ? FAIL(&request->why, (int)-size, "cannot read %s: %s",
					request->arguments[0], strerror((int)-size))
				 : request_send(request, bytes, (size_t)size);
	}
	return error;
}

static int find_place(struct request *request, struct place *place)
{
	*place = (struct place){PLACE_SESSION, session_hold(request->session), .rank = ALL_RANKS};
	return place_walk(place, request->arguments[0], &request->caller, &request->why);
}

int serve_cat(struct request *request)
{
	struct content *content;
	struct place place;
	int error = find_place(request, &place);

	place.argument = request->arguments[1];
	if (!error)
		error = content_open(&content, &place, &request->caller, &request->why);
	place_release(&place);
	if (error)
		return error;
	error = send_content(request, content);
	content_close(content);
	return error;
}

static void add_name(void *answer, const char *name, const struct place *child)
{
	buffer_printf(answer, "%s%s\n", name,
		      place_is_folder(child) && child->kind != PLACE_SESSION ? "/" : "");
}

int serve_list(struct request *request)
{
	struct place place = {0};
	int error = request->session ? find_place(request, &place) : 0;

	if (!error)
		error = place_list(&place, &request->caller, add_name, &request->answer,
				   &request->why);
	place_release(&place);
	return error;
}
