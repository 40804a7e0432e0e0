cmake_minimum_required(VERSION 3.26)
project(fastreg LANGUAGES CXX)

option(FASTREG_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(FASTREG_BASELINE_DEFINES "" CACHE STRING "Overrides of src/simd/vec.h for the baseline build")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(Threads REQUIRED)
file(GLOB_RECURSE KERNEL_SOURCES CONFIGURE_DEPENDS src/*.pyx src/*.pxi src/*.pxd)

function(translate source)
  add_custom_command(
    OUTPUT ${source}.cpp
    COMMAND Python::Interpreter -m cython --cplus -I ${CMAKE_CURRENT_SOURCE_DIR}/src
            --module-name fastreg._backends.kernels.${source}
            ${CMAKE_CURRENT_SOURCE_DIR}/src/${source}.pyx -o ${source}.cpp
    DEPENDS ${KERNEL_SOURCES}
    VERBATIM)
  add_custom_target(translate_${source} DEPENDS ${source}.cpp)
endfunction()

# Each ISA is a module of its own. In one module, the linker could let a wide copy of a shared
# inline function replace the baseline one. They share a translation, with its entry point renamed.
function(add_kernels name source)
  if(SKBUILD_SABI_COMPONENT)
    python_add_library(${name} MODULE WITH_SOABI USE_SABI 3.11 ${source}.cpp)
  else()
    python_add_library(${name} MODULE WITH_SOABI ${source}.cpp)
  endif()
  add_dependencies(${name} translate_${source})
  target_compile_definitions(${name} PRIVATE PyInit_${source}=PyInit_${name})
  target_include_directories(${name} PRIVATE src)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PRIVATE ${ARGN})
  if(MSVC)
    target_compile_options(${name} PRIVATE /fp:precise /utf-8)
  else()
    # Contraction would break the error-free sums; the kernels ask for each FMA by name.
    target_compile_options(${name} PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
  endif()
  if(FASTREG_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${name} PRIVATE ${sanitizers} -O1 -g)
    target_link_options(${name} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION fastreg/_backends/kernels)
endfunction()

translate(kernels)
translate(common)
add_kernels(common common)
add_kernels(baseline kernels)
target_compile_definitions(baseline PRIVATE ${FASTREG_BASELINE_DEFINES})

# Ask the compiler, not the host: the two differ in a cross build.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" TARGET_IS_X86_64)
if(TARGET_IS_X86_64 AND MSVC)
  add_kernels(avx2 kernels /arch:AVX2)
  add_kernels(avx512 kernels /arch:AVX512)
elseif(TARGET_IS_X86_64)
  # Generic tuning in older GCCs splits each unaligned 256-bit access in two.
  add_kernels(avx2 kernels -mavx2 -mfma -mf16c -mtune=skylake)
  add_kernels(avx512 kernels -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mf16c
              -mtune=skylake-avx512)
endif()
