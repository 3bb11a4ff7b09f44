/* Any other node's relay: it puts the head's questions to the local daemon. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "fs/relay/mail.h"
#include "fs/relay/relay.h"
#include "lib/base/memory.h"
#include "lib/base/varint.h"
#include "lib/client/client.h"

/* Once Slurm is ending the job, a head that is silent for this long has been killed. */
#define LAST_PATIENCE_MS 5000

static const char *const requests[ASK_COUNT] = {"node-report", "node-blocks", "node-commands",
						"node-stacks", "node-excerpt"};

static struct mail mail = {STDIN_FILENO, STDOUT_FILENO, .peer_count = 1};

static void tell_head(enum relay_message kind, const void *body, size_t size)
{
	mail_send(&mail, mail.first_peer, kind, body, size);
}

static void send_answer(enum ask ask, int error, const struct failure *why,
			const struct buffer *data)
{
	SCOPED_BUFFER body = {0};

	put_number(&body, ask);
	put_number(&body, (uint64_t)-error);
	if (error)
		buffer_puts(&body, why->text);
	else
		buffer_append(&body, data->data, data->size);
	tell_head(RELAY_ANSWER, body.data, body.size);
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
		send_answer(ask, waiting[ask].fd, &why, NULL);
}

static void finish_asking(enum ask ask, struct pollfd *waiting)
{
	SCOPED_BUFFER data = {0};
	struct failure why;
	const int error = client_collect(waiting->fd, &data, &why);

	send_answer(ask, error, &why, &data);
	waiting->fd = -1;
}

static void send_pong(const struct relay *relay)
{
	uint8_t body[VARINT_MAX_BYTES];
	const uint8_t *end = varint_write(body, zigzag((uint64_t)relay_now(relay)));

	tell_head(RELAY_PONG, body, (size_t)(end - body));
}

/* Slurm warns every step of the job's end, and the head may still have questions. Or returns -1. */
static int catch_warning(void)
{
	sigset_t warning;

	if (!environment_value("SLURM_STEP_ID"))
		return -1;
	/* These are for the job's own ranks: scancel --signal reaches every step. */
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	sigemptyset(&warning);
	sigaddset(&warning, SIGTERM);
	sigprocmask(SIG_BLOCK, &warning, NULL);
	return signalfd(-1, &warning, SFD_CLOEXEC);
}

void relay_node(const struct relay *relay, unsigned peer, bool is_on_head)
{
	struct pollfd waiting[ASK_COUNT + 3], *const pipes = waiting + ASK_COUNT;
	struct pollfd *const warning = pipes + 2;
	int patience_ms = -1;
	bool has_quit = false;

	*warning = (struct pollfd){catch_warning(), POLLIN, 0};
	mail.first_peer = peer;
	tell_head(is_on_head ? RELAY_ON_HEAD : RELAY_HELLO, relay->hello.data, relay->hello.size);
	fcntl(mail.to, F_SETFL, O_NONBLOCK);
	for (enum ask ask = 0; ask < ASK_COUNT; ask++)
		waiting[ask] = (struct pollfd){.fd = -1, .events = POLLIN};
	while (!has_quit && mail.from >= 0 && mail.to >= 0) {
		mail_watch(&mail, pipes);

		const int ready = poll(waiting, COUNT_OF(waiting), patience_ms);

		has_quit = !ready;
		if (ready <= 0)
			continue;
		if (warning->revents) {
			warning->fd = -1;
			patience_ms = LAST_PATIENCE_MS;
			tell_head(RELAY_ENDING, "", 0);
		}
		mail_exchange(&mail, pipes);
		for (enum ask ask = 0; ask < ASK_COUNT; ask++)
			if (waiting[ask].revents)
				finish_asking(ask, &waiting[ask]);
		for (struct letter letter; mail_receive(&mail, &letter);
		     buffer_free(&letter.body)) {
			if (letter.kind == RELAY_PING)
				send_pong(relay);
			else if (letter.kind == RELAY_ASK)
				begin_asking(relay, &letter.body, waiting);
			has_quit |= letter.kind == RELAY_QUIT;
		}
	}
	mail_free(&mail);
}
