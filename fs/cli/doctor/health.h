/* The lines of `gputrace doctor`. */
#pragma once

#include <stdbool.h>

enum health {
	HEALTH_GOOD,
	HEALTH_UNUSED,	/* this machine does not have it, and need not */
	HEALTH_LIMITED, /* one feature will not work */
	HEALTH_BROKEN,	/* nothing can be recorded */
};

/* Prints a line, and the fix if it is not NULL. Returns `health`. */
enum health doctor_report(enum health health, const char *subject, const char *fix,
			  const char *format, ...) __attribute__((format(printf, 4, 5)));

struct report {
	enum health health;
	const char *subject, *text;
	const char *fix; /* or NULL */
};

/* Reads the next such line from another `doctor`'s output, which it cuts up. False at the end. */
bool doctor_read_report(char **text, struct report *report);

/* The folder that decides whether a daemon could make that path. The caller frees it. */
char *nearest_existing(const char *path);
