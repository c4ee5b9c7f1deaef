# lapipe-faulty is the program itself with the CPU backend linked in, and a layer that makes its
# calls fail. tests/cli/test_faults.py drives it.
add_executable(lapipe-faulty server.c allocations.c files.c backend.c timers.c
  ${PROJECT_SOURCE_DIR}/src/cli/main.c $<TARGET_OBJECTS:lapipe-cpu>)
add_dependencies(lapipe-faulty lapipe-cpu)
# The HDF5 library is to find the functions of files.c too.
set_target_properties(lapipe-faulty PROPERTIES ENABLE_EXPORTS ON)
set_source_files_properties(files.c PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE)
target_link_libraries(lapipe-faulty
  PRIVATE lapipe_cli PkgConfig::OPENBLAS lapipe_lapacke lapipe_deflate HDF5::HDF5 ${CMAKE_DL_LIBS})
foreach(name main module_load malloc calloc realloc aligned_alloc strdup free pthread_create
    pthread_join timer_settime libdeflate_alloc_decompressor libdeflate_free_decompressor)
  target_link_options(lapipe-faulty PRIVATE LINKER:--wrap=${name})
endforeach()

# Only what is linked statically can have its allocations wrapped.
find_library(YAML_ARCHIVE libyaml.a HINTS ${YAML_LIBRARY_DIRS})
if(YAML_ARCHIVE)
  target_link_options(lapipe-faulty
    PRIVATE LINKER:--whole-archive ${YAML_ARCHIVE} LINKER:--no-whole-archive)
endif()
