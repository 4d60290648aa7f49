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
  lea own_stack_top(%rip), %rsp
  call replica_main
set_thread_pointer:
  mov %rdi, %rdx
  mov $0x1002, %esi  # ARCH_SET_FS
  mov $158, %edi     # arch_prctl; system_call follows
system_call:
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  xor %r9d, %r9d
  syscall
publish_code:        # needs nothing here
  ret
return_from_signal:
  mov $15, %eax      # rt_sigreturn
  syscall
  .popsection
)");
