// The dlsym of recorder/look_up.cpp, which describes it.
asm(R"(
  .text
  .p2align 2
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  hint 34  // bti c
  mov x2, x30
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  mov x29, sp
  stp x0, x1, [sp, 16]
  bl mpiwhy_look_up
  mov x17, x0
  mov x2, x1
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x29
  .cfi_restore x30
  cbnz x2, 1f
  br x17
1:
  mov x0, x17
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
)");
