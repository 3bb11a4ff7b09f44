#include "fs/daemon/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/control/exports.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/files/sweep/sweeps.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/log.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* An inode is the session's serial, the kind, the file's row and a number, from the top down. */
#define SERIAL_SHIFT 36
#define KIND_SHIFT 33
#define ROW_SHIFT INODE_NUMBER_BITS
#define NUMBER_MASK ((UINT32_C(1) << ROW_SHIFT) - 1)
#define ROW_MASK ((UINT32_C(1) << (KIND_SHIFT - ROW_SHIFT)) - 1)
#define KIND_MASK ((UINT32_C(1) << (SERIAL_SHIFT - KIND_SHIFT)) - 1)

/* In an inode, this bit of the row says that the number is a window's, which holds the rank. */
#define ROW_IN_WINDOW ((ROW_MASK + 1) / 2)

void place_release(struct place *place)
{
	if (place->session)
		session_release(place->session);
	*place = (struct place){0};
}

bool place_is(const struct place *place, enum file_kind kind)
{
	return place->kind == PLACE_FILE && place->file->kind == kind;
}

bool place_is_folder(const struct place *place)
{
	if (place->kind == PLACE_EXPORTED)
		return S_ISDIR(place->exported->found.st_mode);
	return place->kind != PLACE_FILE || place_is(place, FILE_RANK_FOLDER) ||
	       place_is(place, FILE_EXPORT_FOLDER) || place_is(place, FILE_WINDOW_FOLDER);
}

bool place_is_report(const struct place *place)
{
	return place_is(place, FILE_REPORT) || (place->window.kind && !place_is_folder(place));
}

struct report place_report(const struct place *place)
{
	const struct session_file *file = place->file;
	struct report report = {file->name,	  file->of_events,
				WHOLE_SESSION,	  place->argument,
				place->window,	  file->of_totals,
				file->has_gist,	  .parts = file->of_events ? file->parts : 0,
				file->most_events};

	/* A verb's hidden file goes by a plain word in its errors. */
	report.name += report.name[0] == '.';
	if (place->rank != ALL_RANKS)
		report.window.ranks = (struct rank_set){1, {{place->rank, place->rank}}};
	return report;
}

static uint64_t lasting_inode(const struct place *place)
{
	if (place->kind == PLACE_ROOT)
		return ROOT_INODE;

	const uint64_t row =
		(place->kind == PLACE_FILE ? (uint64_t)(place->file - session_files) : 0) |
		(place->window.kind ? ROW_IN_WINDOW : 0);
	uint32_t number = place->kind == PLACE_EXPORTED ? place->exported->number
							: (uint32_t)(place->rank + 1);

	if (place->window.kind)
		number =
			inodes_window_number(place->session->inodes,
					     &(struct numbered_window){place->window, place->rank});

	return (uint64_t)place->session->serial << SERIAL_SHIFT |
	       (uint64_t)place->kind << KIND_SHIFT | row << ROW_SHIFT | number;
}

uint64_t place_inode(const struct place *place)
{
	return lasting_inode(place) |
	       (place_is(place, FILE_CONTROL)
			? inodes_ctl_number(place->session->inodes) & NUMBER_MASK
			: 0);
}

int place_from_inode(struct place *place, uint64_t inode)
{
	const uint32_t number = inode & NUMBER_MASK;

	*place = (struct place){0};
	if (inode == ROOT_INODE)
		return 0;
	place->session = registry_find_serial((uint32_t)(inode >> SERIAL_SHIFT));
	if (!place->session)
		return -ENOENT;
	place->kind = (enum place_kind)(inode >> KIND_SHIFT & KIND_MASK);
	place->file = &session_files[inode >> ROW_SHIFT & (ROW_IN_WINDOW - 1)];
	place->rank = place_is(place, FILE_CONTROL) ? ALL_RANKS : (int32_t)number - 1;
	if (place->kind == PLACE_EXPORTED)
		place->exported = inodes_exported(place->session->inodes, number);
	if (!(inode >> ROW_SHIFT & ROW_IN_WINDOW))
		return 0;

	struct numbered_window window;

	if (!inodes_window(place->session->inodes, number, &window)) {
		place_release(place);
		return -ENOENT;
	}
	place->window = window.name;
	place->rank = window.rank;
	return 0;
}

/* Write bits on folders and exports spare users rm's questions, here and in their copies. */
static mode_t mode_of(const struct place *place, mode_t session_mode)
{
	const mode_t readable = S_IRUSR | S_IRGRP | S_IROTH;
	const bool is_writable = place_is(place, FILE_CONTROL) || place->kind == PLACE_EXPORTED;

	if (place_is_folder(place))
		return S_IFDIR | session_mode;
	return S_IFREG | (session_mode & (is_writable ? DEFFILEMODE : readable));
}

struct stat place_attributes(const struct place *place)
{
	struct stat found = {
		.st_ino = lasting_inode(place), .st_nlink = 1, .st_blksize = 128 * KIB};
	int64_t changed_ns = clock_ns(CLOCK_REALTIME);

	if (place->kind == PLACE_ROOT) {
		found.st_mode = S_IFDIR | (geteuid() ? S_IRWXU : S_ISVTX | ACCESSPERMS);
		found.st_uid = geteuid();
		found.st_gid = getegid();
	} else {
		const struct session *session = place->session;
		const struct permissions permissions = access_get(session->access);

		found.st_mode = mode_of(place, permissions.mode);
		found.st_uid = permissions.owner;
		found.st_gid = permissions.group;
		/* It moves only with the content, or tar would say that a file changed. */
		changed_ns = session->epoch.wall_ns + recorder_progress(session->recorder)->last_ns;
	}
	found.st_mtim = timespec_of(changed_ns);
	if (place->kind == PLACE_EXPORTED) {
		found.st_mtim = place->exported->found.st_mtim;
		found.st_size = place_is_folder(place) ? 0 : place->exported->found.st_size;
	}
	found.st_atim = found.st_ctim = found.st_mtim;
	return found;
}

static bool holds_exports(const struct place *place)
{
	return place->kind == PLACE_EXPORTED || place_is(place, FILE_EXPORT_FOLDER);
}

static const char *export_path(const struct place *place)
{
	return place->kind == PLACE_EXPORTED ? place->exported->path : EXPORT_FOLDER;
}

static const struct exported *find_exported(const struct place *folder, const char *name)
{
	struct session *session = folder->session;
	struct exported entry = {0};

	if (name[0] == '.' || snprintf(entry.path, sizeof(entry.path), "%s/%s", export_path(folder),
				       name) >= (int)sizeof(entry.path))
		return NULL;

	SCOPED char *path = must_format("%s/%s", session->path, entry.path);
	const bool exists = !lstat(path, &entry.found);

	return exists ? inodes_number(session->inodes, &entry) : NULL;
}

static struct place rank_folder(const struct place *folder, int32_t rank)
{
	return (struct place){PLACE_RANK, folder->session, .rank = rank, .window = folder->window};
}

static void list_ranks(const struct place *folder, place_visitor *visit, void *context)
{
	size_t count;
	SCOPED int32_t *ranks = sweep_list_ranks(folder->session, &count);

	for (size_t i = 0; i < count; i++) {
		const struct place child = rank_folder(folder, ranks[i]);
		char name[16];

		snprintf(name, sizeof(name), "%d", ranks[i]);
		visit(context, name, &child);
	}
}

static int find_rank(const struct place *folder, const char *name, struct place *found)
{
	const int32_t rank = (int32_t)clamp(strtoll(name, NULL, 10), 0, LIMIT_RANK);
	SCOPED char *spelling = must_format("%d", rank);

	*found = rank_folder(folder, rank);
	return !strcmp(name, spelling) && sweep_has_rank(folder->session, rank) ? 0 : -ENOENT;
}

static void list_exports(const struct place *folder, place_visitor *visit, void *context)
{
	SCOPED char *path = must_format("%s/%s", folder->session->path, export_path(folder));
	struct listing listing;

	list_folder(AT_FDCWD, path, &listing);
	for (size_t i = 0; i < listing.count; i++) {
		const struct place child = {PLACE_EXPORTED, folder->session,
					    .exported = find_exported(folder, listing.names[i])};

		if (child.exported)
			visit(context, listing.names[i], &child);
	}
	listing_free(&listing);
}

static bool folder_has(const struct place *folder, const struct session_file *file)
{
	if (folder->kind == PLACE_RANK)
		return file->is_per_rank;
	return folder->kind == PLACE_SESSION ||
	       (folder->kind == PLACE_WINDOW && file_is_in_windows(file));
}

/* Of any folder within a session. */
static void list_children(const struct place *folder, bool with_unlisted, place_visitor *visit,
			  void *context)
{
	if (holds_exports(folder)) {
		list_exports(folder, visit, context);
	} else if (place_is(folder, FILE_RANK_FOLDER)) {
		list_ranks(folder, visit, context);
	} else {
		for (const struct session_file *file = session_files;
		     file < session_files + session_file_count; file++)
			if (folder_has(folder, file) && (with_unlisted || !file->is_unlisted))
				visit(context, file->name,
				      &(struct place){PLACE_FILE, folder->session, file,
						      .rank = folder->rank,
						      .window = folder->window});
	}
}

/* Through the mount only the log can give the reason, but a shell also looks for such as .git. */
static int enter_window(struct place *place, const char *name, struct failure *why)
{
	struct place window = {PLACE_WINDOW, place->session, .rank = ALL_RANKS};

	if (!window_name_parse(window_kind_named(place->file->name), name, &window.window, why)) {
		*place = window;
		return 0;
	}
	if (strpbrk(name, "0123456789"))
		log_line(place->session->log, "%s", why->text);
	return -EINVAL;
}

static int check_folder(const struct place *folder, const struct caller *caller, enum right right,
			struct failure *why)
{
	if (!place_is_folder(folder))
		return FAIL(why, ENOTDIR, "that is a file, not a folder");
	return folder->session ? access_check(folder->session->access, caller, right, why) : 0;
}

int place_list(const struct place *folder, const struct caller *caller, place_visitor *visit,
	       void *context, struct failure *why)
{
	const int error = check_folder(folder, caller, RIGHT_READ, why);

	if (error)
		return error;
	if (folder->kind != PLACE_ROOT) {
		list_children(folder, false, visit, context);
		return 0;
	}

	struct session_list list = registry_list();

	for (size_t i = 0; i < list.count; i++)
		visit(context, list.sessions[i]->name,
		      &(struct place){PLACE_SESSION, list.sessions[i], .rank = ALL_RANKS});
	session_list_free(&list);
	return 0;
}

struct search {
	const char *name;
	struct place found;
};

static void match_name(void *context, const char *name, const struct place *child)
{
	struct search *search = context;

	if (!strcmp(name, search->name))
		search->found = *child;
}

int place_descend(struct place *place, const char *name, const struct caller *caller,
		  struct failure *why)
{
	struct search search = {.name = name};
	int error = check_folder(place, caller, RIGHT_ENTER, why);

	if (error)
		return error;
	if (place_is(place, FILE_WINDOW_FOLDER))
		return enter_window(place, name, why);
	if (place->kind == PLACE_ROOT) {
		search.found = (struct place){PLACE_SESSION, .rank = ALL_RANKS};
		error = registry_open(&search.found.session, name, why);
	} else if (holds_exports(place)) {
		search.found = (struct place){PLACE_EXPORTED, place->session,
					      .exported = find_exported(place, name)};
		error = search.found.exported ? 0 : -ENOENT;
	} else if (place_is(place, FILE_RANK_FOLDER)) {
		error = find_rank(place, name, &search.found);
	} else {
		list_children(place, true, match_name, &search);
		error = search.found.session ? 0 : -ENOENT;
	}
	if (error && place->kind == PLACE_WINDOW)
		failure_set(
			why,
			"a window has no '%.100s': `gputrace ls last/1s` lists a window's files",
			name);
	else if (error && place->kind != PLACE_ROOT)
		failure_set(
			why,
			"session '%s' has no '%.100s' there: `gputrace cat help` lists its files",
			place->session->name, name);
	if (!error)
		*place = search.found;
	return error;
}

int place_walk(struct place *place, const char *path, const struct caller *caller,
	       struct failure *why)
{
	char *names = must_strdup(path), *rest;
	int error = 0;

	for (char *name = strtok_r(names, "/", &rest); name && !error;
	     name = strtok_r(NULL, "/", &rest))
		if (strcmp(name, ".") != 0)
			error = place_descend(place, name, caller, why);
	free(names);
	return error;
}

int place_remove(const struct place *place, const struct caller *caller, struct failure *why)
{
	if (place->kind == PLACE_SESSION)
		return registry_remove(place->session, caller, why);
	if (place->kind != PLACE_EXPORTED)
		return FAIL(why, EPERM, "only sessions and exports can be removed");
	if (access_check(place->session->access, caller, RIGHT_CONTROL, why))
		return -EACCES;

	SCOPED char *path = must_format("%s/%s", place->session->path, place->exported->path);
	const int error = remove(path) ? errno : 0;

	return error ? FAIL(why, error, "cannot remove %s: %s", place->exported->path,
			    strerror(error))
		     : 0;
}
