/* The lines of `gputrace doctor`. */
#pragma once

enum health {
	HEALTH_GOOD,
	HEALTH_UNUSED,	/* this machine does not have it, and need not */
	HEALTH_LIMITED, /* one feature will not work */
	HEALTH_BROKEN,	/* nothing can be recorded */
};

/* Prints a line, and the fix if it is not NULL. Returns `health`. */
enum health doctor_report(enum health health, const char *subject, const char *fix,
			  const char *format, ...) __attribute__((format(printf, 4, 5)));
