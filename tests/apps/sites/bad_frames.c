/* Marks from below frames whose unwind data is missing or false. Only for x86-64. */
#include <gputrace.h>

typedef void bad_frame(void (*mark)(const char *), const char *name);
bad_frame without_rules, too_large, wild_frame_pointer, odd_frame_pointer, in_circles;

#define FRAME(name, begin, prepare, end)                                                   \
	".type " #name ", @function\n" #name ":\n" begin "\npush %rbp\n" prepare "\n"      \
	"mov %rdi, %rax; mov %rsi, %rdi; call *%rax; pop %rbp; ret\n" end "\n.size " #name \
	", . - " #name "\n"
#define FALSE_FRAME(name, prepare) FRAME(name, ".cfi_startproc", prepare, ".cfi_endproc")

/* clang-format off */
__asm__(".pushsection .text\n"
	FRAME(without_rules, "", "", "")
	FALSE_FRAME(too_large, ".cfi_def_cfa_offset 0x7ffffff0")
	FALSE_FRAME(wild_frame_pointer, "mov $-4096, %rbp; .cfi_def_cfa %rbp, 16")
	FALSE_FRAME(odd_frame_pointer, "lea 3(%rsp), %rbp; .cfi_def_cfa %rbp, 16")
	FALSE_FRAME(in_circles, ".cfi_def_cfa_offset 0")
	".popsection");
/* clang-format on */

#define MARK_BELOW(frame) frame(gputrace_mark, #frame)

int main(void)
{
	MARK_BELOW(without_rules);
	MARK_BELOW(too_large);
	MARK_BELOW(wild_frame_pointer);
	MARK_BELOW(odd_frame_pointer);
	MARK_BELOW(in_circles);
	return 0;
}
