/* Any other node's relay: it puts the head's questions to the local daemon. */
#include <string.h>

#include "fs/relay/mail.h"
#include "fs/relay/relay.h"
#include "lib/base/varint.h"
#include "lib/client/client.h"

static const char *const requests[ASK_COUNT] = {"node-report", "node-blocks", "node-commands",
						"node-stacks", "node-excerpt"};

static void send_answer(const struct relay *relay, enum ask ask, int error,
			const struct failure *why, const struct buffer *data)
{
	SCOPED_BUFFER body = {0};

	put_number(&body, ask);
	put_number(&body, (uint64_t)-error);
	if (error)
		buffer_puts(&body, why->text);
	else
		buffer_append(&body, data->data, data->size);
	mail_send(relay->head, RELAY_ANSWER, body.data, body.size);
}

/* The head has at most one question of each kind out, so a slow one holds up no other. */
static void begin_asking(const struct relay *relay, struct buffer *body, struct pollfd *waiting)
{
	const char *const text = buffer_text(body);
	const enum ask ask = (unsigned char)text[0];
	const char *words[2 + ASK_MOST_ARGUMENTS + 1] = {NULL, relay->session};
	struct failure why;

	if (ask >= ASK_COUNT || waiting[ask].fd >= 0)
		return;
	words[0] = requests[ask];
	for (size_t at = 1, i = 2; at < body->size && i < 2 + ASK_MOST_ARGUMENTS; i++) {
		words[i] = text + at;
		at += strlen(words[i]) + 1;
	}
	waiting[ask].fd = client_begin(&relay->place, words, &why);
	if (waiting[ask].fd < 0)
		send_answer(relay, ask, waiting[ask].fd, &why, NULL);
}

static void finish_asking(const struct relay *relay, enum ask ask, struct pollfd *waiting)
{
	SCOPED_BUFFER data = {0};
	struct failure why;
	const int error = client_collect(waiting->fd, &data, &why);

	send_answer(relay, ask, error, &why, &data);
	waiting->fd = -1;
}

static void send_pong(const struct relay *relay)
{
	uint8_t body[VARINT_MAX_BYTES];
	const uint8_t *end = varint_write(body, zigzag((uint64_t)relay_now(relay)));

	mail_send(relay->head, RELAY_PONG, body, (size_t)(end - body));
}

void relay_node(const struct relay *relay)
{
	struct pollfd waiting[ASK_COUNT];
	bool has_quit = false;

	for (enum ask ask = 0; ask < ASK_COUNT; ask++)
		waiting[ask] = (struct pollfd){.fd = -1, .events = POLLIN};
	mail_send(relay->head, RELAY_HELLO, relay->hello.data, relay->hello.size);
	while (!has_quit) {
		mail_pause(waiting, ASK_COUNT);
		for (enum ask ask = 0; ask < ASK_COUNT; ask++)
			if (waiting[ask].fd >= 0 && waiting[ask].revents)
				finish_asking(relay, ask, &waiting[ask]);
		for (struct letter letter; mail_receive(&letter); buffer_free(&letter.body)) {
			if (letter.kind == RELAY_PING)
				send_pong(relay);
			else if (letter.kind == RELAY_ASK)
				begin_asking(relay, &letter.body, waiting);
			has_quit |= letter.kind == RELAY_QUIT;
		}
	}
}
