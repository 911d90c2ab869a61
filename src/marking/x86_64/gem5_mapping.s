# Maps the 64 KiB at physical address 0xffff0000 through which a full system reaches gem5. It runs
# before the program's own constructors. `pimtool trace` knows it by its first instruction.
.cfi_startproc
  .byte 0x0f,0x1f,0x84,0x00,0x6d,0x35,0x6f,0x70
  push %rbx
.cfi_adjust_cfa_offset 8
.cfi_rel_offset %rbx,0
  lea 2f(%rip),%rdi
  mov $0x181000,%esi # O_RDONLY | O_SYNC | O_CLOEXEC
  xor %eax,%eax
  call open@PLT
  mov %eax,%ebx
  test %eax,%eax
  js 1f
  xor %edi,%edi
  mov $0x10000,%esi
  mov $1,%edx # PROT_READ
  mov $1,%ecx # MAP_SHARED
  mov %ebx,%r8d
  mov $0xffff0000,%r9d
  call mmap@PLT
  mov %rax,__pimcc1_gem5_range(%rip)
  cmp $-1,%rax
  jne 4f
1:
  lea 3f(%rip),%rdi
  call perror@PLT
  mov $1,%edi
  call _exit@PLT
4:
  mov %ebx,%edi
  pop %rbx
.cfi_adjust_cfa_offset -8
.cfi_restore %rbx
  jmp close@PLT
.cfi_endproc
.pushsection .rodata.__pimcc1_gem5_map,"aG",@progbits,__pimcc1_gem5_map,comdat
2: .asciz "/dev/mem"
3: .asciz "--pim-marker=gem5-kvm needs to run as root inside gem5: cannot map /dev/mem"
.popsection
.pushsection .init_array.00001,"awG",@init_array,__pimcc1_gem5_map,comdat
.p2align 3
.quad __pimcc1_gem5_map
.popsection
