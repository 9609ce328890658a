cmake_minimum_required(VERSION 3.20)
project(luci_interp LANGUAGES CXX)

option(LUCI_PYTHON "Build the Python extension" ON)
option(LUCI_TESTS "Build the GoogleTest suite" OFF)
option(LUCI_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# A contracted multiply and add rounds once, which changes results that must be exact.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing -Wall -Wextra
                    $<$<BOOL:${LUCI_WERROR}>:-Werror>)
include_directories(cpp)
find_package(Threads REQUIRED)

file(GLOB_RECURSE baseline_sources CONFIGURE_DEPENDS cpp/base/*.cc cpp/kernels/*.cc cpp/runtime/*.cc)
add_library(luci_baseline OBJECT ${baseline_sources})
set(luci_objects luci_baseline)

# Compiles every microkernel for one ISA. cpp/base/cpu.cc must test for each of its flags.
file(GLOB_RECURSE microkernel_sources CONFIGURE_DEPENDS cpp/microkernels/*.cc)
macro(luci_add_isa isa)
  string(TOUPPER ${isa} upper)
  add_library(luci_${isa} OBJECT ${microkernel_sources})
  target_compile_definitions(luci_${isa} PRIVATE LUCI_ISA_${upper})
  target_compile_options(luci_${isa} PRIVATE ${ARGN})
  list(APPEND luci_objects luci_${isa})
  list(APPEND luci_isas ${isa})
endmacro()

luci_add_isa(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  luci_add_isa(avx2 -mavx2 -mfma -mtune=skylake)
  luci_add_isa(avx512vnni -mavx2 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
               -mtune=cascadelake)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's first scheduling pass hoists loads until a tile's sums spill. The last one cannot spill,
  # and with renamed registers it orders them for the in-order cores beside the big ones.
  set(tile_flags $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns$<SEMICOLON>-frename-registers>)
  luci_add_isa(neon -mtune=cortex-a72 ${tile_flags})
  luci_add_isa(neondot -march=armv8.2-a+dotprod -mtune=cortex-a55 ${tile_flags})
endif()

if(LUCI_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cc)
  # NO_EXTRAS keeps link-time optimisation from mixing code of different ISAs.
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE ${luci_objects} Threads::Threads)
  # Wheels hold a static libstdc++: keep only what is used, and export none of it.
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_link_options(_core PRIVATE LINKER:--gc-sections,--exclude-libs,ALL)
  endif()
  install(TARGETS _core DESTINATION luci_interp)
endif()

if(LUCI_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
  add_executable(luci_tests ${test_sources})
  target_compile_options(luci_tests PRIVATE -O1)
  target_link_libraries(luci_tests PRIVATE ${luci_objects} GTest::gtest_main Threads::Threads)

  enable_testing()
  add_test(NAME gtest COMMAND luci_tests)
  list(REMOVE_ITEM luci_isas scalar)
  foreach(isa IN LISTS luci_isas)
    add_test(NAME ${isa}_symbols COMMAND_EXPAND_LISTS
             COMMAND python3 ${PROJECT_SOURCE_DIR}/tests/cpp/isa_symbols.py ${CMAKE_NM} ${isa}
                     $<TARGET_OBJECTS:luci_${isa}>)
  endforeach()
endif()
