/*
 * gputrace.h: a program's own annotations, for C and C++.
 *
 * There is no library to link. Without the agent every call does nothing. Names are copied at
 * the call, so they may be built in a buffer that is then used again.
 */
#ifndef GPUTRACE_H
#define GPUTRACE_H

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel launch. The pointers hold until the callback returns. */
struct gputrace_launch {
	const char *api;    /* "opencl", "cuda", "hip" or "cnrt" */
	const char *name;   /* as the runtime has it: C++ names are mangled */
	const void *kernel; /* the runtime's handle */
	const void *queue;
	unsigned long grid[3];	/* groups */
	unsigned long block[3]; /* items in a group; 0 where the runtime chooses */
};

typedef void (*gputrace_launch_callback)(const struct gputrace_launch *launch, void *user_data);

/* The agent's entry points. They are weak, and so null without it. */
#define GPUTRACE_WEAK __attribute__((weak, visibility("default")))
GPUTRACE_WEAK void gputrace_agent_mark(const char *name);
GPUTRACE_WEAK void gputrace_agent_range_push(const char *name);
GPUTRACE_WEAK void gputrace_agent_range_pop(void);
GPUTRACE_WEAK void gputrace_agent_counter(const char *name, double value);
GPUTRACE_WEAK void gputrace_agent_start(void);
GPUTRACE_WEAK void gputrace_agent_stop(void);
GPUTRACE_WEAK int gputrace_agent_subscribe(gputrace_launch_callback callback, void *user_data);
GPUTRACE_WEAK void gputrace_agent_unsubscribe(int subscription);
GPUTRACE_WEAK const char *gputrace_agent_kernel_name(const void *kernel);

/*
 * Declares `entry`, an entry point's address. On x86-64 it is read from the GOT at each call:
 * the linker would make a plain reference null for good in a program that is not PIE, and the
 * compiler would keep it across an attach.
 */
#if defined(__x86_64__) && defined(__LP64__)
#define GPUTRACE_FIND(symbol)                                                            \
	__typeof__(&(symbol)) entry;                                                     \
	__asm__ __volatile__(".weak " #symbol "\n\tmovq " #symbol "@GOTPCREL(%%rip), %0" \
			     : "=r"(entry))
#else
#define GPUTRACE_FIND(symbol) __typeof__(&(symbol)) entry = &(symbol)
#endif

/* A moment in time. */
static __inline__ void gputrace_mark(const char *name)
{
	GPUTRACE_FIND(gputrace_agent_mark);
	if (entry)
		entry(name);
}

/* Opens a range on this thread. Ranges nest. */
static __inline__ void gputrace_range_push(const char *name)
{
	GPUTRACE_FIND(gputrace_agent_range_push);
	if (entry)
		entry(name);
}

/* Closes this thread's innermost range. */
static __inline__ void gputrace_range_pop(void)
{
	GPUTRACE_FIND(gputrace_agent_range_pop);
	if (entry)
		entry();
}

/* A sample of a value that changes over time. */
static __inline__ void gputrace_counter(const char *name, double value)
{
	GPUTRACE_FIND(gputrace_agent_counter);
	if (entry)
		entry(name, value);
}

/* As `echo start > ctl`: it starts the whole session, and returns once all of it records. */
static __inline__ void gputrace_start(void)
{
	GPUTRACE_FIND(gputrace_agent_start);
	if (entry)
		entry();
}

/* As `echo stop > ctl`, for the whole session. */
static __inline__ void gputrace_stop(void)
{
	GPUTRACE_FIND(gputrace_agent_stop);
	if (entry)
		entry();
}

/*
 * Has `callback` run on the launching thread before each kernel launch, whether or not a session
 * records. Returns a subscription above 0, or 0 without the agent or past 16 subscriptions.
 */
static __inline__ int gputrace_subscribe(gputrace_launch_callback callback, void *user_data)
{
	GPUTRACE_FIND(gputrace_agent_subscribe);
	return entry ? entry(callback, user_data) : 0;
}

/*
 * Ends a subscription. When it returns the callback is not running and will not run again;
 * called from inside a callback, it does not wait for other threads.
 */
static __inline__ void gputrace_unsubscribe(int subscription)
{
	GPUTRACE_FIND(gputrace_agent_unsubscribe);
	if (entry)
		entry(subscription);
}

/* The name of a kernel handle or host function, valid for ever; null if it is not known. */
static __inline__ const char *gputrace_kernel_name(const void *kernel)
{
	GPUTRACE_FIND(gputrace_agent_kernel_name);
	return entry ? entry(kernel) : (const char *)0;
}

#undef GPUTRACE_FIND
#undef GPUTRACE_WEAK

#ifdef __cplusplus
}
#endif

#endif
