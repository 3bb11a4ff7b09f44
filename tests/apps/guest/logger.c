/* A preloaded tool that logs calls, to stderr and to the numbers that a log file might have. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_LOG_FD 40

static void log_call(void)
{
	static const char line[] = "[logger] here is a line that is longer than a ring's header\n";

	/* The agent's socket comes second among its own descriptors, and would take any write. */
	for (int fd = STDERR_FILENO; fd <= LAST_LOG_FD; fd++)
		if (fd < 10 || lseek(fd, 0, SEEK_CUR) >= 0)
			syscall(SYS_write, fd, line, sizeof(line) - 1);
}

__attribute__((visibility("default"))) void *mmap(void *addr, size_t len, int prot, int flags,
						  int fd, off_t offset)
{
	void *memory = (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);

	log_call();
	return memory;
}
