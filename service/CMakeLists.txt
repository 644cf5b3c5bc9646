gpucompat_library(queries SOURCES checker.cc queries.cc reply_cache.cc DEPS evidence log_diagnosis matrix)

gpucompat_library(pem SOURCES pem.cc DEPS util deps::crypto)
gpucompat_library(service_client
  SOURCES channel.cc client.cc fleet_client.cc
  DEPS api_grpc pem util deps::re2)

if(NOT GPUCOMPAT_SERVER)
  return()
endif()

find_library(PROMETHEUS prometheus-cpp-core REQUIRED)
gpucompat_library(metrics SOURCES metrics.cc DEPS deps::absl ${PROMETHEUS})

set(health ${CMAKE_CURRENT_BINARY_DIR}/health.pb)
add_custom_command(OUTPUT ${health}.cc ${health}.h
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} health.proto
  DEPENDS health.proto VERBATIM)

gpucompat_library(load SOURCES load/connections.cc load/quota.cc load/work_queue.cc DEPS util)

# Debian has no pkg-config file for it.
find_library(GRPC_REFLECTION libgrpc++_reflection.a REQUIRED)
gpucompat_library(server
  SOURCES calls.cc compression.cc grpc_server.cc listen_address.cc replica.cc saved_state.cc
    source_history.cc wire_request.cc fleet/admission.cc fleet/fleet.cc
  DEPS fleet_store host load metrics pem queries store ${GRPC_REFLECTION} api_grpc)

add_subdirectory(http)

find_library(SYSTEMD systemd REQUIRED)
# Only reflection uses the services' descriptors, so the linker would leave them in a library.
gpucompat_program(gpucompat-serve
  SOURCES serve_main.cc ${health}.cc $<TARGET_OBJECTS:api>
  DEPS http_server bundled command_line ${SYSTEMD})
# With glibc's allocator, each thread's heap keeps as much as it ever held, and a tenth of a new
# check's time goes on it. A sanitizer brings its own.
if(NOT GPUCOMPAT_SANITIZE)
  find_library(JEMALLOC jemalloc REQUIRED)
  target_link_libraries(gpucompat-serve PRIVATE ${JEMALLOC})
endif()

gpucompat_program(gpucompat-token SOURCES token_main.cc DEPS fleet_store command_line)
