cmake_minimum_required(VERSION 3.18)
project(user C)

find_package(Offramp 99 QUIET)
if(Offramp_FOUND)
  message(FATAL_ERROR "a version from the future was found")
endif()
find_package(Offramp ${VERSION} REQUIRED)

add_executable(on_cpu main.c)
target_link_libraries(on_cpu PRIVATE Offramp::cpu)

add_executable(on_gpu main.c)
offramp_offload(on_gpu ARCH sm_80 JIT)

add_library(plugin MODULE ${PLUGIN})
target_link_libraries(plugin PRIVATE Offramp::plugin)
