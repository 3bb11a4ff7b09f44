#include "lib/client/channel.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/wire.h"

/* Both ends are on one machine. */
struct frame_header {
	uint32_t kind, peer;
	uint64_t size;
};

void channel_put(struct channel *channel, unsigned kind, unsigned peer, const void *body,
		 size_t size)
{
	const struct frame_header header = {kind, peer, size};

	buffer_append(&channel->out, &header, sizeof(header));
	buffer_append(&channel->out, body, size);
}

static void drop_front(struct buffer *buffer, size_t *used)
{
	buffer_drop(buffer, *used);
	*used = 0;
}

int channel_flush(struct channel *channel)
{
	int error = 0;

	while (!error && channel->out_sent < channel->out.size) {
		const size_t left = channel->out.size - channel->out_sent;
		const size_t size = left < WIRE_PAYLOAD_MAX ? left : WIRE_PAYLOAD_MAX;

		error = wire_send(channel->fd, WIRE_DATA, 0, channel->out.data + channel->out_sent,
				  size, -1);
		channel->out_sent += error ? 0 : size;
	}
	if (channel->out_sent >= channel->out.size / 2)
		drop_front(&channel->out, &channel->out_sent);
	return error == -EAGAIN ? 0 : error;
}

/* Returns 1, 0 if it would block, or -errno. */
static int receive_more(struct channel *channel)
{
	struct wire_header header;

	drop_front(&channel->in, &channel->in_taken);

	char *payload = buffer_reserve(&channel->in, WIRE_PAYLOAD_MAX);
	const ssize_t size = wire_receive(channel->fd, &header, payload, WIRE_PAYLOAD_MAX, NULL);

	if (size < 0)
		return size == -EAGAIN ? 0 : (int)size;
	if (header.kind == WIRE_DONE) {
		channel->is_done = true;
		channel->result = -header.value;
		failure_set(&channel->why, "%.*s", (int)size, payload);
		return -EPIPE;
	}
	if (header.kind == WIRE_DATA)
		channel->in.size += (size_t)size;
	return 1;
}

int channel_get(struct channel *channel, struct frame *frame)
{
	int result = 1;

	for (; result > 0; result = receive_more(channel)) {
		const size_t left = channel->in.size - channel->in_taken;
		struct frame_header header;

		if (left < sizeof(header))
			continue;

		const char *start = channel->in.data + channel->in_taken;

		memcpy(&header, start, sizeof(header));
		if (header.size > FRAME_MAX_BYTES)
			return -EMSGSIZE;
		if (left - sizeof(header) < header.size)
			continue;
		*frame = (struct frame){header.kind, header.peer,
					reader_of(start + sizeof(header), header.size)};
		channel->in_taken += sizeof(header) + header.size;
		return 1;
	}
	return result;
}

int channel_result(const struct channel *channel, struct failure *why)
{
	if (!channel->is_done)
		return FAIL(why, ECONNRESET, "the daemon has ended: `gputraced` starts a new one");
	*why = channel->why;
	return channel->result;
}

void channel_free(struct channel *channel)
{
	buffer_free(&channel->in);
	buffer_free(&channel->out);
}
