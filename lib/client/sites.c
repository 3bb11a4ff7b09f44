#include "lib/client/sites.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "lib/abi/sites.h"
#include "lib/base/memory.h"

/* clang-format off */
static const char *const patterns[] = {
	/* MPI: Open MPI, MPICH and their derivatives; what they load; and other languages' bindings. */
	"libmpi[.-]*", "libmpich*", "libmpifort[._-]*", "libmpicxx[._-]*", "libfmpich*",
	"libmpi_@(mpifh|usempi*|cxx|java|f77|f90|abi|cray*|gnu*|intel*|nvidia*|gtl_*|ibm*)[.-]*",
	"libopen-@(pal|rte)[.-]*", "?(lib)mca_*", "libpmix[.-]*", "libuc[pstc][._-]*", "libfabric[.-]*",
	"libboost_mpi[.-]*", "MPI.*so", "Rmpi.so",
	/* The GPU runtimes, and the vendors' libraries that launch kernels for a program. */
	"libOpenCL[.-]*", "libpocl[.-]*", "_cl.*so", "lib[nr]ccl[.-]*", "libnvToolsExt[.-]*",
	"libcu@(da|dart|pti|blas|blasLt|dnn*|fft|rand|solver|sparse|tensor)[.-]*",
	"libamdhip64[.-]*", "libhsa-runtime64[.-]*", "libroc@(tx64|tracer64|profiler*)[.-]*",
	"lib@(roc|hip)@(blas|blaslt|fft|rand|solver|sparse)[.-]*", "libMIOpen[.-]*",
	"libcn@(rt|drv|nl)[.-]*",
	/* The arithmetic that PyTorch and NumPy do for a script. */
	"libmkl_@(avx*|core|def|mc*|vml_*|intel_*|gnu_*|rt|sequential)[.-]*", "lib?(scipy_)openblas*",
	"libdnnl[.-]*", "libsleef[.-]*",
	/* The system, and what calls C for other languages. */
	"libc[.-]*so*", "ld-linux*", "ld-2.*", "libpthread[.-]*", "lib?(std)c++[.-]*", "lib[gi]omp*",
	"libomp[.-]*", "lib@(a|t|ub)san[.-]*", "libffi[.-]*", "_ctypes.*so", "_cffi_backend.*so",
	"libgputrace-*",
};
/* clang-format on */

const char *next_word(const char **at, const char *end)
{
	const char *word = *at,
		   *stop = word < end ? memchr(word, '\0', (size_t)(end - word)) : NULL;

	*at = stop ? stop + 1 : end;
	return stop ? word : NULL;
}

bool place_frame_next(const char **at, const char *end, struct place_frame *frame)
{
	const char *word = next_word(at, end);
	char *rest;

	if (!word)
		return false;
	frame->address = strtoull(word, &rest, 16);
	frame->identity = strtoull(rest, &rest, 16);
	frame->base = strtoull(rest, &rest, 16);
	frame->path = rest + (*rest == ' ');
	return true;
}

void place_frame_append(struct buffer *out, const struct place_frame *frame)
{
	buffer_printf(out, "%c%s+0x%" PRIx64 "%c%c", 0, basename(frame->path), frame->address - 1,
		      0, 0);
}

bool is_runtimes_file(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(patterns); i++)
		if (!fnmatch(patterns[i], basename(path), FNM_EXTMATCH))
			return true;
	return is_frameworks_file(path);
}
