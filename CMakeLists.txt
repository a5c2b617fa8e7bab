cmake_minimum_required(VERSION 3.20...3.31)

file(STRINGS include/rowfeed.h version REGEX "^#define RF_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(rowfeed VERSION ${version} LANGUAGES C
        DESCRIPTION "Parquet files to shuffled, sharded, resumable training batches")

option(ROWFEED_TESTS "Build the C tests" OFF)
option(ROWFEED_PYTHON "Build the Python module" OFF)
option(ROWFEED_AVX2 "Build AVX2 kernels, chosen at run time" ON)
option(ROWFEED_CODECS "Use the system's compression libraries" ON)
option(ROWFEED_IMAGES "Use the system's image libraries" ON)
set(ROWFEED_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contraction would make results depend on the CPU.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off -fno-math-errno)
if(ROWFEED_SANITIZE)
  add_compile_options(-fsanitize=${ROWFEED_SANITIZE} -fno-sanitize-recover=all -g
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ROWFEED_SANITIZE})
endif()

# ---- The engine: compiled once, for the shared library, the Python module and the tests ----

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
set(avx2_sources ${sources})
list(FILTER avx2_sources INCLUDE REGEX "_avx2\\.c$")
add_library(engine STATIC)
if(ROWFEED_AVX2 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS
                              "-mavx2;-mbmi;-mbmi2;-mfma;-mf16c;-mpclmul;-mpopcnt")
else()
  list(FILTER sources EXCLUDE REGEX "_avx2\\.c$")
  target_compile_definitions(engine PUBLIC RF_NO_AVX2)
endif()
find_package(Threads REQUIRED)
target_sources(engine PRIVATE ${sources})
target_include_directories(engine PUBLIC include src)
target_compile_definitions(engine PUBLIC _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(engine PUBLIC Threads::Threads m)

include(cmake/libraries.cmake)

# ---- The C library ----

include(GNUInstallDirs)
add_library(rowfeed SHARED $<TARGET_OBJECTS:engine>)
add_library(rowfeed::rowfeed ALIAS rowfeed)
set_target_properties(rowfeed PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(rowfeed INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(rowfeed PRIVATE engine)
include(cmake/install.cmake)

# ---- The Python module ----

if(ROWFEED_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  file(GLOB binding CONFIGURE_DEPENDS python/binding/*.c)
  python_add_library(_engine MODULE USE_SABI 3.11 WITH_SOABI ${binding})
  target_include_directories(_engine PRIVATE include)
  target_link_libraries(_engine PRIVATE $<LINK_ONLY:engine>)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # The module keeps its copy of the engine to itself, should librowfeed be loaded beside it.
    target_link_options(_engine PRIVATE LINKER:--exclude-libs,ALL)
  endif()
  install(TARGETS _engine DESTINATION rowfeed COMPONENT python EXCLUDE_FROM_ALL)
endif()

# ---- Programs for development, built only when named ----

add_executable(digest EXCLUDE_FROM_ALL tests/c/digest.c)
target_link_libraries(digest PRIVATE engine)
add_executable(twins EXCLUDE_FROM_ALL tests/c/test_twins.c)
target_link_libraries(twins PRIVATE engine)
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*.c)
foreach(benchmark ${benchmarks})
  get_filename_component(name ${benchmark} NAME_WE)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${benchmark})
  target_link_libraries(bench_${name} PRIVATE engine)
endforeach()

if(ROWFEED_TESTS)
  enable_testing()
  target_compile_definitions(engine PUBLIC RF_TESTING)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/c/test_*.c)
  foreach(test ${tests})
    get_filename_component(name ${test} NAME_WE)
    add_executable(${name} ${test})
    target_include_directories(${name} PRIVATE tests/c)
    target_link_libraries(${name} PRIVATE engine cmocka)
    target_compile_definitions(${name} PRIVATE RF_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
