/* The operations on folders and the names in them. */
#pragma once

#include <fuse_lowlevel.h>

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode);
void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name);
void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t device);
void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		struct fuse_file_info *file);
void on_releasedir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
