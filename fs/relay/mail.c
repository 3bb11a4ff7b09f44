#include "fs/relay/mail.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/client/channel.h"
#include "lib/nodes/piped.h"

/* A line is the mark, the node's number, one of the two signs, and escaped bytes. */
#define MARK "@gputrace:"
#define MORE_FOLLOWS '+'
#define LAST_LINE '.'
#define ESCAPE '='
#define ESCAPE_SHIFT 64
/* With every byte escaped, a line is still within the 1,024 that srun keeps whole. */
#define BYTES_PER_LINE 480

/* It follows the body. The nodes of a cluster have one byte order. */
struct seal {
	uint32_t kind, checksum;
};

static struct seal seal_of(uint32_t kind, const void *body, size_t size)
{
	return (struct seal){kind, (uint32_t)hash_bytes(body, size, kind)};
}

static void put_line(struct buffer *out, unsigned peer, char sign, const char *bytes, size_t size)
{
	buffer_printf(out, MARK "%u%c", peer, sign);

	char *at = buffer_reserve(out, 2 * size + 1);

	for (const char *byte = bytes; byte < bytes + size; byte++) {
		const bool is_special = !*byte || *byte == '\n' || *byte == '\r' || *byte == ESCAPE;

		*at = ESCAPE;
		at += is_special;
		*at++ = (char)(*byte + is_special * ESCAPE_SHIFT);
	}
	*at++ = '\n';
	out->size = (size_t)(at - out->data);
}

static void append_unescaped(struct buffer *out, const char *text, const char *end)
{
	char *at = buffer_reserve(out, (size_t)(end - text));

	for (; text < end && *text != '\r'; text++) {
		if (*text == ESCAPE && text + 1 < end)
			*at++ = (char)(*++text - ESCAPE_SHIFT);
		else
			*at++ = *text;
	}
	out->size = (size_t)(at - out->data);
}

static void flush(struct mail *mail)
{
	const ssize_t size =
		write(mail->to, mail->out.data + mail->out_sent, mail->out.size - mail->out_sent);

	if (size > 0)
		mail->out_sent += (size_t)size;
	else if (errno != EAGAIN && errno != EINTR)
		piped_close(&mail->to);
	if (mail->out_sent == mail->out.size || mail->to < 0)
		mail->out.size = mail->out_sent = 0;
}

void mail_send(struct mail *mail, unsigned peer, enum relay_message kind, const void *body,
	       size_t size)
{
	const struct seal seal = seal_of(kind, body, size);
	char last[BYTES_PER_LINE + sizeof(seal)];
	const char *rest = body;

	for (; size > BYTES_PER_LINE; rest += BYTES_PER_LINE, size -= BYTES_PER_LINE)
		put_line(&mail->out, peer, MORE_FOLLOWS, rest, BYTES_PER_LINE);
	memcpy(mempcpy(last, rest, size), &seal, sizeof(seal));
	put_line(&mail->out, peer, LAST_LINE, last, size + sizeof(seal));
	flush(mail);
}

void mail_watch(const struct mail *mail, struct pollfd watched[2])
{
	watched[0] = (struct pollfd){mail->from, POLLIN, 0};
	watched[1] = (struct pollfd){mail->out.size ? mail->to : -1, POLLOUT, 0};
}

void mail_exchange(struct mail *mail, const struct pollfd watched[2])
{
	if (watched[1].revents && mail->out.size)
		flush(mail);
	if (!watched[0].revents)
		return;
	buffer_drop(&mail->in, mail->in_taken);
	mail->in_taken = 0;
	piped_read(&mail->from, &mail->in);
}

/* A damaged letter is never answered, and so its node is shown as stale. */
static bool open_letter(struct buffer *whole, unsigned peer, struct letter *letter)
{
	struct seal seal = {0};
	const bool has_seal = whole->size >= sizeof(seal);

	if (has_seal) {
		whole->size -= sizeof(seal);
		memcpy(&seal, whole->data + whole->size, sizeof(seal));
	}
	if (!has_seal || seal.checksum != seal_of(seal.kind, whole->data, whole->size).checksum) {
		fputs("gputrace-relay: the launcher has changed a message on its way\n", stderr);
		whole->size = 0;
		return false;
	}
	*letter = (struct letter){(enum relay_message)seal.kind, peer, *whole};
	*whole = (struct buffer){0};
	return true;
}

/* The line has a NUL at `end`. Returns whether it completes a letter. */
static bool take_line(struct mail *mail, const char *line, const char *end, struct letter *letter)
{
	const char *mark = strstr(line, MARK);
	char *sign = NULL;
	const unsigned long peer = mark ? strtoul(mark + strlen(MARK), &sign, 10) : 0;

	if (!sign || (*sign != MORE_FOLLOWS && *sign != LAST_LINE)) {
		fprintf(stderr, "%s\n", line);
		return false;
	}
	if (peer - mail->first_peer >= mail->peer_count)
		return false;
	if (!mail->unfinished)
		mail->unfinished = must_calloc(mail->peer_count, sizeof(*mail->unfinished));

	struct buffer *whole = &mail->unfinished[peer - mail->first_peer];

	if (whole->size < FRAME_MAX_BYTES)
		append_unescaped(whole, sign + 1, end);
	return *sign == LAST_LINE && open_letter(whole, (unsigned)peer, letter);
}

bool mail_receive(struct mail *mail, struct letter *letter)
{
	while (mail->in_taken < mail->in.size) {
		char *line = mail->in.data + mail->in_taken;
		char *end = memchr(line, '\n', mail->in.size - mail->in_taken);

		if (!end)
			break;
		*end = '\0';
		mail->in_taken += (size_t)(end - line) + 1;
		if (take_line(mail, line, end, letter))
			return true;
	}
	return false;
}

void mail_free(struct mail *mail)
{
	for (unsigned i = 0; mail->unfinished && i < mail->peer_count; i++)
		buffer_free(&mail->unfinished[i]);
	free(mail->unfinished);
	buffer_free(&mail->in);
	buffer_free(&mail->out);
}
