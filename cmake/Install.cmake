# What `cmake --install` copies. The component "client" is the tarball; with "server" it is the .deb;
# "wheel" is for pyproject.toml. No installed file names the prefix, so an installation can be moved.

include(GNUInstallDirs)
set(share ${CMAKE_INSTALL_DATADIR})

# gpucompat_notices(PART PROGRAM...) gathers the licence texts of those programs' libraries in the
# file ${PART_notices}, and defines the target PART_with_notices.
function(gpucompat_notices part)
  set(notices ${PROJECT_BINARY_DIR}/third-party-notices-${part}.txt)
  set(gather ${PROJECT_SOURCE_DIR}/packaging/gather-notices)
  list(TRANSFORM ARGN APPEND .inputs.d OUTPUT_VARIABLE inputs)
  # The linker never sees a library that is all headers.
  add_custom_command(OUTPUT ${notices}
    COMMAND ${gather} ${inputs} ${client_library_files} ${${part}_library_files} > ${notices}.new
    COMMAND ${CMAKE_COMMAND} -E rename ${notices}.new ${notices}
    DEPENDS ${ARGN} ${gather} VERBATIM)
  add_custom_target(${part}_with_notices ALL DEPENDS ${notices})
  add_dependencies(programs ${part}_with_notices)
  set(${part}_notices ${notices} PARENT_SCOPE)
endfunction()

gpucompat_notices(client gpucompat gpucompat-probe)

# The prefix is the wheel's data/, and installers put what is in scripts/ on PATH.
install(TARGETS gpucompat gpucompat-probe DESTINATION ../scripts COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES ${client_notices} TYPE DOC COMPONENT wheel EXCLUDE_FROM_ALL)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(TARGETS gpucompat gpucompat-probe)
install(FILES packaging/completion/gpucompat.bash
  DESTINATION ${share}/bash-completion/completions RENAME gpucompat)
install(FILES packaging/completion/gpucompat.zsh
  DESTINATION ${share}/zsh/site-functions RENAME _gpucompat)
install(FILES packaging/completion/gpucompat.fish DESTINATION ${share}/fish/vendor_completions.d)
install(DIRECTORY proto/gpucompat TYPE INCLUDE FILES_MATCHING PATTERN *.proto)
install(FILES CHANGELOG.md README.md ${client_notices} TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
# systemd reads lib/, whatever the system calls its folder of libraries.
install(FILES packaging/systemd/gpucompat-agent.service DESTINATION lib/systemd/system)
install(FILES packaging/systemd/gpucompat.conf DESTINATION lib/sysusers.d)
install(FILES packaging/agent.env DESTINATION ${share}/gpucompat)
install(PROGRAMS packaging/slurm/prolog.sh DESTINATION ${share}/gpucompat/slurm)

if(NOT GPUCOMPAT_SERVER)
  return()
endif()

# Each program writes its own part of the man page.
set(manual ${PROJECT_BINARY_DIR}/gpucompat.1)
add_custom_command(OUTPUT ${manual}
  COMMAND gpucompat --manual > ${manual}.new
  COMMAND ${CMAKE_COMMAND} -E rename ${manual}.new ${manual}
  DEPENDS gpucompat gpucompat-crawl gpucompat-serve gpucompat-token VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual})
add_dependencies(programs manual)
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
gpucompat_notices(server gpucompat-crawl gpucompat-serve gpucompat-token)
install(FILES ${server_notices} TYPE DOC)
install(TARGETS gpucompat-crawl gpucompat-serve gpucompat-token)
install(PROGRAMS packaging/gpucompat-admin TYPE SBIN)
install(FILES packaging/gpucompat-admin.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES packaging/systemd/gpucompat.service packaging/systemd/gpucompat-crawl.service
  packaging/systemd/gpucompat-crawl.timer DESTINATION lib/systemd/system)
install(FILES packaging/service.env DESTINATION ${share}/gpucompat)
