#include "lib/abi/paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/limits.h"
#include "lib/abi/wire.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

const char *environment_value(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static bool is_private_folder(const char *path)
{
	struct stat found;

	return !lstat(path, &found) && S_ISDIR(found.st_mode) && found.st_uid == geteuid() &&
	       !(found.st_mode & (S_IWGRP | S_IWOTH));
}

static bool system_daemon_runs(void)
{
	const int fd = wire_connect(SYSTEM_ROOT ".sock", false);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || fd == -EAGAIN;
}

static int set_root(struct daemon_place *place, const char *folder, const char *name)
{
	int length = snprintf(place->root, sizeof(place->root), "%s%s%s", folder,
			      *folder ? "/" : "", name);

	if (length < 0 || length >= (int)sizeof(place->root))
		return -ENAMETOOLONG;
	while (length > 1 && place->root[length - 1] == '/')
		place->root[--length] = '\0';
	snprintf(place->socket, sizeof(place->socket), "%s.sock", place->root);
	return 0;
}

int daemon_place_find(struct daemon_place *place, const char *root, bool may_use_system)
{
	const char *runtime = environment_value("XDG_RUNTIME_DIR");

	place->private_folder[0] = '\0';
	if (!root)
		root = environment_value("GPUTRACE_ROOT");
	if (root && root[0] == '/')
		return set_root(place, "", root);
	if (root) {
		char here[PATH_MAX];

		return getcwd(here, sizeof(here)) ? set_root(place, here, root) : -ENAMETOOLONG;
	}
	if (geteuid() == 0 || (may_use_system && system_daemon_runs()))
		return set_root(place, "", SYSTEM_ROOT);
	/* Batch systems copy the variable to nodes where the folder does not exist. */
	if (runtime && runtime[0] == '/' && is_private_folder(runtime))
		return set_root(place, runtime, "gputrace");

	struct stat found;

	snprintf(place->private_folder, sizeof(place->private_folder), "/tmp/gputrace-%u",
		 geteuid());
	if (!lstat(place->private_folder, &found) && !is_private_folder(place->private_folder))
		return -EPERM;
	return set_root(place, place->private_folder, "gputrace");
}

int daemon_place_prepare(const struct daemon_place *place)
{
	if (!place->private_folder[0])
		return 0;
	if (mkdir(place->private_folder, 0700) && errno != EEXIST)
		return -errno;
	return is_private_folder(place->private_folder) ? 0 : -EPERM;
}

const char *session_from_environment(void)
{
	const char *name = environment_value("GPUTRACE_SESSION");

	return name ? name : DEFAULT_SESSION;
}

bool session_name_is_valid(const char *name)
{
	const size_t length = strspn(name, ALPHANUMERIC "._-");

	return strspn(name, ALPHANUMERIC) > 0 && length <= LIMIT_SESSION_NAME && !name[length];
}
