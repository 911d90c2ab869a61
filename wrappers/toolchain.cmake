# Builds a CMake project with pimcc: cmake --toolchain pimcc.cmake -B build
# Settings are compiler flags: -DCMAKE_C_FLAGS=--pim-granularity=loop
set(CMAKE_C_COMPILER "@PIMCC@")
set(CMAKE_CXX_COMPILER "@PIMCXX@")

# CMake looks for these beside the compiler. It needs them for LTO and for C++20 modules.
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_AR "@LLVM_BIN@/llvm-ar" CACHE FILEPATH "")
  set(CMAKE_${language}_COMPILER_RANLIB "@LLVM_BIN@/llvm-ranlib" CACHE FILEPATH "")
endforeach()
if(EXISTS "@LLVM_BIN@/clang-scan-deps")
  set(CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS "@LLVM_BIN@/clang-scan-deps" CACHE FILEPATH "")
endif()
