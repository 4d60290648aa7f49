// The entry of hold/signals.cpp, which describes it. The kernel has pointed x29 into the frame. It
// passes the siginfo and the context only under SA_SIGINFO, but they are always at the start of the
// frame.
asm(R"(
  .text
  .p2align 2
  .globl mpiwhy_signal_entry
  .hidden mpiwhy_signal_entry
  .type mpiwhy_signal_entry, %function
mpiwhy_signal_entry:
  .cfi_startproc
  hint 34  // bti c
  mov x1, sp
  add x2, sp, 128
  mov x3, sp
  str x30, [sp, -48]!
  .cfi_adjust_cfa_offset 48
  .cfi_offset x30, -48
  add x4, sp, 8
  bl mpiwhy_on_signal
  ldp x17, x9, [sp, 8]
  ldp x0, x1, [sp, 24]
  ldr x2, [sp, 40]
  ldr x30, [sp], 48
  .cfi_adjust_cfa_offset -48
  .cfi_restore x30
  mov x10, sp
  sub x10, x9, x10
  add x29, x29, x10
  mov sp, x9
  cbz x17, 1f
  br x17
1:
  ret
  .cfi_endproc
  .size mpiwhy_signal_entry, . - mpiwhy_signal_entry
)");
