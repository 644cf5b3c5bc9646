# libyaml hands over a large inventory piece by piece, many times faster than yaml-cpp.
gpucompat_static_dependency(libyaml yaml-0.1)

gpucompat_library(inventory
  SOURCES
    host_list.cc host_output.cc inventory.cc kubernetes.cc metrics.cc nvidia_smi.cc records.cc
    slurm.cc
  DEPS matrix project_text deps::libyaml deps::re2)
