; Masked and gathered vectors, which the back end can run on any x86-64 processor.
target triple = "x86_64-pc-linux-gnu"

@data = global [4096 x i8] zeroinitializer, align 4096
@mask = global i8 11

define <4 x i64> @gather(<4 x i1> %on) noinline {
  %at = getelementptr i8, ptr @data, <4 x i64> <i64 0, i64 64, i64 128, i64 192>
  %got = call <4 x i64> @llvm.masked.gather.v4i64.v4p0(<4 x ptr> align 8 %at, <4 x i1> %on, <4 x i64> zeroinitializer)
  ret <4 x i64> %got
}

define void @masked_store(<4 x i64> %values, <4 x i1> %on) noinline {
  %at = getelementptr i8, ptr @data, i64 1024
  call void @llvm.masked.store.v4i64.p0(<4 x i64> %values, ptr align 8 %at, <4 x i1> %on)
  ret void
}

define i32 @main() {
  %bits = load volatile i8, ptr @mask
  %four = trunc i8 %bits to i4
  %on = bitcast i4 %four to <4 x i1>
  %got = call <4 x i64> @gather(<4 x i1> %on)
  call void @masked_store(<4 x i64> %got, <4 x i1> %on)
  ret i32 0
}
