# Begins or ends the work item of the region (rdi, rsi). events.rs describes rdx, in which the bits
# from 8 up hold the work id plus 1, if the caller knows it.
#
# gem5 forgets a begin when the same thread repeats it, so only the outermost entry is passed on.
# The state is the kernel's id of the thread, and then each work id's depth, all in 32 bits.
#
# No label is 1, since under -masm=intel LLVM reads `1b` here as a binary number.
.hidden __start_pimcc_work, __stop_pimcc_work
.cfi_startproc
  cmp $4,%edx
  jae 2f
  lea __start_pimcc_work(%rip),%rcx
  lea __stop_pimcc_work(%rip),%rax
7:
  cmp %rax,%rcx
  jae 5f
  add $ENTRY_LENGTH,%rcx
  cmp %rdi,8-ENTRY_LENGTH(%rcx)
  jne 7b
  cmp %rsi,16-ENTRY_LENGTH(%rcx)
  jne 7b
  mov 4-ENTRY_LENGTH(%rcx),%eax
  inc %eax
  shl $8,%eax
  or %eax,%edx
2:
  FIND_STATE
  test $4,%dl
  jnz 6f
  mov %rax,%r8
  cmpl $0,(%r8)
  jne 3f
  mov $186,%eax # gettid
  syscall
  mov %eax,(%r8)
3:
  mov (%r8),%esi
  mov %edx,%edi
  shr $8,%edi
  dec %edi
  test $1,%dl
  jnz 4f
  mov $1,%eax
  xadd %eax,4(%r8,%rdi,4)
  test %eax,%eax
  jnz 5f
  WORK_BEGIN
  ret
4:
  decl 4(%r8,%rdi,4)
  jnz 5f
  WORK_END
5:
  ret
6:
  mov %rax,%rdi
  mov $STATE_SIZE,%ecx
  xor %eax,%eax
  rep stosb
  ret
.cfi_endproc
