# fake-gpus.so shows one card as several, and mock-cuda.so stands in for the card, as
# mock-profiler.so does for Nsight, and mock-cray-mpich.so for the start of that MPI.
foreach(name fake-gpus mock-cuda mock-profiler mock-cray-mpich)
  add_library(${name} MODULE)
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
  target_link_libraries(${name} PRIVATE lapipe_settings Threads::Threads)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endforeach()

target_sources(fake-gpus PRIVATE layer.c devices.c memory.c streams.c launches.c libraries.c
  cufft.c cusparse.c)
# It finds what it forwards to by name, so the linker sees no use of these.
target_link_options(fake-gpus PRIVATE LINKER:--no-as-needed)
target_link_libraries(fake-gpus PRIVATE CUDA::cudart CUDA::cublas CUDA::cusolver CUDA::cufft
  CUDA::cusparse ${CMAKE_DL_LIBS})

target_sources(mock-cuda PRIVATE mock.c)
target_compile_options(mock-cuda PRIVATE -Wno-unused-parameter)

target_sources(mock-profiler PRIVATE profiler.c)

target_sources(mock-cray-mpich PRIVATE cray_mpich.c)
target_link_libraries(mock-cray-mpich PRIVATE ${CMAKE_DL_LIBS})

if(LAPIPE_HAS_NCCL)
  add_library(mock-nccl MODULE nccl.c)
  set_target_properties(mock-nccl PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
  target_link_libraries(mock-nccl PRIVATE lapipe_settings CUDA::cudart)
  target_include_directories(mock-nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_compile_options(mock-nccl PRIVATE -Wno-unused-parameter)
endif()

add_library(planted_kernel STATIC planted_kernel.cu)
set_target_properties(planted_kernel PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
add_executable(planted-faults planted.c)
set_target_properties(planted-faults PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
target_link_libraries(planted-faults
  PRIVATE lapipe_settings planted_kernel CUDA::cudart CUDA::cublas CUDA::cusolver)
