# Cross-compiles for macOS on Arm with the `ziglang` package, which has Apple's C headers.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER python-zig cc -target aarch64-macos)
foreach(step CREATE APPEND)
  set(CMAKE_C_ARCHIVE_${step} "python-zig ar qcs <TARGET> <OBJECTS>")
endforeach()
set(CMAKE_C_ARCHIVE_FINISH "")
# CMake insists on Apple's tool for this, which only installing would run.
set(CMAKE_INSTALL_NAME_TOOL false)
