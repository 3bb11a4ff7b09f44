/*
 * frames PID [ROUNDS] prints the Python frames of a process's threads, as lines of JSON. It says
 * on stderr how much processor time a round took.
 */
#include <stdio.h>
#include <time.h>

#include "fs/inspect/python/python.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"

static double processor_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void print_stack(pid_t tid, const struct python_stack *stack)
{
	SCOPED_BUFFER out = {0};
	pid_t ids[PID_LEVELS_MAX];

	buffer_printf(&out, "{\"tid\": %d, \"lacks_inner\": %d, \"lacks_outer\": %d, \"frames\": [",
		      ids[proc_nested_ids(tid, ids) - 1], stack->lacks_inner, stack->lacks_outer);
	for (size_t i = 0; i < stack->depth; i++) {
		const struct python_frame *frame = &stack->frames[i];

		buffer_puts(&out, i ? ", {\"function\": \"" : "{\"function\": \"");
		escape_json(&out, frame->function);
		buffer_puts(&out, "\", \"file\": \"");
		escape_json(&out, frame->file);
		buffer_printf(&out,
			      "\", \"line\": %d, \"own\": %d, \"entry\": %d, \"anchor\": %lu}",
			      frame->line, frame->is_own, frame->is_entry, frame->anchor);
	}
	printf("%s]}\n", buffer_text(&out));
}

int main(int argc, char **argv)
{
	static struct python_stack stack;
	const pid_t pid = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	const long rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
	struct mappings mappings;
	struct python *python;
	struct failure why;
	double spent = 0;

	mappings_read(&mappings, pid);

	const int error = python_open(pid, &mappings, &python, &why);

	mappings_free(&mappings);
	if (error) {
		fprintf(stderr, "%s\n", why.text);
		return -error;
	}

	const struct pid_list threads = proc_threads(pid);

	for (long round = 0; round < rounds; round++)
		for (size_t i = 0; i < threads.count; i++) {
			spent -= processor_us();
			if (!i)
				python_find_threads(python);
			python_read(python, threads.pids[i], false, &stack);
			spent += processor_us();
			print_stack(threads.pids[i], &stack);
		}
	fprintf(stderr, "%.1f us a round\n", spent / (double)rounds);
	free(threads.pids);
	python_close(python);
	return 0;
}
