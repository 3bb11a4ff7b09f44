#pragma once

extern const struct fuse_lowlevel_ops mount_operations;
