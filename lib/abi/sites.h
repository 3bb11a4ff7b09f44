/*
 * How an agent says where a call came from. A site travels in a name's id, so whatever holds a name
 * holds its site at no further cost. Four kinds of entry in the name log build such an id; their
 * numbers are in hex, with single spaces between.
 *
 *	NAME_OBJECT	IDENTITY BASE PATH, where PATH may be cut short or relative
 *	NAME_PLACE	OBJECT ADDRESS ... [LINE]: return addresses, innermost first, as the files
 *			have them; and a script's line, for the case that none is the program's own
 *	NAME_LINE	FILE:NUMBER/FUNCTION, of a script
 *	NAME_SITED	NAME PLACE, or NAME LINE
 *
 * Only symbols can tell which of a place's frames is the program's own, so the daemon answers in
 * the page. From then on the agent looks no further than that frame.
 */
#pragma once

#include <elf.h>
#include <string.h>

#include "lib/abi/hash.h"

#define PLACE_FRAMES 32

/* For `place_answers[place % PLACE_ANSWERS]`. `depth` is how many frames precede the program's own.
 */
static inline uint32_t place_answer(uint32_t place, uint32_t depth)
{
	return place << 8 | depth;
}

/* The build id among a segment's notes, mixed into a number; or 0. */
static inline uint64_t build_id_in(const Elf64_Phdr *segment, const char *notes)
{
	const size_t spare = segment->p_align == 8 ? 7 : 3;
	Elf64_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= segment->p_filesz;) {
		memcpy(&note, notes + at, sizeof(note));

		const size_t content = (at + sizeof(note) + note.n_namesz + spare) & ~spare;

		if (content + note.n_descsz > segment->p_filesz)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(notes + at + sizeof(note), ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)))
			return hash_bytes(notes + content, note.n_descsz, 0) | 1;
		at = (content + note.n_descsz + spare) & ~spare;
	}
	return 0;
}

/* An IDENTITY tells a file from its other builds. It is the above, or for want of that this. */
static inline uint64_t identity_by_time(const Elf64_Phdr *segments, size_t count, int64_t seconds,
					int64_t ns)
{
	return hash_bytes(segments, count * sizeof(*segments),
			  (uint64_t)seconds << 30 ^ (uint64_t)ns);
}

/* PyTorch's calls come through more frames than a place holds, so the agent judges these itself. */
static inline bool is_frameworks_file(const char *path)
{
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

	return !strncmp(name, "libtorch", strlen("libtorch")) ||
	       !strncmp(name, "libc10", strlen("libc10"));
}
