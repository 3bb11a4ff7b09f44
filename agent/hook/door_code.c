#include "agent/hook/door_code.h"

#define QUOTE(text) #text
#define QUOTED(macro) QUOTE(macro)

/*
 * ENTER_DOOR is each door's own code, and names its struct. PASS_DOOR notes that for the hook and
 * jumps to the target. OPEN_DOOR is the first target: it saves the arguments around a call of
 * doors_opener, and jumps where that says. None leaves a frame, so the target sees the caller's.
 */
#if defined(__x86_64__)
#define ENTER_DOOR "endbr64; lea doors + door_offset(%rip), %r11; jmp pass_door\n"
#define PASS_DOOR "mov 8(%r11), %r10; mov %r11, %fs:(%r10); jmp *(%r11)\n"
#define OPEN_DOOR                                                                      \
	"endbr64; sub $184, %rsp; .cfi_adjust_cfa_offset 184\n"                        \
	".set at, 0; .irp r, rdi, rsi, rdx, rcx, r8, r9\n"                             \
	"mov %\\r, at(%rsp); .set at, at + 8; .endr\n"                                 \
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps %xmm\\n, 48 + 16 * \\n(%rsp); .endr\n" \
	"mov %rax, 176(%rsp); mov %r11, %rdi; mov 184(%rsp), %rsi; mov %rsp, %rdx\n"   \
	"call *doors_opener(%rip); mov %rax, %r11; mov 176(%rsp), %rax\n"              \
	".set at, 0; .irp r, rdi, rsi, rdx, rcx, r8, r9\n"                             \
	"mov at(%rsp), %\\r; .set at, at + 8; .endr\n"                                 \
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movaps 48 + 16 * \\n(%rsp), %xmm\\n; .endr\n" \
	"add $184, %rsp; .cfi_adjust_cfa_offset -184; jmp *%r11\n"
#elif defined(__aarch64__) /* `hint 34` is `bti c` */
#define ENTER_DOOR                                 \
	"hint 34; adrp x17, doors + door_offset\n" \
	"add x17, x17, :lo12:doors + door_offset; b pass_door\n"
#define PASS_DOOR \
	"ldr x16, [x17, #8]; mrs x9, tpidr_el0; str x17, [x9, x16]; ldar x16, [x17]; br x16\n"
#define OPEN_DOOR                                                                  \
	"hint 34; stp x29, x30, [sp, #-224]!; .cfi_adjust_cfa_offset 224\n"        \
	".cfi_rel_offset x29, 0; .cfi_rel_offset x30, 8; mov x29, sp\n"            \
	"stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]\n"    \
	"stp x6, x7, [sp, #64]; str x8, [sp, #80]; stp q0, q1, [sp, #96]\n"        \
	"stp q2, q3, [sp, #128]; stp q4, q5, [sp, #160]; stp q6, q7, [sp, #192]\n" \
	"mov x0, x17; mov x1, x30; add x2, sp, #16; adrp x16, doors_opener\n"      \
	"ldr x16, [x16, :lo12:doors_opener]; blr x16; mov x16, x0\n"               \
	"ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]\n"    \
	"ldp x6, x7, [sp, #64]; ldr x8, [sp, #80]; ldp q0, q1, [sp, #96]\n"        \
	"ldp q2, q3, [sp, #128]; ldp q4, q5, [sp, #160]; ldp q6, q7, [sp, #192]\n" \
	"ldp x29, x30, [sp], #224; .cfi_adjust_cfa_offset -224\n"                  \
	".cfi_restore x29; .cfi_restore x30; br x16\n"
#else
#error "the agent has doors for x86-64 and AArch64 only"
#endif

/* clang-format off */
#define CODE(name, body) \
	".balign 16; .globl " #name "; .hidden " #name "; .type " #name ", %function\n" \
	#name ": .cfi_startproc\n" body \
	".cfi_endproc; .size " #name ", . - " #name "\n"

__asm__(".pushsection .text\n"
	CODE(door_code, ".set door_offset, 0; .rept " QUOTED(DOOR_COUNT) "\n" ENTER_DOOR
			".balign " QUOTED(DOOR_CODE_BYTES) "\n"
			".set door_offset, door_offset + " QUOTED(DOOR_BYTES) "; .endr\n")
	CODE(pass_door, PASS_DOOR)
	CODE(open_door, OPEN_DOOR)
	".popsection");
/* clang-format on */
