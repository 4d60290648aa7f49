// The replica's machine code. process/replica_main.cpp declares these functions.
//
// _start leaves the kernel's stack, which may lie where the target has memory.
asm(R"(
  .pushsection .bss
  .balign 16
  .skip 0x100000
own_stack_top:
  .popsection
  .pushsection .text
  .globl _start, set_thread_pointer, system_call, return_from_signal, publish_code
_start:
  adrp x0, own_stack_top
  add sp, x0, :lo12:own_stack_top
  bl replica_main
set_thread_pointer:
  msr tpidr_el0, x0
  mov x0, 0
  ret
system_call:
  mov x8, x0
  mov x0, x1
  mov x1, x2
  mov x2, x3
  mov x3, x4
  mov x4, x5
  mov x5, 0
  svc 0
  ret
publish_code:  // in steps of the smallest cache line that there can be
  mov x2, x0
1:
  dc cvau, x2
  add x2, x2, 16
  cmp x2, x1
  b.lo 1b
  dsb ish
2:
  ic ivau, x0
  add x0, x0, 16
  cmp x0, x1
  b.lo 2b
  dsb ish
  isb
  ret
return_from_signal:
  mov x8, 139  // rt_sigreturn
  svc 0
  .popsection
)");
