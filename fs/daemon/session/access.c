#include "fs/daemon/session/access.h"

#include <errno.h>
#include <sys/stat.h>

#include "lib/base/memory.h"

struct access {
	const char *session_name;
	_Atomic uid_t owner;
	_Atomic gid_t group;
	_Atomic mode_t mode;
};

struct access *access_new(const char *session_name, uid_t owner, gid_t group)
{
	struct access *access = must_calloc(1, sizeof(*access));

	*access = (struct access){session_name, owner, group, S_IRWXU};
	return access;
}

struct permissions access_get(const struct access *access)
{
	return (struct permissions){access->owner, access->group, access->mode};
}

void access_set(struct access *access, struct permissions permissions)
{
	access->owner = permissions.owner;
	access->group = permissions.group;
	access->mode = permissions.mode;
}

int access_check(const struct access *access, const struct caller *caller, enum right right,
		 struct failure *why)
{
	static const mode_t bits[] = {[RIGHT_ENTER] = S_IXOTH,
				      [RIGHT_READ] = S_IXOTH | S_IROTH,
				      [RIGHT_CONTROL] = S_IXOTH | S_IWOTH};
	const struct permissions has = access_get(access);
	const bool is_owner = caller->uid == has.owner;

	if (caller->uid == 0 || (right == RIGHT_OWN && is_owner))
		return 0;
	if (right == RIGHT_OWN)
		return FAIL(why, EPERM, "only the owner of session '%s', uid %u, may do that",
			    access->session_name, has.owner);

	const unsigned shift = is_owner ? 6 : caller_in_group(caller, has.group) ? 3 : 0;

	if ((has.mode >> shift & bits[right]) == bits[right])
		return 0;
	return FAIL(
		why, EACCES,
		"session '%s' belongs to uid %u and has mode %o: choose another with -s, or ask "
		"its owner to chmod it",
		access->session_name, has.owner, has.mode);
}
