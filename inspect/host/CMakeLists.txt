# The readers, which know nothing of the matrix's facts.
gpucompat_library(host
  SOURCES
    system/file_system.cc system/hardware.cc system/host.cc system/modules.cc system/pattern.cc
    system/redact.cc
    loader/library_version.cc loader/loader.cc loader/places.cc loader/system_libraries.cc
    python/add_on_process.cc python/add_ons.cc python/framework.cc python/framework_process.cc
    python/imports.cc python/pinned_wheels.cc python/python_environment.cc python/recipes.cc
    python/recorded_libraries.cc
  DEPS binary matrix wheel)
gpucompat_embed(host gpucompat_host_recipes ${CMAKE_CURRENT_SOURCE_DIR}/python/recipes.tsv)

gpucompat_library(doctor
  SOURCES
    add_on_builds.cc add_on_findings.cc add_on_fixes.cc doctor.cc environment_changes.cc
    examination.cc host_findings.cc host_fixes.cc host_remedies.cc library_report.cc
    variable_findings.cc wheel_findings.cc
  DEPS host)
