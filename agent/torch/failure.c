#include "agent/torch/failure.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/core/base/listener.h"
#include "agent/core/base/names.h"
#include "agent/hook/hook.h"
#include "agent/torch/python.h"
#include "lib/abi/python/names.h"

#define LINE_BYTES 240
#define TRACEBACK_MAX 4096

static _Atomic bool is_watching; /* publishes `python` */
static python_object *sys_exit;	 /* as it was; the interpreter's lock guards it */

/* The innermost of the program's own lines in a traceback, as a NAME_LINE; or NAME_NONE. */
static uint32_t own_line(python_object *exception)
{
	python_object *entry = python_attribute(exception, "__traceback__");
	char text[2 * LINE_BYTES] = "";

	for (int depth = 0; entry && depth < TRACEBACK_MAX; depth++) {
		OWNED python_object *passed = entry;
		OWNED python_object *line = python_attribute(passed, "tb_lineno");
		OWNED python_object *frame = python_attribute(passed, "tb_frame");
		OWNED python_object *code = python_attribute(frame, "f_code");
		OWNED python_object *file = python_attribute(code, "co_filename");
		OWNED python_object *function =
			python_attribute(code, "co_qualname") ?: python_attribute(code, "co_name");

		if (file && name_is_own_file(python_text(file)))
			snprintf(text, sizeof(text), "%.200s:%ld/%.200s",
				 basename(python_text(file)), python_number(line),
				 python_text(function));
		entry = python_attribute(passed, "tb_next");
	}
	python_drop(&entry);
	return *text ? agent_name_of_kind(NAME_LINE, text) : NAME_NONE;
}

/* Up to the end of its line, and never in the middle of a character. */
static int shown_length(const char *line)
{
	size_t length = MIN(strcspn(line, "\n"), LINE_BYTES);

	while (length && (line[length] & 0xc0) == 0x80)
		length--;
	return (int)length;
}

/* Of a long message the first line often says most, but of a loader's the last. */
static uint32_t describe(python_object *exception, const char *type_name)
{
	OWNED python_object *message = python.PyObject_Str(exception);
	const char *first = python_text(message), *last = first;
	char text[3 * LINE_BYTES];

	for (const char *at = first; (at = strchr(at, '\n')) && *++at;)
		last = *at == '\n' ? last : at;
	snprintf(text, sizeof(text), "%.100s%s%.*s%s%.*s", type_name, *first ? ": " : "",
		 shown_length(first), first, last == first ? "" : " ... ",
		 last == first ? 0 : shown_length(last), last);
	return agent_name(text);
}

static void note_exception(python_object *exception)
{
	OWNED python_object *type = python_attribute(exception, "__class__");
	OWNED python_object *type_name = python_attribute(type, "__name__");
	const char *name = python_text(type_name);

	/* Ctrl-C is no failure of the rank's own. */
	if (*name && strcmp(name, "KeyboardInterrupt") != 0 && strcmp(name, "SystemExit") != 0 &&
	    strcmp(name, "NoneType") != 0 && is_traced_process()) {
		const uint32_t line = own_line(exception);

		agent_page->life.last_words = agent_sited_at_line(describe(exception, name), line);
	}
	python.PyErr_Clear();
}

/* Python has printed the exception that nothing caught, and keeps it for a debugger. */
static python_object *on_exit_handlers(python_object *self, python_object *arguments)
{
	(void)self, (void)arguments;
	note_exception(python.PySys_GetObject("last_value"));
	return python_none();
}

static bool is_on_main_thread(void)
{
	return agent_state == AGENT_TRACED && syscall(SYS_gettid) == agent_traced_pid;
}

/* torch.multiprocessing and Hydra catch a script's exception, and call sys.exit(1) meanwhile. */
static python_object *on_sys_exit(python_object *self, python_object *arguments,
				  python_object *keywords)
{
	OWNED python_object *type = NULL;
	OWNED python_object *exception = NULL;
	OWNED python_object *traceback = NULL;

	(void)self;
	python.PyErr_GetExcInfo(&type, &exception, &traceback);
	if (python_number(python.PyTuple_GetItem(arguments, 0)) > 0 && is_on_main_thread())
		note_exception(exception);
	return python.PyObject_Call(sys_exit, arguments, keywords);
}

static void follow_sys_exit(void)
{
	/* Another library, such as wandb, may have put a function with keywords there. */
	static const struct python_method method = {"exit", (void *)on_sys_exit,
						    PYTHON_TUPLE | PYTHON_KEYWORDS, NULL};
	python_object *sys = python_module("sys");
	OWNED python_object *name = python_attribute(sys, "__name__");
	OWNED python_object *function = name ? python.PyCFunction_NewEx(&method, sys, name) : NULL;

	sys_exit = python_attribute(sys, "exit");
	if (sys_exit && function)
		python.PySys_SetObject("exit", function);
}

bool failure_watch(void)
{
	static const struct python_method method = PYTHON_METHOD("gputrace_exit", on_exit_handlers);
	OWNED python_object *handler = python.PyCFunction_NewEx(&method, NULL, NULL);
	OWNED python_object *result = python_call(python_module("atexit"), "register", handler);

	follow_sys_exit();
	is_watching = true;
	return result != NULL;
}

static uint32_t at_script_line(uint32_t words)
{
	return agent_sited_in_script(words, (const void *)python.Py_IsInitialized);
}

/* The agent handles no signal. But Python's faulthandler does, and then raises it again. */
static void note_signal(pid_t to, int number)
{
	if (is_watching && to == agent_traced_pid && is_traced_process() &&
	    !agent_page->life.last_words &&
	    (number == SIGKILL || number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
	     number == SIGILL || number == SIGABRT))
		agent_page->life.last_words = at_script_line(AGENT_NAME(LAST_WORDS_SIGNAL));
}

AGENT_LISTENER = {.sends_signal = note_signal};

/* Nothing runs after a crash, so the line of each call through ctypes or cffi is noted first. */
static void call_foreign(void *signature, void *function, void *result, void *arguments)
{
	__typeof__(&call_foreign) const real = hook_door(API_NONE)->real;
	uint32_t words = at_script_line(AGENT_NAME(LAST_WORDS_FOREIGN));
	const bool is_noted = atomic_compare_exchange_strong(&agent_page->life.last_words,
							     &(uint32_t){NAME_NONE}, words);

	real(signature, function, result, arguments);
	if (is_noted)
		atomic_compare_exchange_strong(&agent_page->life.last_words, &words, NAME_NONE);
}

static void *before_foreign_call(const uintptr_t *arguments)
{
	(void)arguments;
	return is_watching && is_on_main_thread() ? call_foreign : NULL;
}

HOOK_FUNCTION(&plain_preludes, ffi_call, before_foreign_call);
