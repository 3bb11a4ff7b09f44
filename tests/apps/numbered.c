/*
 * Emits numbered events on command, one command a line, and answers each with "done". A thread's
 * events are counters named after it, whose values count from 0 across all commands.
 *
 *	count N [THREADS]	N events on each of THREADS new threads, or on the main one
 *	spin THREADS, halt	emit without pause until `halt`, which says how many each emitted
 *	crowd N			N threads make a mark each, and stay
 *	names N			N ranges, each with a name of its own
 *	literals N		N times the marks "tick" and "tock", and one from a buffer that
 *changes mark|push TEXT, pop	annotations; in TEXT, \xNN is a byte
 *	start, stop		gputrace_start and gputrace_stop
 *	fork N			a child emits N, and exits
 *	close			close every descriptor above stderr
 *	kill, segv, _exit, exec	end in that way
 */
#include <gputrace.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 64

static struct emitter {
	pthread_t thread;
	char name[16];
	long next, last;
} emitters[THREADS_MAX + 1];
static struct emitter *const main_emitter = &emitters[THREADS_MAX];
static atomic_bool is_halted;
static long running;

static void *emit(void *argument)
{
	struct emitter *emitter = argument;

	while (emitter->last < 0 ? !is_halted : emitter->next < emitter->last) {
		gputrace_counter(emitter->name, (double)emitter->next++);
		if (emitter->last < 0 && emitter->next % 16 == 0)
			usleep(1000); /* keeps the trace small enough to read back */
	}
	return NULL;
}

static void begin_threads(long threads, long count)
{
	is_halted = false;
	for (running = 0; running < threads && running < THREADS_MAX; running++) {
		struct emitter *emitter = &emitters[running];

		snprintf(emitter->name, sizeof(emitter->name), "t%d", (int)running);
		emitter->last = count < 0 ? -1 : emitter->next + count;
		pthread_create(&emitter->thread, NULL, emit, emitter);
	}
}

static void end_threads(void)
{
	is_halted = true;
	printf("emitted");
	for (long i = 0; i < running; i++) {
		pthread_join(emitters[i].thread, NULL);
		printf(" %ld", emitters[i].next);
	}
	printf("\n");
}

static void count_here(long count)
{
	main_emitter->last = main_emitter->next + count;
	emit(main_emitter);
}

static void count_in_child(long count)
{
	const pid_t child = fork();

	if (!child) {
		*main_emitter = (struct emitter){.name = "child"};
		count_here(count);
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

static void *mark_and_stay(void *has_marked)
{
	gputrace_mark("crowd");
	sem_post(has_marked);
	pause();
	return NULL;
}

static void gather_crowd(long count)
{
	static sem_t has_marked;
	pthread_t thread;

	sem_init(&has_marked, 0, 0);
	while (count-- && !pthread_create(&thread, NULL, mark_and_stay, &has_marked))
		sem_wait(&has_marked);
}

static void make_names(long count)
{
	static long next;
	char name[32];

	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "name %ld", next++);
		gputrace_range_push(name);
		gputrace_range_pop();
	}
}

static void mark_literals(long count)
{
	static char changing[] = "0";

	for (long i = 0; i < count; i++) {
		gputrace_mark("tick");
		gputrace_mark("tock");
		changing[0] = (char)('0' + i % 2);
		gputrace_mark(changing);
	}
}

static char *unescaped(char *text)
{
	char *to = text;

	for (const char *from = text; *from; to++) {
		if (!strncmp(from, "\\x", 2)) {
			*to = (char)strtol((char[]){from[2], from[3], 0}, NULL, 16);
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return text;
}

static bool ends_process(const char *command)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	if (!strcmp(command, "kill"))
		raise(SIGKILL);
	if (!strcmp(command, "segv")) {
		signal(SIGSEGV, SIG_DFL);
		raise(SIGSEGV);
	}
	if (!strcmp(command, "_exit"))
		_exit(0);
	if (!strcmp(command, "exec"))
		execlp("true", "true", (char *)NULL);
	return false;
}

static bool obey(const char *command, char *text)
{
	char *rest;
	const long number = strtol(text, &rest, 10), threads = strtol(rest, NULL, 10);

	if (!strcmp(command, "count") && threads) {
		begin_threads(threads, number);
		end_threads();
	} else if (!strcmp(command, "count")) {
		count_here(number);
	} else if (!strcmp(command, "spin")) {
		begin_threads(number, -1);
	} else if (!strcmp(command, "halt")) {
		end_threads();
	} else if (!strcmp(command, "crowd")) {
		gather_crowd(number);
	} else if (!strcmp(command, "names")) {
		make_names(number);
	} else if (!strcmp(command, "literals")) {
		mark_literals(number);
	} else if (!strcmp(command, "mark")) {
		gputrace_mark(unescaped(text));
	} else if (!strcmp(command, "push")) {
		gputrace_range_push(unescaped(text));
	} else if (!strcmp(command, "pop")) {
		gputrace_range_pop();
	} else if (!strcmp(command, "start")) {
		gputrace_start();
	} else if (!strcmp(command, "stop")) {
		gputrace_stop();
	} else if (!strcmp(command, "fork")) {
		count_in_child(number);
	} else if (!strcmp(command, "close")) {
		closefrom(STDERR_FILENO + 1);
	} else {
		return ends_process(command);
	}
	return true;
}

int main(void)
{
	char *line = NULL;
	size_t room = 0;
	bool is_understood = true;

	*main_emitter = (struct emitter){.name = "main"};
	setvbuf(stdout, NULL, _IOLBF, 0);
	while (is_understood && getline(&line, &room, stdin) > 0) {
		char *text = line + strcspn(line, " \n");

		*text++ = '\0';
		text[strcspn(text, "\n")] = '\0';
		is_understood = obey(line, text);
		puts(is_understood ? "done" : "no such command");
	}
	free(line);
	return !is_understood;
}
