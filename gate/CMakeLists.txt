gpucompat_library(gate
  SOURCES
    common_fixes.cc edits.cc fleet.cc gate.cc image_artifact.cc inventory.cc live_fleet.cc policy.cc
    project_artifact.cc reports.cc revision.cc sarif.cc since.cc target.cc
  DEPS doctor evidence image inventory project_files)
