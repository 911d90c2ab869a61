# Builds a CMake project with pimcc: cmake --toolchain pimcc.cmake -B build
# Settings are compiler flags: -DCMAKE_C_FLAGS=--pim-granularity=loop
set(CMAKE_C_COMPILER "@PIMCC@")
set(CMAKE_CXX_COMPILER "@PIMCXX@")
if(EXISTS "@LLVM_BIN@/flang")
  set(CMAKE_Fortran_COMPILER "@PIMFLANG@")
endif()

# CMake looks for these beside the compiler. It needs them for LTO.
foreach(language C CXX Fortran)
  set(CMAKE_${language}_COMPILER_AR "@LLVM_BIN@/llvm-ar" CACHE FILEPATH "")
  set(CMAKE_${language}_COMPILER_RANLIB "@LLVM_BIN@/llvm-ranlib" CACHE FILEPATH "")
endforeach()
# CMake scans every C++20 file for modules. pimcc takes its own flags out before the scanner runs.
if(EXISTS "@LLVM_BIN@/clang-scan-deps")
  set(CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS "@PIMCXX@" CACHE FILEPATH "")
endif()
