#include "fs/inspect/python/image.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "fs/inspect/python/remote.h"

#define SEGMENTS_MAX 32
#define DYNAMIC_ENTRIES_MAX 512
#define CHAIN_MAX 1024
#define NAME_BYTES_MAX 64

static void read_dynamic(struct image *image, const Elf64_Phdr *segment)
{
	Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
	const size_t size = segment->p_memsz < sizeof(entries) ? segment->p_memsz : sizeof(entries);

	if (!remote_read(image->pid, image->bias + segment->p_vaddr, entries, size))
		return;
	for (size_t i = 0; i < size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++) {
		const uint64_t value = entries[i].d_un.d_ptr;
		/* Only some loaders relocate these. */
		const uint64_t address = value < image->start ? value + image->bias : value;

		if (entries[i].d_tag == DT_SYMTAB)
			image->symbols = address;
		else if (entries[i].d_tag == DT_STRTAB)
			image->names = address;
		else if (entries[i].d_tag == DT_GNU_HASH)
			image->gnu_hash = address;
		else if (entries[i].d_tag == DT_HASH)
			image->old_hash = address;
	}
}

int image_read(struct image *image, pid_t pid, const struct mappings *mappings,
	       const struct mapping *code)
{
	const struct mapping *first = code;
	Elf64_Phdr segments[SEGMENTS_MAX];
	Elf64_Ehdr header;

	while (first > mappings->list && !strcmp(first[-1].path, code->path))
		first--;
	*image = (struct image){.pid = pid, .name = code->name, .start = first->start};
	if (!remote_read(pid, image->start, &header, sizeof(header)))
		return -errno;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > SEGMENTS_MAX ||
	    !remote_read(pid, image->start + header.e_phoff, segments,
			 header.e_phnum * sizeof(*segments)))
		return -ENOEXEC;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (segments[i].p_type != PT_LOAD)
			continue;
		if (!image->end)
			image->bias = image->start - (segments[i].p_vaddr - segments[i].p_offset);
		image->end = image->bias + segments[i].p_vaddr + segments[i].p_memsz;
	}
	for (size_t i = 0; i < header.e_phnum; i++)
		if (segments[i].p_type == PT_DYNAMIC)
			read_dynamic(image, &segments[i]);
	return 0;
}

void image_open_program(struct image *image)
{
	const int fd = open(proc_path(image->pid, "exe").text, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	elf_version(EV_CURRENT);
	image->file = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	elf_cntl(image->file, ELF_C_FDDONE);
	close(fd);
}

void image_close(struct image *image)
{
	elf_end(image->file);
	image->file = NULL;
}

static uint32_t table_entry(const struct image *image, uint64_t table, uint64_t index)
{
	uint32_t entry;

	return remote_read(image->pid, table + 4 * index, &entry, sizeof(entry)) ? entry : 0;
}

static bool is_exported_as(const struct image *image, uint32_t index, const char *name,
			   Elf64_Sym *symbol)
{
	char found[NAME_BYTES_MAX];
	const size_t size = strlen(name) + 1;

	return size <= sizeof(found) &&
	       remote_read(image->pid, image->symbols + index * sizeof(*symbol), symbol,
			   sizeof(*symbol)) &&
	       symbol->st_shndx != SHN_UNDEF &&
	       remote_read(image->pid, image->names + symbol->st_name, found, size) &&
	       !memcmp(found, name, size);
}

static bool find_by_gnu_hash(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
	} table;

	if (!remote_read(image->pid, image->gnu_hash, &table, sizeof(table)) || !table.buckets)
		return false;

	const uint32_t hash = (uint32_t)elf_gnu_hash(name);
	const uint64_t buckets = image->gnu_hash + sizeof(table) + 8ULL * table.filter_words;
	uint32_t index = table_entry(image, buckets, hash % table.buckets);

	for (int step = 0; index && step < CHAIN_MAX; step++, index++) {
		const uint32_t link = table_entry(
			image, buckets, (uint64_t)table.buckets + index - table.first_symbol);

		if ((link | 1) == (hash | 1) && is_exported_as(image, index, name, symbol))
			return true;
		if (link & 1)
			break;
	}
	return false;
}

static bool find_by_old_hash(const struct image *image, const char *name, Elf64_Sym *symbol)
{
	const uint64_t buckets = table_entry(image, image->old_hash, 0);
	uint32_t index =
		buckets ? table_entry(image, image->old_hash, 2 + elf_hash(name) % buckets) : 0;

	for (int step = 0; index && step < CHAIN_MAX; step++) {
		if (is_exported_as(image, index, name, symbol))
			return true;
		index = table_entry(image, image->old_hash, 2 + buckets + index);
	}
	return false;
}

static bool find_in_file(Elf *file, const char *name, Elf64_Sym *symbol)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		const Elf_Data *data =
			header && header->sh_type == SHT_SYMTAB ? elf_getdata(section, NULL) : NULL;

		for (size_t i = 0; data && data->d_buf && i < data->d_size / sizeof(*symbol); i++) {
			*symbol = ((const Elf64_Sym *)data->d_buf)[i];

			const char *found = elf_strptr(file, header->sh_link, symbol->st_name);

			if (symbol->st_shndx != SHN_UNDEF && found && !strcmp(found, name))
				return true;
		}
	}
	return false;
}

struct image_symbol image_find(const struct image *image, const char *name)
{
	Elf64_Sym symbol;

	if ((image->gnu_hash ? find_by_gnu_hash(image, name, &symbol)
			     : image->old_hash && find_by_old_hash(image, name, &symbol)) ||
	    find_in_file(image->file, name, &symbol))
		return (struct image_symbol){image->bias + symbol.st_value, symbol.st_size};
	return (struct image_symbol){0};
}
