add_library(double_driver MODULE double_driver.cc)
set_target_properties(double_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.580.65.06
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
add_custom_command(TARGET double_driver POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:double_driver> driver/libcuda.so.1)
target_link_libraries(double_driver PRIVATE gpucompat_options Threads::Threads)

add_library(double_libraries MODULE double_cudnn.cc double_libraries.cc)
target_link_libraries(double_libraries PRIVATE probe_reference ${CMAKE_DL_LIBS})
# Like NVIDIA's, its cuDNN finds its parts beside itself, and not among this machine's libraries.
set_target_properties(double_libraries PROPERTIES BUILD_RPATH $ORIGIN)

gpucompat_library(test_driver SOURCES test_driver.cc DEPS test_support)
add_dependencies(test_driver double_driver double_libraries gpucompat-probe)

get_target_property(nvcc gpucompat-probe GPUCOMPAT_NVCC)
gpucompat_test(probe_test SOURCES probe_test.cc DEPS host probe_reference test_driver)
target_compile_definitions(probe_test PRIVATE GPUCOMPAT_NVCC="$<$<BOOL:${nvcc}>:${nvcc}>")

gpucompat_test(verify_test SOURCES python_test.cc verify_test.cc DEPS api test_driver
  PROGRAMS gpucompat gpucompat-hardware-suite)
target_compile_definitions(verify_test PRIVATE GPUCOMPAT_HAS_KERNELS=$<BOOL:${nvcc}>)

# Static, so that a copy runs on any GPU host. It is no part of ctest.
gpucompat_program(gpucompat-hardware-suite SOURCES hardware_suite.cc DEPS api util GTest::gmock)
target_compile_options(gpucompat-hardware-suite PRIVATE -O0)
target_link_options(gpucompat-hardware-suite PRIVATE -static)
