/* The operations on an open file. */
#pragma once

#include <fuse_lowlevel.h>

#include "fs/daemon/files/content.h"

/* FUSE's handle. It has one of the last two or both, and they hold the session. */
struct open_file {
	struct session *session;
	struct content *content;   /* if it is open for reading */
	struct ctl_writer *writer; /* if it is open for writing */
};

void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
void on_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
	     struct fuse_file_info *file);
void on_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size, off_t offset,
	      struct fuse_file_info *file);
void on_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file);
void on_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file,
	     struct fuse_pollhandle *poller);
