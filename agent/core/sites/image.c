#include "agent/core/sites/image.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "lib/abi/sites.h"

#define OWN_PROGRAM "/proc/self/exe"
#define MAPPED_FILES "/proc/self/map_files/"
#define SMALLEST_PAGE 4096

size_t image_bytes_at(const struct image *image, uintptr_t address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		const uintptr_t offset = address - image->base - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    offset < segment->p_filesz)
			return segment->p_filesz - offset;
	}
	return 0;
}

struct search {
	uintptr_t address;
	struct image *image;
};

static int ask_object(struct dl_phdr_info *loaded, size_t size, void *argument)
{
	const struct search *search = argument;

	(void)size;
	*search->image = (struct image){loaded->dlpi_addr, loaded->dlpi_name, loaded->dlpi_phdr,
					loaded->dlpi_phnum};
	return image_bytes_at(search->image, search->address) != 0;
}

/* By the lock that a C++ exception takes, which the loader never holds while it runs user code. */
static bool find_in_list(uintptr_t address, struct image *image)
{
	return each_loaded_object(ask_object, &(struct search){address, image});
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
/* Not linked, so that the agent also loads where the C library is older. */
static __typeof__(&_dl_find_object) _Atomic find_object;

static __attribute__((constructor)) void look_for_find_object(void)
{
	find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
	if (find_object == NULL)
		dlerror();
}

static bool read_headers(const struct dl_find_object *found, struct image *image)
{
	const struct link_map *map = found->dlfo_link_map;
	const Elf64_Ehdr *header = found->dlfo_map_start;

	*image = (struct image){map->l_addr, map->l_name, (const void *)getauxval(AT_PHDR),
				getauxval(AT_PHNUM)};
	if (!*map->l_name)
		return true;
	if (!is_readable(header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > SMALLEST_PAGE)
		return false; /* patchelf may have moved the headers */
	image->segments = (const void *)((const char *)header + header->e_phoff);
	image->segment_count = header->e_phnum;
	return true;
}

bool image_find(uintptr_t address, struct image *image)
{
	__typeof__(&_dl_find_object) const find = find_object;
	struct dl_find_object found;

	if (!find)
		return find_in_list(address, image);
	return !find((void *)address, &found) &&
	       (read_headers(&found, image) || find_in_list(address, image));
}
#else
bool image_find(uintptr_t address, struct image *image)
{
	return find_in_list(address, image);
}
#endif

/* Where the kernel has the file now. `at` has room for a path, all zeros. False if it is deleted.
 */
static bool ask_path(const struct image *image, char *at)
{
	const uintptr_t spare = (uintptr_t)getpagesize() - 1;
	const Elf64_Phdr *first = image->segments;
	char link[sizeof(MAPPED_FILES) + 2 * HEX_WORD_BYTES];

	while (first->p_type != PT_LOAD)
		first++;

	const uintptr_t start = image->base + first->p_vaddr;
	char *end = write_hex(stpcpy(link, MAPPED_FILES), start & ~spare);

	end[-1] = '-';
	write_hex(end, (start + first->p_filesz + spare) & ~spare)[-1] = '\0';

	char *last = readlink(*image->path ? link : OWN_PROGRAM, at, PATH_MAX - 1) > 0
			     ? strrchr(at, ' ')
			     : NULL;

	if (!last || strcmp(last, " (deleted)") != 0)
		return true;
	*last = '\0';
	return false;
}

/* `path` is NULL if another file may have taken the name. */
static uint64_t identity_of(const struct image *image, const char *path)
{
	uint64_t id = 0;
	struct stat file = {0};

	for (size_t i = 0; !id && i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		const uintptr_t start = image->base + segment->p_vaddr;

		if (segment->p_type == PT_NOTE && image_bytes_at(image, start) >= segment->p_filesz)
			id = build_id_in(segment, (const char *)start);
	}
	if (id)
		return id;
	if (path)
		stat(path, &file);
	return identity_by_time(image->segments, image->segment_count, file.st_mtim.tv_sec,
				file.st_mtim.tv_nsec);
}

uint32_t image_name(const struct image *image)
{
	const size_t size = 2 * (PATH_MAX + HEX_WORD_BYTES);
	char *found = map_sparse(size); /* the stack may be a coroutine's */

	if (!found)
		return NAME_NONE;

	const bool is_in_place = ask_path(image, found), is_program = !*image->path;
	/* The loader's name is the one that users know, such as libmpi.so.40. */
	const char *given = is_program ? program_invocation_name : image->path;
	const char *path = *found && *image->path != '/' ? found : given;
	const uint64_t identity = identity_of(image, is_program	   ? OWN_PROGRAM
						     : is_in_place ? path
								   : NULL);
	char *text = found + PATH_MAX;

	memcpy(write_hex(write_hex(text, identity), image->base), path,
	       strnlen(path, PATH_MAX - 1));

	const uint32_t name = agent_name_of_kind(NAME_OBJECT, text);

	munmap(found, size);
	return name;
}
