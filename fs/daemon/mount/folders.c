#include "fs/daemon/mount/folders.h"

#include <errno.h>

#include "fs/daemon/files/registry.h"
#include "fs/daemon/mount/visit.h"
#include "fs/daemon/session/quota.h"
#include "lib/base/memory.h"

/* An open folder is its entries as the kernel wants them; an entry's offset is where it ends. */
struct folder {
	fuse_req_t request; /* that opened it; only until the reply */
	struct buffer entries;
	uid_t reader;
};

static void reply_entry(const struct visit *visit)
{
	struct fuse_entry_param entry = {.ino = place_inode(&visit->place),
					 .attr = place_attributes(&visit->place)};

	set_size(&entry.attr, entry.attr.st_size);
	fuse_reply_entry(visit->request, &entry);
}

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct visit visit;
	int error = visit_begin(&visit, request, parent);

	if (!error)
		error = place_descend(&visit.place, name, &visit.caller, &visit.why);
	if (!error)
		reply_entry(&visit);
	visit_end(&visit, error == -EINVAL ? -ENOENT : error);
}

void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct visit visit;
	int error = visit_begin(&visit, request, ROOT_INODE);

	(void)mode; /* A session is private whatever the umask, until a chmod opens it. */
	if (!error && parent != ROOT_INODE)
		error = -EPERM;
	if (!error)
		error = registry_create(&visit.place.session, name, &visit.caller, &visit.why);
	visit.place.kind = PLACE_SESSION;
	visit.place.rank = ALL_RANKS;
	if (!error)
		reply_entry(&visit);
	visit_end(&visit, error);
}

void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct visit visit;
	int error = visit_begin(&visit, request, parent);

	if (!error)
		error = place_descend(&visit.place, name, &visit.caller, &visit.why);
	if (!error)
		error = place_remove(&visit.place, &visit.caller, &visit.why);
	fuse_reply_err(request, -error);
	visit_end(&visit, 0);
}

void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	(void)parent, (void)name, (void)mode, (void)device;
	fuse_reply_err(request, EACCES);
}

static void add_entry(void *context, const char *name, const struct place *child)
{
	struct folder *folder = context;
	const struct stat attributes = place_attributes(child);
	const size_t size = fuse_add_direntry(folder->request, NULL, 0, name, NULL, 0);

	fuse_add_direntry(folder->request, buffer_reserve(&folder->entries, size), size, name,
			  &attributes, (off_t)(folder->entries.size + size));
	folder->entries.size += size;
}

static void free_folder(struct folder *folder, bool is_charged)
{
	if (is_charged)
		quota_return(folder->reader, QUOTA_OPEN_BYTES, folder->entries.capacity);
	buffer_free(&folder->entries);
	free(folder);
}

void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct folder *folder = must_calloc(1, sizeof(*folder));
	struct visit visit;
	int error = visit_begin(&visit, request, inode);

	folder->request = request;
	folder->reader = visit.caller.uid;
	file->fh = (uintptr_t)folder;
	if (!error) {
		add_entry(folder, ".", &visit.place);
		add_entry(folder, "..", &(struct place){0});
		error = place_list(&visit.place, &visit.caller, add_entry, folder, &visit.why);
	}
	if (!error)
		error = quota_take(folder->reader, QUOTA_OPEN_BYTES, folder->entries.capacity,
				   &visit.why);
	if (error || fuse_reply_open(request, file))
		free_folder(folder, !error);
	visit_end(&visit, error);
}

/* The kernel passes over an entry that is cut short, and asks for it again. */
void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		struct fuse_file_info *file)
{
	const struct buffer *entries = &((const struct folder *)handle_of(file))->entries;
	const size_t from = (size_t)offset < entries->size ? (size_t)offset : entries->size;
	/* A copy, since another worker may release the folder before the reply returns. */
	SCOPED_BUFFER reply = {0};

	(void)inode;
	buffer_append(&reply, entries->data + from,
		      entries->size - from < size ? entries->size - from : size);
	fuse_reply_buf(request, reply.data, reply.size);
}

void on_releasedir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	(void)inode;
	free_folder(handle_of(file), true);
	fuse_reply_err(request, 0);
}
