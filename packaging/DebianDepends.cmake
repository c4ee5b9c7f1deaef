# Read by cpack. Its own search for dependencies would take in every module, and so make MPI and
# CUDA a condition for installing a program that runs without them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

# The Debian packages of the libraries that some of the built files link.
function(packages_linked result)
  # dpkg-shlibdeps wants to be in a source package.
  set(folder ${CPACK_LAPIPE_BUILD}/packaging)
  file(WRITE ${folder}/debian/control "")
  list(TRANSFORM ARGN PREPEND ${CPACK_LAPIPE_BUILD}/ OUTPUT_VARIABLE files)
  execute_process(COMMAND dpkg-shlibdeps -O ${files} WORKING_DIRECTORY ${folder}
    RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE messages)
  if(failed OR NOT output MATCHES "shlibs:Depends=([^\n]+)")
    message(FATAL_ERROR "A .deb needs a build against the system's own libraries; "
      "`cpack -G TGZ` makes the tarball alone.\n${messages}")
  endif()
  set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

packages_linked(CPACK_DEBIAN_PACKAGE_DEPENDS lapipe lapipe-cpu.so)
if(CPACK_LAPIPE_OPTIONAL_MODULES)
  list(TRANSFORM CPACK_LAPIPE_OPTIONAL_MODULES REPLACE ".+" "lapipe-\\0.so" OUTPUT_VARIABLE modules)
  packages_linked(CPACK_DEBIAN_PACKAGE_RECOMMENDS ${modules})
endif()
