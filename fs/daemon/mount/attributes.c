#include "fs/daemon/mount/attributes.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/daemon/files/sizes.h"
#include "fs/daemon/mount/open_files.h"
#include "fs/daemon/mount/visit.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/settings.h"

static int reply_attributes(struct visit *visit, const struct fuse_file_info *file)
{
	int64_t size = 0;

	if (visit->place.kind == PLACE_FILE && !place_is_folder(&visit->place)) {
		const struct open_file *opened = file ? handle_of(file) : NULL;

		size = !opened		 ? size_for_stat(&visit->place, &visit->caller)
		       : opened->content ? content_size(opened->content, &visit->caller)
					 : 0;
	}
	if (size < 0)
		return (int)size;

	struct stat attributes = place_attributes(&visit->place);

	set_size(&attributes, size ? size : attributes.st_size);
	fuse_reply_attr(visit->request, &attributes, 0);
	return 0;
}

void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct visit visit;
	const int error = visit_begin(&visit, request, inode);

	visit_end(&visit, error ? error : reply_attributes(&visit, file));
}

static int change_attributes(struct visit *visit, const struct stat *wanted, int changes)
{
	const struct stat now = place_attributes(&visit->place);
	const bool sets_mode =
		(changes & FUSE_SET_ATTR_MODE) && ((wanted->st_mode ^ now.st_mode) & ALLPERMS);
	const bool sets_group = (changes & FUSE_SET_ATTR_GID) && wanted->st_gid != now.st_gid;

	if (((changes & FUSE_SET_ATTR_UID) && wanted->st_uid != now.st_uid) ||
	    ((changes & FUSE_SET_ATTR_SIZE) && !place_is(&visit->place, FILE_CONTROL)))
		return -EPERM;
	if (!sets_mode && !sets_group)
		return 0;
	if (visit->place.kind != PLACE_SESSION)
		return -EPERM;
	learn_caller(&visit->caller, visit->request, visit->place.session, true);
	pthread_mutex_lock(&visit->place.session->lock);

	const int error = settings_permit(visit->place.session->settings, &visit->caller,
					  sets_mode ? wanted->st_mode : (mode_t)-1,
					  sets_group ? wanted->st_gid : (gid_t)-1);

	pthread_mutex_unlock(&visit->place.session->lock);
	return error;
}

void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int changes,
		struct fuse_file_info *file)
{
	struct visit visit;
	int error = visit_begin(&visit, request, inode);

	if (!error)
		error = change_attributes(&visit, wanted, changes);
	visit_end(&visit, error ? error : reply_attributes(&visit, file));
}

static int check_access(struct visit *visit, int mask)
{
	const struct place *place = &visit->place;
	const mode_t mode = place_attributes(place).st_mode;

	if (!place->session || mask == F_OK)
		return 0;
	if (((mask & W_OK) && !(mode & (S_IWUSR | S_IWGRP | S_IWOTH))) ||
	    ((mask & X_OK) && !S_ISDIR(mode)))
		return -EACCES;
	if ((mask & W_OK) &&
	    access_check(place->session->access, &visit->caller, RIGHT_CONTROL, &visit->why))
		return -EACCES;
	return access_check(place->session->access, &visit->caller,
			    mask & R_OK ? RIGHT_READ : RIGHT_ENTER, &visit->why);
}

void on_access(fuse_req_t request, fuse_ino_t inode, int mask)
{
	struct visit visit;
	const int error = visit_begin(&visit, request, inode);

	fuse_reply_err(request, error ? -error : -check_access(&visit, mask));
	visit_end(&visit, 0);
}

/* `df` on the mount shows the room that the store has. */
void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
	struct statvfs filesystem = {0};

	(void)inode;
	statvfs(this_daemon.store, &filesystem);
	filesystem.f_namemax = NAME_MAX;
	fuse_reply_statfs(request, &filesystem);
}
