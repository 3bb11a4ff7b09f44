/*
 * The MPI symbols that the agent exports. Every argument of these functions is an integer or a
 * pointer in any ABI, so passing on whole words suits even a library that we know nothing of.
 */
#include "agent/hook/each.h"
#include "agent/mpi/doors.h"

AGENT_INLINE mpi_function enter_door(enum mpi_function_id id, bool profiling)
{
	const struct mpi_door *door = &mpi_doors[id][profiling];

	mpi_self.door = door;
	return atomic_load_explicit(&door->target, memory_order_acquire);
}

#define WORD(unused, name) uintptr_t name
#define WORDS(args) EACH(WORD, , args)

/* NOLINTBEGIN(bugprone-macro-parentheses): `args` brings its own */

/* The first call goes apart, so that the others need save no register and end in a jump. */
#define DOOR(symbol, id, profiling, args)                                            \
	static __attribute__((cold, noinline)) int first_##symbol(WORDS(args))       \
	{                                                                            \
		return ((int (*)(WORDS(args)))mpi_open_door(id, profiling))args;     \
	}                                                                            \
	AGENT_EXPORT int symbol(WORDS(args));                                        \
	int symbol(WORDS(args))                                                      \
	{                                                                            \
		const mpi_function target = enter_door(id, profiling);               \
                                                                                     \
		return (target ? (int (*)(WORDS(args)))target : first_##symbol)args; \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

#define MPI_FUNCTION(name, args)                     \
	DOOR(MPI_##name, MPI_FN_##name, false, args) \
	DOOR(PMPI_##name, MPI_FN_##name, true, args)
#include "agent/mpi/functions.def"
