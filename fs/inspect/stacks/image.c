#include "fs/inspect/stacks/image.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/inspect/stacks/arch.h"
#include "fs/inspect/symbols/binary.h"
#include "fs/inspect/symbols/debug_file.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define COPY_BYTES_MAX (256 * MIB)
#define DELETED " (deleted)"

static bool is_same_file(const struct mapping *a, const struct mapping *b)
{
	return a->inode == b->inode && !strcmp(a->path, b->path);
}

static const struct mapping *head_of(const struct mappings *mappings, const struct mapping *mapping)
{
	for (const struct mapping *at = mapping + 1; at-- > mappings->list;)
		if (!at->offset && is_same_file(at, mapping))
			return at;
	return NULL;
}

/* For the vDSO and for files that are gone. What is mapped has the unwind tables and the exports.
 */
static int copy_from_memory(int memory, const struct mappings *mappings, const struct mapping *head)
{
	const int fd = memfd_create("image", MFD_CLOEXEC);
	Elf64_Ehdr header;
	char chunk[64 * KIB];

	if (fd < 0)
		return -1;
	for (const struct mapping *at = head; at < mappings->list + mappings->count; at++) {
		if (!is_same_file(at, head) || at->offset > COPY_BYTES_MAX)
			continue;
		for (uint64_t done = 0; done < MIN(at->end - at->start, COPY_BYTES_MAX);) {
			const ssize_t count =
				pread(memory, chunk, MIN(sizeof(chunk), at->end - at->start - done),
				      (off_t)(at->start + done));

			if (count <= 0 || write_all_at(fd, chunk, (size_t)count, at->offset + done))
				break;
			done += (uint64_t)count;
		}
	}
	/* A file's section headers are not mapped. */
	if (head->inode && !read_all_at(fd, &header, sizeof(header), 0)) {
		header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
		write_all_at(fd, &header, sizeof(header), 0);
	}
	return fd;
}

static struct binary *open_binary(pid_t pid, int memory, const struct mappings *mappings,
				  const struct mapping *head)
{
	const int root = open(proc_path(pid, "root").text, O_PATH | O_CLOEXEC);
	SCOPED char *path = must_strdup(head->path);
	char *suffix = path + strlen(path) - MIN(strlen(path), strlen(DELETED));
	int fd = -1;

	if (!strcmp(suffix, DELETED))
		*suffix = '\0';
	if (head->inode)
		fd = file_if_mapped(open_regular(root, path), memory, head->start);
	/* This still leads to a program that has been built again since it started. */
	if (head->inode && fd < 0)
		fd = file_if_mapped(open(proc_path(pid, "exe").text, O_RDONLY | O_CLOEXEC), memory,
				    head->start);
	if (fd < 0)
		fd = copy_from_memory(memory, mappings, head);

	struct binary *binary = fd < 0 ? NULL : binary_open(fd, path, root);

	if (root >= 0)
		close(root);
	return binary;
}

struct image *image_of(pid_t pid, int memory, const struct mappings *mappings,
		       const struct mapping *mapping)
{
	static struct map images;
	static struct image none;
	const struct mapping *head = head_of(mappings, mapping);
	char magic[SELFMAG];

	if (!mapping->inode && strcmp(mapping->path, "[vdso]") != 0)
		return &none;

	SCOPED char *key = must_format("%" PRIu64 " %s", mapping->inode, mapping->path);
	struct image *image = map_find(&images, key, strlen(key));

	if (image)
		return image;
	/* Not kept, since this may be the fault of a process that is ending. */
	if (!head || memory_read(memory, head->start, magic, SELFMAG) ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return &none;

	struct binary *binary = open_binary(pid, memory, mappings, head);

	if (!binary)
		return &none;
	image = map_add(&images, key, strlen(key), sizeof(*image));
	image->binary = binary;
	return image;
}

static Elf *elf_of(const struct image *image)
{
	return dwfl_module_getelf(binary_module(image->binary), &(GElf_Addr){0});
}

uint64_t image_bias(const struct image *image, const struct mapping *mapping)
{
	const uint64_t end_offset = mapping->offset + (mapping->end - mapping->start);
	GElf_Phdr segment;

	for (int i = 0; image->binary && gelf_getphdr(elf_of(image), i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    segment.p_offset < end_offset &&
		    mapping->offset < segment.p_offset + segment.p_filesz)
			return mapping->start - mapping->offset + segment.p_offset -
			       segment.p_vaddr;
	return mapping->start - mapping->offset;
}

static void keep_expression(struct register_rule *rule, const Dwarf_Op *steps, size_t count)
{
	rule->expression = must_calloc(count, sizeof(*steps));
	rule->expression_length = count;
	memcpy(rule->expression, steps, count * sizeof(*steps));
}

/* A register without a rule keeps its value: if that is wrong, no caller's rule relies on it. */
static void read_register_rule(Dwarf_Frame *frame, unsigned number, struct unwind_rule *rule)
{
	Dwarf_Op room[3], *steps;
	size_t count;

	if (dwarf_frame_register(frame, (int)number, room, &steps, &count))
		return;
	if (!count) {
		rule->is_outermost |= steps && number == rule->return_register;
		return;
	}

	struct register_rule *saved = ARRAY_PUSH(rule->saved, rule->saved_count);

	saved->number = number;
	if (count == 2 && steps[0].atom == DW_OP_call_frame_cfa &&
	    steps[1].atom == DW_OP_plus_uconst)
		saved->offset = (int64_t)steps[1].number;
	else
		keep_expression(saved, steps, count);
}

static bool read_rule(Dwarf_CFI *tables, uint64_t address, struct unwind_rule *rule)
{
	SCOPED Dwarf_Frame *frame = NULL;
	Dwarf_Op *steps;
	size_t count;

	if (!tables || dwarf_cfi_addrframe(tables, address, &frame) ||
	    dwarf_frame_cfa(frame, &steps, &count) || !count)
		return false;
	rule->return_register = (unsigned)dwarf_frame_info(frame, NULL, NULL, &rule->is_signal);
	if (count == 1 && steps->atom == DW_OP_bregx)
		rule->cfa = (struct register_rule){(unsigned)steps->number,
						   .offset = (int64_t)steps->number2};
	else
		keep_expression(&rule->cfa, steps, count);
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (number != REGISTER_SP)
			read_register_rule(frame, number, rule);
	return true;
}

struct spot *image_spot(struct image *image, uint64_t address)
{
	struct spot *spot = map_get(&image->spots, &address, sizeof(address), sizeof(*spot));
	Dwarf_Addr bias;

	if (spot->image)
		return spot;

	Dwfl_Module *module = binary_module(image->binary);

	spot->image = image;
	spot->address = address;
	spot->rule.is_known = read_rule(dwfl_module_eh_cfi(module, &bias), address, &spot->rule) ||
			      read_rule(dwfl_module_dwarf_cfi(module, &bias), address, &spot->rule);
	return spot;
}

const char *spot_symbol(struct spot *spot)
{
	if (!spot->symbol)
		spot->symbol = binary_function_at(spot->image->binary, spot->address);
	return spot->symbol;
}

/* .eh_frame_hdr, in the one encoding that linkers write. */
struct function_index {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	int32_t frames;
	uint32_t count;
	struct {
		int32_t start, description; /* from the index's own address */
	} table[];
};

uint64_t spot_function_start(const struct spot *spot)
{
	Elf *elf = elf_of(spot->image);
	size_t size = 0, low = 0;
	const char *file = elf_rawfile(elf, &size);
	GElf_Phdr segment = {0};

	for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++)
		if (!gelf_getphdr(elf, i, &segment))
			return 0;
	if (!file || !spot->rule.is_known || segment.p_offset % sizeof(int32_t) ||
	    segment.p_offset > size || size - segment.p_offset < sizeof(struct function_index))
		return 0;

	const struct function_index *index = (const void *)(file + segment.p_offset);
	const size_t room = size - segment.p_offset - sizeof(*index);

	if (index->count_encoding != DW_EH_PE_udata4 ||
	    index->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    index->count > room / sizeof(*index->table))
		return 0;
	for (size_t high = index->count; low < high;) {
		const size_t middle = (low + high) / 2;

		if (index->table[middle].start <= (int64_t)(spot->address - segment.p_vaddr))
			low = middle + 1;
		else
			high = middle;
	}
	return low ? segment.p_vaddr + (uint64_t)(int64_t)index->table[low - 1].start : 0;
}
