# The signature files are read as one text, in the order of their names.
file(GLOB signature_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/signatures/*.txt)
set(signatures ${CMAKE_CURRENT_BINARY_DIR}/signatures.txt)
add_custom_command(OUTPUT ${signatures}
  COMMAND ${CMAKE_COMMAND} -E cat ${signature_files} > ${signatures}
  DEPENDS ${signature_files} VERBATIM)

gpucompat_library(log_scanner
  SOURCES alarms.cc catalogue.cc fold.cc key_index.cc line_decoder.cc pattern.cc prefixes.cc
    records.cc scanner.cc unpaste.cc window.cc
  DEPS api util deps::re2)
gpucompat_embed(log_scanner gpucompat_signatures ${signatures})

gpucompat_library(log_diagnosis
  SOURCES add_ons.cc conflicts.cc diagnose.cc ending.cc libraries.cc log_stack.cc needs.cc
    ranking.cc reading.cc remedies.cc replacements.cc working_build.cc
  DEPS log_scanner matrix)
