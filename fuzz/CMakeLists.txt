# One libFuzzer program for each C file here. fuzz/run chooses the compiler and the sanitizers.
cmake_minimum_required(VERSION 3.20)
project(rowfeed_fuzz LANGUAGES C)

# Optimised, but with assertions.
set(CMAKE_BUILD_TYPE Debug)
set(CMAKE_C_FLAGS_DEBUG "-O1 -gline-tables-only -fno-omit-frame-pointer")
add_subdirectory(.. rowfeed EXCLUDE_FROM_ALL)

file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(target ${targets})
  get_filename_component(name ${target} NAME_WE)
  add_executable(fuzz_${name} ${target})
  target_link_libraries(fuzz_${name} PRIVATE engine)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
