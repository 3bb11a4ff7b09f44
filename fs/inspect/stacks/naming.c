#include "fs/inspect/stacks/naming.h"

#include <inttypes.h>
#include <string.h>

#include "fs/inspect/symbols/own.h"
#include "lib/base/memory.h"
#include "lib/client/sites.h"

#define AGENT_FRAME "[gputrace]"

enum role {
	ROLE_UNKNOWN,
	ROLE_PROGRAM,
	ROLE_SYSTEM,
	ROLE_RUNTIME,
	ROLE_AGENT,
};

static bool is_systems(const char *name)
{
	return name_matches(name,
			    "lib@(c|m|mvec|dl|rt|pthread|gcc_s|?(std)c++|c++abi|gfortran)[.-]*") ||
	       name_matches(
		       name,
		       "ld-linux*|ld-2.*|\\[vdso]|lib@(gomp|omp|iomp5|[at]san|ubsan|ffi)[.-]*") ||
	       name_matches(name, "python[0-9]*|libpython[0-9]*|_ctypes.*so|_cffi_backend.*so");
}

static enum role find_role(const char *path)
{
	if (name_matches(basename(path), "libgputrace-*"))
		return ROLE_AGENT;
	if (is_systems(basename(path)))
		return ROLE_SYSTEM;
	if (is_runtimes_file(path))
		return ROLE_RUNTIME;
	return strstr(path, "/site-packages/") || strstr(path, "/dist-packages/") ||
			       strstr(path, "/lib-dynload/")
		       ? ROLE_SYSTEM
		       : ROLE_PROGRAM;
}

static enum role role_of(const struct spot *spot)
{
	if (spot && !spot->image->role)
		spot->image->role = (int)find_role(binary_path(spot->image->binary));
	return spot ? (enum role)spot->image->role : ROLE_SYSTEM;
}

/* Without lines, a place is in the file, as addr2line takes it; the function is shown anyway. */
static const char *place_in_file(const struct spot *spot, uint64_t address)
{
	return must_format("%s+0x%" PRIx64, basename(binary_path(spot->image->binary)), address);
}

/* A run of this program has one detail, so a spot needs its frames in only one. */
static void name_spot(struct spot *spot, enum detail detail)
{
	struct binary *binary = spot->image->binary;
	const enum role role = role_of(spot);
	struct frame plain = {.function = spot_symbol(spot)};
	const struct frames frames = detail == DETAIL_ALL || role == ROLE_PROGRAM
					     ? binary_frames(binary, spot->address)
					     : (struct frames){&plain, 1};

	spot->frames = must_calloc(frames.count, sizeof(*spot->frames));
	spot->frame_count = frames.count;
	for (size_t i = 0; i < frames.count; i++) {
		const struct frame *frame = &frames.list[i];
		struct named_frame *named = &spot->frames[i];

		named->function = spot->rule.is_signal ? "[signal]" : frame->function;
		if (!*named->function)
			named->function = detail == DETAIL_ALL
						  ? "??"
						  : place_in_file(spot, spot_function_start(spot)
										?: spot->address);
		named->place = frame->line || detail != DETAIL_ALL
				       ? frame->site ?: ""
				       : place_in_file(spot, spot->address);
		if (role == ROLE_RUNTIME)
			named->owner = FRAME_RUNTIME;
		else if (role == ROLE_PROGRAM && frame_is_own(binary, frame, i ? frame - 1 : NULL))
			named->owner = FRAME_OWN;
	}
}

/* The last place is kept for a remark on the stack's end. */
static void add(struct named_stack *named, struct named_frame frame)
{
	if (named->depth < STACK_DEPTH_MAX - 1)
		named->frames[named->depth++] = frame;
}

/* A hook that only passed a call on is left out. Where the thread is at its work, that is shown. */
static void add_agent(struct named_stack *named)
{
	for (size_t i = 0; i < named->depth; i++)
		if (named->frames[i].owner != FRAME_OTHER)
			return;
	add(named, (struct named_frame){AGENT_FRAME, "", .owner = FRAME_RUNTIME});
}

/*
 * The frames below this are a runtime's doing: its libraries may have any names. Only an image that
 * has a frame outside it too is the program's there, and has been called back.
 */
static size_t outermost_runtime_frame(const struct native_stack *native)
{
	size_t index = native->depth;

	while (index && role_of(native->frames[index - 1].spot) != ROLE_RUNTIME)
		index--;
	return index;
}

static bool has_image_from(const struct native_stack *native, size_t first,
			   const struct image *image)
{
	for (size_t i = first; i < native->depth; i++)
		if (native->frames[i].spot && native->frames[i].spot->image == image)
			return true;
	return false;
}

static void add_native(struct named_stack *named, const struct native_stack *native, size_t index,
		       size_t runtime_end, enum detail detail)
{
	struct spot *spot = native->frames[index].spot;

	if (!spot) {
		add(named, (struct named_frame){"[code without a file]", .place = ""});
		return;
	}
	if (role_of(spot) == ROLE_AGENT) {
		add_agent(named);
		return;
	}
	if (!spot->frames)
		name_spot(spot, detail);
	for (size_t i = 0; i < spot->frame_count; i++) {
		struct named_frame frame = spot->frames[i];

		if (frame.owner == FRAME_OWN && index < runtime_end &&
		    !has_image_from(native, runtime_end, spot->image))
			frame.owner = FRAME_OTHER;
		add(named, frame);
	}
}

static size_t weave(const struct program *program, const struct thread *thread,
		    const struct native_stack *native, struct woven_frame *woven)
{
	static struct native_frame frames[NATIVE_DEPTH_MAX];
	const struct python_stack *python = thread_python(thread, program);

	for (size_t i = 0; i < native->depth; i++) {
		struct spot *spot = native->frames[i].spot;

		woven[i] = (struct woven_frame){.native = i};
		frames[i] = (struct native_frame){native->frames[i].pc, native->frames[i].sp,
						  spot && python ? spot_symbol(spot) : NULL};
	}
	return python ? python_weave(program->python, python, frames, native->depth, woven)
		      : native->depth;
}

void name_stack(const struct program *program, const struct thread *thread,
		const struct native_stack *native, enum detail detail, struct named_stack *named)
{
	static struct woven_frame woven[NATIVE_DEPTH_MAX + PYTHON_FRAMES_MAX];
	const size_t count = weave(program, thread, native, woven);
	const size_t runtime_end = outermost_runtime_frame(native);
	const struct python_stack *python_stack = thread_python(thread, program);

	named->depth = 0;
	for (size_t i = 0; i < count; i++) {
		const struct python_frame *python = woven[i].python;

		if (python)
			add(named, (struct named_frame){python->function, basename(python->file),
							python->line,
							python->is_own ? FRAME_OWN : FRAME_OTHER});
		else
			add_native(named, native, woven[i].native, runtime_end, detail);
	}
	if (native->end == END_TOO_DEEP || named->depth == STACK_DEPTH_MAX - 1 ||
	    (python_stack && python_stack->lacks_outer))
		named->frames[named->depth++] = (struct named_frame){TOO_DEEP, .place = ""};
	else if (native->end != END_OUTERMOST || !named->depth)
		named->frames[named->depth++] =
			(struct named_frame){"[callers unknown]", .place = ""};
}

const char *frame_place(const struct named_frame *frame, struct buffer *out)
{
	out->size = 0;
	buffer_puts(out, frame->place);
	if (frame->line)
		buffer_printf(out, ":%" PRId32, frame->line);
	return buffer_text(out);
}
