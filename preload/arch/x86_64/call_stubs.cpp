// The stubs of hold/call_hooks.cpp, which describes them.
asm(R"(
  .text
  .p2align 4
  .globl mpiwhy_call_stubs
  .hidden mpiwhy_call_stubs
  .type mpiwhy_call_stubs, @function
mpiwhy_call_stubs:
  .cfi_startproc
  .set index, 0
  .rept 128
  endbr64
  lea mpiwhy_call_history_1 + 16 + 32 * index(%rip), %r11
  jmp 1f
  .p2align 4
  .set index, index + 1
  .endr
1:
  mov mpiwhy_call_history_1(%rip), %r10
  lea 1(%r10), %rax
  mov %rax, mpiwhy_call_history_1(%rip)
  and $127, %r10d
  shl $7, %r10d
  lea mpiwhy_call_history_1 + 4112(%rip), %rax
  add %rax, %r10
  mov %rsp, 8(%r10)
  mov (%rsp), %rax
  mov %rax, 16(%r10)
  mov 8(%r11), %rax
  inc %rax
  mov %rax, 8(%r11)
  mov %rax, 24(%r10)
  mov %rdi, 32(%r10)
  mov %rsi, 40(%r10)
  mov %rdx, 48(%r10)
  mov %rcx, 56(%r10)
  mov %r8, 64(%r10)
  mov %r9, 72(%r10)
  mov 16(%r11), %rax
  test %rax, %rax
  jz 3f
2:
  movq (%rsp,%rax,8), %xmm8
  movq %xmm8, 72(%r10,%rax,8)
  dec %rax
  jnz 2b
3:
  mov %r11, (%r10)
  jmp *(%r11)
  .cfi_endproc
  .size mpiwhy_call_stubs, . - mpiwhy_call_stubs
)");
