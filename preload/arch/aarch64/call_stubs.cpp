// The stubs of hold/call_hooks.cpp, which describes them.
asm(R"(
  .text
  .p2align 4
  .globl mpiwhy_call_stubs
  .hidden mpiwhy_call_stubs
  .type mpiwhy_call_stubs, %function
mpiwhy_call_stubs:
  .cfi_startproc
  .set index, 0
  .rept 128
  hint 34  // bti c
  mov x17, 16 + 32 * index
  b 1f
  .p2align 4
  .set index, index + 1
  .endr
1:
  adrp x9, :got:mpiwhy_call_history_1
  ldr x9, [x9, :got_lo12:mpiwhy_call_history_1]
  add x17, x9, x17
  ldr x10, [x9]
  add x11, x10, 1
  str x11, [x9]
  and x10, x10, 127
  add x10, x9, x10, lsl 7
  add x10, x10, 4096
  add x10, x10, 16
  sub x11, sp, 8
  stp x11, x30, [x10, 8]
  ldp x11, x12, [x17, 8]
  add x11, x11, 1
  str x11, [x17, 8]
  str x11, [x10, 24]
  stp x0, x1, [x10, 32]
  stp x2, x3, [x10, 48]
  stp x4, x5, [x10, 64]
  stp x6, x7, [x10, 80]
  add x13, x10, 96
2:
  cbz x12, 3f
  sub x12, x12, 1
  ldr x11, [sp, x12, lsl 3]
  str x11, [x13, x12, lsl 3]
  b 2b
3:
  str x17, [x10]
  ldr x17, [x17]
  br x17
  .cfi_endproc
  .size mpiwhy_call_stubs, . - mpiwhy_call_stubs
)");
