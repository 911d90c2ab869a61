# Keeps the thread on the side of its innermost region. events.rs describes rdx, in which bit 8
# asks only for the simulator to be brought up to date.
#
# The open regions are kept as runs of one side each, so that recursion needs no memory. Even runs
# are on the CPU and odd ones on PIM. The state has these fields:
#   0  whether this function is running, in which case a signal handler's regions are left out
#   1  whether the simulator has the thread on PIM
#   2  the number of the innermost run, which stops rising at 255
#   4  each run's count of regions, in 32 bits
.weak __pimcc1_zsim_waiting
.cfi_startproc
  FIND_STATE
  test $4,%dl
  jnz 7f
  btsl $0,(%rax)
  jc 6f
  movzbl 2(%rax),%ecx
  test %dh,%dh
  jnz 3f
  test $1,%dl
  jnz 2f
# A start opens a new run if its side differs.
  shr %edx
  xor %ecx,%edx
  and $1,%edx
  add %dl,%cl
  sbb $0,%cl
  incl 4(%rax,%rcx,4)
  jmp 3f
# The end of a run's last region closes the run.
2:
  decl 4(%rax,%rcx,4)
  jnz 3f
  sub $1,%cl
  adc $0,%cl
3:
  mov %cl,2(%rax)
  and $1,%ecx
  cmp %cl,1(%rax)
  je 5f
# The simulator would ignore a start before the region of interest, and then abort at its end.
  mov __pimcc1_zsim_waiting@GOTPCREL(%rip),%rdx
  test %rdx,%rdx
  jz 4f
  cmpb $0,(%rdx)
  jne 5f
4:
  mov %cl,1(%rax)
  neg %ecx
  add $1032,%ecx
  xchg %rcx,%rcx
5:
  movb $0,(%rax)
6:
  ret
7:
  mov %rax,%rdi
  mov $STATE_SIZE,%ecx
  xor %eax,%eax
  rep stosb
  ret
.cfi_endproc
