foreach(kind plain rpath runpath)
  add_executable(loader_probe_${kind} loader_probe.cc)
  # A sanitiser's dlopen would be the caller of every search.
  target_compile_options(loader_probe_${kind} PRIVATE -fno-sanitize=all)
  target_link_options(loader_probe_${kind} PRIVATE -fno-sanitize=all -Wl,--as-needed)
  target_link_libraries(loader_probe_${kind} PRIVATE ${CMAKE_DL_LIBS})
  list(APPEND probes loader_probe_${kind})
endforeach()
set_target_properties(loader_probe_rpath loader_probe_runpath PROPERTIES BUILD_RPATH "$ORIGIN/../d0")
target_link_options(loader_probe_rpath PRIVATE -Wl,--disable-new-dtags)
target_link_options(loader_probe_runpath PRIVATE -Wl,--enable-new-dtags)

gpucompat_test(loader_test SOURCES loader_test.cc DEPS host tiny_elf PROGRAMS ${probes})

gpucompat_test(doctor_test
  SOURCES add_ons_test.cc core_faults_test.cc doctor_test.cc fake_host.cc inventory_test.cc
    run_time_test.cc
  DEPS bundled doctor tiny_elf
  PROGRAMS gpucompat)
