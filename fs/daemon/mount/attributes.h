/* The operations behind stat, chmod, chgrp, access and df. */
#pragma once

#include <fuse_lowlevel.h>

void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int changes,
		struct fuse_file_info *file);
void on_access(fuse_req_t request, fuse_ino_t inode, int mask);
void on_statfs(fuse_req_t request, fuse_ino_t inode);
