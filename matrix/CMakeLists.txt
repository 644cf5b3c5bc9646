# Versions and facts, without the rules: all that the store and the crawler need.
gpucompat_library(facts
  SOURCES
    facts/fact_schema.cc facts/snapshot.cc facts/snapshot_index.cc
    spec/markers.cc spec/requirement.cc spec/specifier.cc spec/version.cc
  DEPS api util deps::re2 deps::xxhash)

gpucompat_library(matrix
  SOURCES
    check.cc listing.cc matrix.cc needs.cc solve.cc
    spec/names.cc spec/start_check.cc spec/terms.cc
    facts/build.cc facts/build_index.cc facts/cuda_index.cc facts/driver_index.cc
    facts/fact_list.cc facts/gpu_index.cc facts/image_index.cc
    facts/module_index.cc facts/package.cc facts/package_builds.cc facts/package_needs.cc
    facts/platforms.cc rules/arm_rules.cc rules/compiler_rules.cc
    rules/build_rules.cc rules/container.cc rules/container_rules.cc rules/driver_rules.cc
    rules/gpu_rules.cc rules/issue_rules.cc rules/library_rules.cc rules/package_rules.cc
    rules/rules.cc
    search/alternatives.cc search/build_choices.cc search/fixes.cc search/host_choices.cc
    search/image_choices.cc search/question.cc
    search/question_packages.cc search/repairs.cc search/restate.cc search/search.cc
    search/solutions.cc search/verdict.cc search/verifier.cc
    explain/change.cc explain/commands.cc explain/wording.cc
  DEPS facts)
gpucompat_embed(matrix gpucompat_names ${CMAKE_CURRENT_SOURCE_DIR}/spec/names.tsv)
gpucompat_embed(matrix gpucompat_messages ${CMAKE_CURRENT_SOURCE_DIR}/explain/messages.tsv)
gpucompat_embed(matrix gpucompat_commands ${CMAKE_CURRENT_SOURCE_DIR}/explain/commands.tsv)

add_subdirectory(evidence)
