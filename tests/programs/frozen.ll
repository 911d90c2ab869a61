; One of most things that go into a function's id.
target triple = "x86_64-pc-linux-gnu"

@text = private constant [3 x i8] c"hi\00"
@counter = internal global { i32, double } zeroinitializer

declare i32 @puts(ptr)

define i32 @frozen(i32 %n, <2 x float> %v) {
entry:
  %slot = alloca i64
  switch i32 %n, label %loop [ i32 7, label %done ]
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %field = getelementptr { i32, double }, ptr @counter, i32 0, i32 1
  store volatile double 1.5, ptr %field
  %old = atomicrmw add ptr @counter, i32 1 seq_cst
  %swapped = shufflevector <2 x float> %v, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  %printed = call i32 @puts(ptr @text)
  call void asm sideeffect "nop", ""()
  %next = add i32 %i, %printed
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 %n
}
