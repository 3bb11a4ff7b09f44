#include "fs/attach/news.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

void news_send(enum news_kind kind, int value, const char *text)
{
	struct attach_news message = {.kind = kind, .value = value};

	failure_set(&message.message, "%s", text);
	send(STDIN_FILENO, &message, sizeof(message), MSG_NOSIGNAL);
}

void news_note(const char *format, ...)
{
	struct failure note;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note.text, sizeof(note.text), format, arguments);
	va_end(arguments);
	news_send(NEWS_NOTE, 0, note.text);
}

bool news_of_target(pid_t pid)
{
	char answer;

	news_send(NEWS_TARGET, pid, "");
	return recv(STDIN_FILENO, &answer, 1, 0) == 1;
}

bool news_is_awaited(void)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLRDHUP}, 1, 0) <= 0;
}
