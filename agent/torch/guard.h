/* Calling C++ from a hook that has something to do afterwards, also if an exception passes. */
#pragma once

/* It lives on the hook's stack, usually as the first member of what `thrown` needs. */
struct guard {
	void (*run)(struct guard *guard);
	void (*thrown)(struct guard *guard); /* runs during the unwinding, and must not throw */
	struct guard *outer;
};

void guard_run(struct guard *guard);
