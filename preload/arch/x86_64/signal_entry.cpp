// The entry of hold/signals.cpp, which describes it.
asm(R"(
  .text
  .globl mpiwhy_signal_entry
  .hidden mpiwhy_signal_entry
  .type mpiwhy_signal_entry, @function
mpiwhy_signal_entry:
  .cfi_startproc
  endbr64
  mov %rsp, %rcx
  sub $40, %rsp
  .cfi_adjust_cfa_offset 40
  mov %rsp, %r8
  call mpiwhy_on_signal
  mov (%rsp), %r11
  mov 16(%rsp), %rdi
  mov 24(%rsp), %rsi
  mov 32(%rsp), %rdx
  mov 8(%rsp), %rsp
  .cfi_adjust_cfa_offset -40
  xor %eax, %eax
  test %r11, %r11
  jz 1f
  jmp *%r11
1:
  ret
  .cfi_endproc
  .size mpiwhy_signal_entry, . - mpiwhy_signal_entry
)");
