/*
 * dlsym, for the names of the runtimes whose functions the agent exports.
 *
 * A program that asks whether a runtime is loaded must not find the agent's export in its place.
 * Where interposition is the only way in, one that opens the runtime and looks its functions up,
 * as Triton does, must get the hooks.
 *
 * What dlsym finds depends on its return address. So the export is a few instructions that ask
 * dlsym_route where to go and then jump there, and every other name is found as it would be.
 */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "agent/hook/symbols.h"

#if defined(__x86_64__)
#define ROUTE_AND_JUMP                                                          \
	"endbr64; mov (%rsp), %rdx; sub $24, %rsp; .cfi_adjust_cfa_offset 24\n" \
	"mov %rdi, (%rsp); mov %rsi, 8(%rsp); call dlsym_route\n"               \
	"mov (%rsp), %rdi; mov 8(%rsp), %rsi\n"                                 \
	"add $24, %rsp; .cfi_adjust_cfa_offset -24; jmp *%rax\n"
#elif defined(__aarch64__)
#define ROUTE_AND_JUMP /* hint 34 is `bti c` */                                   \
	"hint 34; stp x29, x30, [sp, #-32]!; .cfi_adjust_cfa_offset 32\n"         \
	".cfi_rel_offset x30, 8; stp x0, x1, [sp, #16]; mov x2, x30\n"            \
	"bl dlsym_route; mov x16, x0; ldp x0, x1, [sp, #16]\n"                    \
	"ldp x29, x30, [sp], #32; .cfi_adjust_cfa_offset -32; .cfi_restore x30\n" \
	"br x16\n"
#endif

#ifdef ROUTE_AND_JUMP

__asm__(".pushsection .text; .p2align 4; .globl dlsym; .type dlsym, %function\n"
	"dlsym: own_dlsym: .cfi_startproc\n" ROUTE_AND_JUMP
	".cfi_endproc; .size dlsym, . - dlsym; .popsection");

typedef void *lookup_fn(void *handle, const char *name);

AGENT_LOCAL lookup_fn own_dlsym;
AGENT_LOCAL __attribute__((used)) lookup_fn *dlsym_route(void *handle, const char *name,
							 const char *caller);
extern AGENT_LOCAL const char __ehdr_start[], __etext[]; /* the bounds of the agent's code */

/* Threads that race to fill it store the same value. */
static lookup_fn *_Atomic next_dlsym;

/* Not close or clock_gettime, which a sanitizer looks up before it can bear the longer way. */
static AGENT_RUNS_EARLY bool may_be_hooked(const char *name)
{
	const enum api api = agent_api_of(name, 0);

	if (api == API_NONE) /* CUPTI's, which are only there to make way for another profiler */
		return name[0] == 'c' && name[1] == 'u' && name[2] == 'p';
	return api == API_OPENCL ? name[2] >= 'A' && name[2] <= 'Z' : api != API_USER;
}

static const struct link_map *object_at(const void *address)
{
	struct link_map *object = NULL;
	Dl_info info;

	return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

static bool precedes_agent(const void *caller)
{
	const struct link_map *wanted = object_at(caller), *object = object_at(__ehdr_start);

	while (object && object != wanted)
		object = object->l_prev;
	return object;
}

/* A miss leaves its message for dlerror. */
static void *find_after_agent(void *unused, const char *name)
{
	(void)unused;
	return agent_find_next(name);
}

/* For a library that was opened with RTLD_LOCAL, RTLD_DEFAULT goes on to what it depends on. */
static void *find_in_dependencies(const void *caller, const char *name)
{
	const struct link_map *object = object_at(caller);
	void *handle = object && *object->l_name && agent_find_real(name)
			       ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD)
			       : NULL;
	void *found = handle ? next_dlsym(handle, name) : NULL;

	if (handle)
		dlclose(handle);
	return found;
}

/* Finds what the program would without the agent, and gives the hook if that leads there. */
static void *find_hooked(void *handle, const char *name)
{
	const int saved_errno = errno;
	void *const hook = agent_own_export(name);
	void *found = next_dlsym(handle, name);
	const bool gives_hook = found == hook || agent_api_of(name, TRAIT_LOOKED_UP) != API_NONE;

	if (found == hook) {
		found = find_after_agent(NULL, name);
		if (!found && handle == RTLD_DEFAULT)
			found = find_in_dependencies(__builtin_return_address(0), name);
		if (!found)
			find_after_agent(NULL, name); /* for its message */
	}
	if (found && gives_hook && agent_enabled() && found == agent_find_real(name))
		found = hook;
	errno = saved_errno;
	return found;
}

static __attribute__((noinline)) lookup_fn *route_traced_name(void *handle, const char *name,
							      const char *caller)
{
	/* Behind another tool's dlsym, the agent could not tell its own searches from the rest. */
	lookup_fn *const volatile first = dlsym;

	if ((caller >= __ehdr_start && caller < __etext) || first != own_dlsym ||
	    !agent_own_export(name))
		return next_dlsym;
	/* A loader that has opened the agent as its layer does want our exports. */
	if (handle == object_at(__ehdr_start))
		return next_dlsym;
	if (handle != RTLD_NEXT)
		return find_hooked;
	return precedes_agent(caller) && !find_after_agent(NULL, name) ? find_after_agent
								       : next_dlsym;
}

AGENT_RUNS_EARLY lookup_fn *dlsym_route(void *handle, const char *name, const char *caller)
{
	if (!next_dlsym)
		next_dlsym = agent_find_next("dlsym"); /* which may be another tool's */
	return may_be_hooked(name) && AGENT_LIBC_HAS_STARTED
		       ? route_traced_name(handle, name, caller)
		       : next_dlsym;
}

#endif
