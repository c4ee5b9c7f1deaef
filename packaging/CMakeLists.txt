# What `cmake --install` and `cpack` deliver. The modules are installed by lapipe_module.

add_executable(fill_template fill_template.c)
target_link_libraries(fill_template PRIVATE lapipe_cli)
foreach(name lapipe.1 lapipe.bash)
  set(template ${CMAKE_CURRENT_SOURCE_DIR}/${name}.in)
  add_custom_command(OUTPUT ${name} COMMAND fill_template ${template} ${name}
    DEPENDS fill_template ${template}
    VERBATIM)
endforeach()
add_custom_target(filled_templates ALL DEPENDS lapipe.1 lapipe.bash)

# The folders are fixed, because the program looks for its modules in ../lib/lapipe.
install(TARGETS lapipe DESTINATION bin)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lapipe.1 DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lapipe.bash
  DESTINATION share/bash-completion/completions RENAME lapipe)
install(FILES job.schema.json DESTINATION share/lapipe)
# Together, so that the links between the pages hold.
install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/lapipe)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/lapipe
  PATTERN *.out.* EXCLUDE PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME lapipe-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The lapipe maintainers" CACHE STRING "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "linear algebra on HDF5 files, on GPUs, from a YAML job")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "lapipe checks a job of matrix formulas, plans it over the machine's GPUs and
runs it. Without NVIDIA's driver and CUDA's libraries it runs on the CPU.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
if(LAPIPE_HAS_CUDA)
  # Its name in NVIDIA's repository.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    cuda-libraries-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
endif()
if(LAPIPE_HAS_NCCL)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", libnccl2")
endif()
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/DebianDepends.cmake)
set(CPACK_LAPIPE_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_LAPIPE_OPTIONAL_MODULES ${LAPIPE_FORMAT_MODULES})
if(LAPIPE_HAS_FFTW)
  list(APPEND CPACK_LAPIPE_OPTIONAL_MODULES fftw)
endif()
if(LAPIPE_HAS_MPI)
  list(APPEND CPACK_LAPIPE_OPTIONAL_MODULES mpi)
endif()
if(LAPIPE_HAS_SCALAPACK)
  list(APPEND CPACK_LAPIPE_OPTIONAL_MODULES scalapack)
endif()
include(CPack)
