# Starts or ends the region (rdi, rsi) with command 4. events.rs describes rdx.
.cfi_startproc
  test $4,%dl
  jnz 1f
  push %rbx
.cfi_adjust_cfa_offset 8
.cfi_rel_offset %rbx,0
  mov %rdi,%rbx
  and $1,%edx
  lea TAG(%rdx,%rsi,2),%ecx
  mov $4,%eax
  xchg %bx,%bx
  pop %rbx
.cfi_adjust_cfa_offset -8
.cfi_restore %rbx
1:
  ret
.cfi_endproc
