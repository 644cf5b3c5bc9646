gpucompat_library(verify
  SOURCES
    add_on_plan.cc child.cc coverage.cc environment.cc identity.cc judge.cc loaded_stack.cc plan.cc
    summary.cc verify.cc
  DEPS doctor log_diagnosis probe_reference)
gpucompat_embed(verify gpucompat_operations ${CMAKE_CURRENT_SOURCE_DIR}/operations.txt)
gpucompat_embed(verify gpucompat_statuses ${CMAKE_CURRENT_SOURCE_DIR}/statuses.tsv)
gpucompat_embed(verify gpucompat_workloads ${CMAKE_CURRENT_SOURCE_DIR}/workloads.py)
