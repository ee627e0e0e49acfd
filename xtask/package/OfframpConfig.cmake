# find_package(Offramp) gives:
#   Offramp::offramp    the command
#   Offramp::omptarget  the drop-in library
#   Offramp::cpu        that library, and clang's flags for offloading to the CPU device
#   Offramp::plugin     the header that a plugin is written to
#   offramp_offload(<target> ARCH <sm_NN or gfxNNN> [JIT] [FORTRAN]), which builds a target for a GPU

if(TARGET Offramp::offramp)
  return()
endif()

get_filename_component(Offramp_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_executable(Offramp::offramp IMPORTED)
set_target_properties(Offramp::offramp PROPERTIES IMPORTED_LOCATION "${Offramp_PREFIX}/bin/offramp")

add_library(Offramp::omptarget SHARED IMPORTED)
set_target_properties(Offramp::omptarget PROPERTIES
  IMPORTED_LOCATION "${Offramp_PREFIX}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@")

add_library(Offramp::cpu INTERFACE IMPORTED)
set_target_properties(Offramp::cpu PROPERTIES
  INTERFACE_COMPILE_OPTIONS "-fopenmp;-fopenmp-targets=@OPENMP_TRIPLE@"
  INTERFACE_LINK_OPTIONS
    "-fopenmp;-fopenmp-targets=@OPENMP_TRIPLE@;SHELL:-Xoffload-linker \"-L${Offramp_PREFIX}/lib\""
  INTERFACE_LINK_DIRECTORIES "${Offramp_PREFIX}/lib"
  INTERFACE_LINK_LIBRARIES Offramp::omptarget)

add_library(Offramp::plugin INTERFACE IMPORTED)
set_target_properties(Offramp::plugin PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${Offramp_PREFIX}/include")

function(offramp_offload target)
  cmake_parse_arguments(PARSE_ARGV 1 given "JIT;FORTRAN" "ARCH" "")
  if(NOT given_ARCH OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: offramp_offload(<target> ARCH <arch> [JIT] [FORTRAN])")
  endif()
  set(options --arch "${given_ARCH}")
  if(given_JIT)
    list(APPEND options --jit)
  endif()
  if(given_FORTRAN)
    list(APPEND options --fortran)
  endif()
  get_target_property(offramp Offramp::offramp IMPORTED_LOCATION)
  execute_process(COMMAND "${offramp}" flags ${options}
    OUTPUT_VARIABLE flags OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "offramp has no flags for ${given_ARCH}")
  endif()
  target_compile_options(${target} PRIVATE "SHELL:${flags}")
  target_link_options(${target} PRIVATE "SHELL:${flags}")
endfunction()
