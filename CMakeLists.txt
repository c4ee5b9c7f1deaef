cmake_minimum_required(VERSION 3.22)
project(lapipe VERSION 0.1.0 LANGUAGES C)

set(LAPIPE_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO, ON or OFF")
set(LAPIPE_MPI AUTO CACHE STRING "Build the module for --mpi: AUTO, ON or OFF")
set(LAPIPE_FORMATS AUTO CACHE STRING
  "Build the modules for .npz, classic netCDF, .mat, zstd, lz4 and blosc: AUTO, ON or OFF")
set(LAPIPE_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")
set(LAPIPE_NCCL AUTO CACHE STRING "Build the module for NCCL, between the GPUs of ranks: AUTO, ON or OFF")
set(LAPIPE_SCALAPACK AUTO CACHE STRING "Build the module for ScaLAPACK: AUTO, ON or OFF")
set(LAPIPE_CUSOLVERMP AUTO CACHE STRING "Build the module for cuSOLVERMp: AUTO, ON or OFF")
set(LAPIPE_FFTW AUTO CACHE STRING "Build the module for Fourier transforms on the CPU: AUTO, ON or OFF")
option(LAPIPE_WERROR "Treat warnings as errors" OFF)
option(LAPIPE_TESTS "Build the unit tests if cmocka is found" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program finds its modules beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Once installed, it still finds the libraries that are not in the system's folders.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the build's path with an empty entry, which means the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

include(cmake/Dependencies.cmake)

add_library(lapipe_settings INTERFACE)
target_include_directories(lapipe_settings INTERFACE src)
target_compile_definitions(lapipe_settings INTERFACE _GNU_SOURCE LAPIPE_VERSION="${PROJECT_VERSION}")
target_compile_options(lapipe_settings INTERFACE
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -Wno-missing-field-initializers -ffp-contract=off
  $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
  $<$<BOOL:${LAPIPE_WERROR}>:-Werror>)
if(LAPIPE_SANITIZE)
  # -Og builds several times faster than -O2 under a sanitizer, and -g1 is enough for its reports.
  set(sanitize -fsanitize=${LAPIPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    "$<$<CONFIG:None>:-Og;-g1>")
  target_compile_options(lapipe_settings INTERFACE ${sanitize})
  target_link_options(lapipe_settings INTERFACE ${sanitize})
endif()
if(LAPIPE_SANITIZE MATCHES address)
  set_source_files_properties(src/base/arena.c PROPERTIES
    COMPILE_DEFINITIONS LAPIPE_ADDRESS_SANITIZER)
endif()

# A layer of the program: the C files of some folders. It can call only what it links.
function(lapipe_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "FILES;USES;HIDES")
  file(GLOB sources CONFIGURE_DEPENDS ${layer_FILES})
  add_library(lapipe_${name} STATIC ${sources})
  target_link_libraries(lapipe_${name} PUBLIC lapipe_settings ${layer_USES} PRIVATE ${layer_HIDES})
endfunction()

# lapipe-NAME.so, which is loaded on demand.
function(lapipe_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "FILES;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${module_FILES})
  add_library(lapipe-${name} MODULE ${sources})
  set_target_properties(lapipe-${name} PROPERTIES PREFIX "")
  target_link_libraries(lapipe-${name} PRIVATE lapipe_exec ${module_USES})
  if(NOT LAPIPE_SANITIZE)
    target_link_options(lapipe-${name} PRIVATE LINKER:--no-undefined)
  endif()
  target_link_options(lapipe-${name} PRIVATE LINKER:--as-needed)
  add_dependencies(lapipe lapipe-${name})
  install(TARGETS lapipe-${name} DESTINATION lib/lapipe)
endfunction()

# Gives a target NAME_count, NAME_names and NAME_texts, for some ASCII files.
function(lapipe_embed target name)
  set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedTexts.cmake)
  add_custom_command(OUTPUT ${name}s.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${ARGN}" -DNAME=${name} -DOUTPUT=${name}s.c -P ${script}
    DEPENDS ${ARGN} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}s.c)
endfunction()

lapipe_layer(base FILES src/base/*.c USES Threads::Threads m HIDES Iconv::Iconv ${CMAKE_DL_LIBS})
lapipe_layer(parser FILES src/parser/*.c USES lapipe_base HIDES PkgConfig::YAML)
lapipe_layer(ir FILES src/ir/*.c src/ir/*/*.c USES lapipe_base)
lapipe_layer(algorithms FILES src/planner/algorithms/*.c src/planner/algorithms/*/*.c
  USES lapipe_ir)
lapipe_layer(frontend FILES src/planner/frontend/*.c src/planner/frontend/*/*.c
  USES lapipe_parser lapipe_ir)
lapipe_layer(passes FILES src/planner/passes/*.c src/planner/passes/*/*.c USES lapipe_algorithms)
lapipe_layer(planner FILES src/planner/*.c src/planner/print/*.c USES lapipe_frontend lapipe_passes)
lapipe_layer(io FILES src/io/*.c src/io/*/*.c USES lapipe_base
  HIDES HDF5::HDF5 lapipe_deflate PkgConfig::LZF PkgConfig::ZLIB rt)
lapipe_layer(exec FILES src/exec/*.c USES lapipe_ir lapipe_io HIDES ${CMAKE_DL_LIBS})
lapipe_layer(checkpoint FILES src/exec/checkpoint/*.c USES lapipe_exec)
lapipe_layer(ranks FILES src/exec/ranks/*.c USES lapipe_exec)
lapipe_layer(driver FILES src/driver/*.c src/driver/*/*.c
  USES lapipe_planner lapipe_checkpoint lapipe_ranks)
lapipe_layer(cli FILES src/cli/*.c src/cli/*/*.c USES lapipe_driver)
get_target_property(cli_sources lapipe_cli SOURCES)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
set_target_properties(lapipe_cli PROPERTIES SOURCES "${cli_sources}")
lapipe_embed(lapipe_cli page_part
  ${PROJECT_SOURCE_DIR}/src/cli/report/page.css ${PROJECT_SOURCE_DIR}/src/cli/report/page.js)

add_executable(lapipe src/cli/main.c)
target_link_libraries(lapipe PRIVATE lapipe_cli)

lapipe_module(cpu FILES src/exec/cpu/*.c USES PkgConfig::OPENBLAS lapipe_lapacke)
# For the interpreter's loops. None of these changes a result.
foreach(target lapipe_base lapipe-cpu)
  target_compile_options(${target} PRIVATE -ftree-vectorize -fno-math-errno -fno-trapping-math)
endforeach()
# Only at -O3 are short inner loops unrolled, so that the loop around them can be vectorised.
file(GLOB vectorised_sources src/base/scalar_*.c src/exec/cpu/*.c)
set_source_files_properties(${vectorised_sources} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:RelWithDebInfo>:-O3>)
if(LAPIPE_HAS_FFTW)
  lapipe_module(fftw FILES src/exec/cpu/fftw/*.c USES PkgConfig::FFTW)
endif()
foreach(format ${LAPIPE_FORMAT_MODULES})
  lapipe_module(${format} FILES src/io/formats/modules/${format}.c USES PkgConfig::FORMAT_${format})
endforeach()
if(LAPIPE_HAS_MPI)
  lapipe_module(mpi FILES src/exec/mpi/*.c USES MPI::MPI_C)
endif()
if(LAPIPE_HAS_SCALAPACK)
  lapipe_module(scalapack FILES src/exec/cpu/scalapack/*.c USES ${SCALAPACK_LIBRARY} MPI::MPI_C)
endif()

if(LAPIPE_HAS_CUDA)
  add_subdirectory(kernels)
  # The part that needs no GPU is a library of its own, so that the tests can compile kernels.
  lapipe_layer(codegen FILES src/exec/cuda/compiler/*.c USES lapipe_exec lapipe_kernel_sources
    HIDES CUDA::nvrtc)
  lapipe_module(cuda FILES src/exec/cuda/*.c USES lapipe_codegen CUDA::cudart ${CMAKE_DL_LIBS})
  lapipe_module(nvrtc FILES src/exec/cuda/nvrtc/*.c USES lapipe_codegen)
  lapipe_module(cublas FILES src/exec/cuda/libraries/*.c
    USES lapipe_kernels CUDA::cudart CUDA::cublas CUDA::cusolver)
  # For huge_statics.c.
  target_link_options(lapipe-cublas PRIVATE LINKER:-z,initfirst)
  lapipe_module(cufft FILES src/exec/cuda/cufft/*.c USES CUDA::cudart CUDA::cufft)
  lapipe_module(cusparse FILES src/exec/cuda/cusparse/*.c USES CUDA::cudart CUDA::cusparse)
  # The toolkit is often where the loader does not look. CMake leaves out the folders that nvcc
  # knows, and NVRTC opens a library of its own, for which RPATH counts and RUNPATH does not.
  set(folders $<TARGET_FILE_DIR:CUDA::cudart> $<TARGET_FILE_DIR:CUDA::nvrtc>
    $<TARGET_FILE_DIR:CUDA::cublas> $<TARGET_FILE_DIR:CUDA::cusolver>
    $<TARGET_FILE_DIR:CUDA::cufft> $<TARGET_FILE_DIR:CUDA::cusparse>)
  foreach(module lapipe-cuda lapipe-nvrtc lapipe-cublas lapipe-cufft lapipe-cusparse)
    set_target_properties(${module} PROPERTIES INSTALL_RPATH "${folders}")
    target_link_options(${module} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
endif()
if(LAPIPE_HAS_NCCL)
  lapipe_module(nccl FILES src/exec/cuda/nccl/*.c USES lapipe_nccl CUDA::cudart)
  # As a RUNPATH, so that LD_LIBRARY_PATH can choose the NCCL that is set up for a site's network.
  get_filename_component(folder ${NCCL_LIBRARY} DIRECTORY)
  set_target_properties(lapipe-nccl PROPERTIES INSTALL_RPATH "${folder};$<TARGET_FILE_DIR:CUDA::cudart>")
endif()
if(LAPIPE_HAS_CUSOLVERMP)
  lapipe_module(cusolvermp FILES src/exec/cuda/cusolvermp/*.c
    USES lapipe_kernels ${CUSOLVERMP_LIBRARY} lapipe_nccl CUDA::cudart)
  target_include_directories(lapipe-cusolvermp SYSTEM PRIVATE ${CUSOLVERMP_INCLUDE_DIR})
  # As an RPATH, by which the library finds the toolkit too. lapipe-nccl has chosen NCCL by then.
  get_filename_component(folder ${CUSOLVERMP_LIBRARY} DIRECTORY)
  set_target_properties(lapipe-cusolvermp PROPERTIES INSTALL_RPATH "${folder};${folders}")
  target_link_options(lapipe-cusolvermp PRIVATE LINKER:--disable-new-dtags,--allow-shlib-undefined)
endif()

add_subdirectory(packaging)

enable_testing()
if(LAPIPE_TESTS AND CMOCKA_FOUND)
  add_subdirectory(tests/unit)
endif()
if(LAPIPE_TESTS)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
endif()
# A sanitizer's runtime must come first among a program's libraries, and LD_PRELOAD would pass it.
if(LAPIPE_TESTS AND LAPIPE_HAS_CUDA AND NOT LAPIPE_SANITIZE)
  add_subdirectory(tests/fake_gpus)
  add_subdirectory(tests/emulated_gpu)
endif()
