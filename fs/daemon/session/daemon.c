#include "fs/daemon/session/daemon.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/text/escape.h"

#define THREAD_STACK_BYTES MIB

struct daemon this_daemon;

void daemon_learn_machine(void)
{
	const char *clock = environment_value("GPUTRACE_CLOCK");
	SCOPED_BUFFER id = {0};

	gethostname(this_daemon.host, sizeof(this_daemon.host) - 1);
	read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 256, &id);
	snprintf(this_daemon.boot_id, sizeof(this_daemon.boot_id), "%.36s",
		 id.size ? buffer_text(&id) : "unknown");
	this_daemon.uses_counter =
		!(clock && !strcasecmp(clock, "monotonic")) && cycle_counter_is_steady();
	this_daemon.started = read_both_clocks();
}

void daemon_say(const char *format, ...)
{
	SCOPED_BUFFER text = {0}, line = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	buffer_puts(&line, "gputraced: ");
	escape_plain(&line, buffer_text(&text));
	buffer_putc(&line, '\n');
	/* Any user can cause a line, so the file must not grow without end. */
	if (this_daemon.has_own_log && lseek(STDERR_FILENO, 0, SEEK_END) > (off_t)LIMIT_LOG_BYTES)
		(void)!ftruncate(STDERR_FILENO, 0);
	write_all(STDERR_FILENO, line.data, line.size);
}

int daemon_spawn(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);

	const int error = pthread_create(&thread, &attributes, run, argument);

	pthread_attr_destroy(&attributes);
	return error;
}

static void *close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
	return NULL;
}

void daemon_close_foreign(int fd)
{
	void *argument = (void *)(intptr_t)fd;

	/* Only shared memory has seals, and closing that never waits. */
	if (fd >= 0 && (fcntl(fd, F_GET_SEALS) >= 0 || daemon_spawn(close_descriptor, argument)))
		close(fd);
}
