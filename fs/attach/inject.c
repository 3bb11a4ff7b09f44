#include "fs/attach/inject.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/attach/borrow/borrow.h"
#include "fs/attach/refusals.h"
#include "fs/attach/safe_point.h"
#include "fs/attach/stub.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)

static int find_functions(const struct target *target, struct guest_functions *libc,
			  struct failure *why)
{
	const struct {
		const char *name;
		void *place;
	} wanted[] = {
		{"__errno_location", &libc->errno_location},
		{"pthread_create", &libc->create_thread},
		{"pthread_detach", &libc->detach_thread},
		{"dlopen", &libc->open_library},
		{"dlsym", &libc->find_symbol},
		{"dlerror", &libc->loader_error},
	};

	for (size_t i = 0; i < COUNT_OF(wanted); i++) {
		const uint64_t address = target_function(target, wanted[i].name);

		if (!address)
			return FAIL(
				why, ENOEXEC,
				"%s has no %s; before glibc 2.34, link it with -pthread -ldl, or start it with `gputrace launch`",
				target->label, wanted[i].name);
		memcpy(wanted[i].place, &address, sizeof(address));
	}
	return 0;
}

static void address_mailbox(struct attach_mailbox *mailbox, const struct target *target,
			    const struct attach_request *request)
{
	/* By its bare name the loader finds a copy that is loaded, wherever that came from. */
	snprintf(mailbox->agent, sizeof(mailbox->agent), "%s",
		 target_has_agent(target) ? AGENT_FILE_NAME : request->agent);
	snprintf(mailbox->entry, sizeof(mailbox->entry), "%s", EXPANDED_TEXT_OF(ATTACH_ENTRY));
	snprintf(mailbox->session, sizeof(mailbox->session), "%s", request->session);
	snprintf(mailbox->socket, sizeof(mailbox->socket), "%s", request->socket);
}

static uint64_t in_copy(const struct attach_mailbox *mailbox, uintptr_t function)
{
	return mailbox->mapping + function - (uintptr_t)__start_attach_stub;
}

static int fill_mapping(struct loan *loan, struct attach_mailbox *mailbox, size_t code_bytes)
{
	const struct system_call seal = {
		SYS_mprotect, .arguments = {mailbox->mapping, code_bytes, PROT_READ | PROT_EXEC}};
	int error = write_all_at(loan->memory, __start_attach_stub,
				 (uintptr_t)__stop_attach_stub - (uintptr_t)__start_attach_stub,
				 mailbox->mapping);

	mailbox->load = (void *(*)(void *))in_copy(mailbox, (uintptr_t)stub_load);
	if (!error)
		error = write_all_at(loan->memory, mailbox, offsetof(struct attach_mailbox, calls),
				     mailbox->mapping + code_bytes);
	return error ? error : (int)borrow_system_call(loan, &seal);
}

/* The mapping is a page of code, and then the mailbox. */
static int start_loader(struct loan *loan, struct attach_mailbox *mailbox, uint64_t *address)
{
	const size_t code_bytes = (size_t)getpagesize(), bytes = code_bytes + sizeof(*mailbox);
	const struct system_call map = {SYS_mmap,
					.arguments = {0, bytes, PROT_READ | PROT_WRITE,
						      MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1}};
	const int64_t mapping = borrow_system_call(loan, &map);

	if (mapping < 0)
		return (int)mapping;
	mailbox->mapping = (uint64_t)mapping;
	mailbox->mapping_bytes = bytes;
	*address = mailbox->mapping + code_bytes;

	const int error = fill_mapping(loan, mailbox, code_bytes);

	if (!error)
		return borrow_call(loan, in_copy(mailbox, (uintptr_t)stub_start), *address);
	borrow_system_call(
		loan, &(struct system_call){SYS_munmap, .arguments = {mailbox->mapping, bytes}});
	return error;
}

int inject(struct target *target, const struct attach_request *request, struct injection *injection,
	   struct failure *why)
{
	struct attach_mailbox mailbox = {0};
	struct loan loan = {.memory = target->memory};
	int error = target_study(target, why);

	if (!error)
		error = find_functions(target, &mailbox.libc, why);
	if (error)
		return error;
	address_mailbox(&mailbox, target, request);
	loan.system_call_code = target_find_code(target, architecture.system_call.bytes,
						 architecture.system_call.size);
	loan.sigreturn_code =
		target_find_code(target, architecture.sigreturn.bytes, architecture.sigreturn.size);
	if (!loan.system_call_code || !loan.sigreturn_code)
		return FAIL(
			why, ENOEXEC,
			"the C library of %s lacks instructions that attach borrows; start it with `gputrace launch`",
			target->label);
	error = stop_at_safe_point(target, &loan.tracee, why);
	if (error)
		return error;
	error = borrow_begin(&loan);
	if (error) {
		tracee_release(&loan.tracee);
	} else {
		error = start_loader(&loan, &mailbox, &injection->mailbox);
		borrow_end(&loan);
	}
	injection->pause_ns = monotonic_ns() - loan.tracee.stopped_at_ns;
	return error ? explain_lost_target(target, error, why) : 0;
}
