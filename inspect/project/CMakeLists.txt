gpucompat_static_dependency(yaml yaml-cpp)

# Text, YAML and TOML as people save them.
gpucompat_library(project_text
  SOURCES formats/node.cc formats/source_text.cc formats/toml_node.cc formats/yaml_node.cc
  DEPS util deps::re2 deps::yaml)

gpucompat_library(project_files
  SOURCES
    candidate.cc conventions.cc discovery.cc file_view.cc project.cc selection.cc setup.cc
    formats/conda.cc formats/dockerfile.cc formats/dockerfile_syntax.cc formats/lock_files.cc
    formats/pip.cc formats/python_project.cc formats/setuptools.cc formats/pipfile.cc formats/pixi.cc
    formats/apptainer.cc formats/cog.cc formats/compose.cc formats/ignore_file.cc
    formats/job_script.cc formats/kubernetes.cc
    shell/command_words.cc shell/installer_options.cc shell/installer_settings.cc shell/installers.cc
    shell/scripts.cc shell/shell.cc shell/shell_commands.cc shell/shell_syntax.cc
    install/driver_access.cc install/installs.cc install/libraries.cc install/modules.cc
    install/packages.cc install/pip_step.cc install/providers.cc install/python.cc install/real_resolver.cc
    install/replay.cc install/resolution.cc install/source_builds.cc install/unjudged.cc
  DEPS host matrix project_text wheel)
gpucompat_embed(project_files gpucompat_project_conventions
  ${CMAKE_CURRENT_SOURCE_DIR}/conventions.tsv)
gpucompat_embed(project_files gpucompat_installer_options
  ${CMAKE_CURRENT_SOURCE_DIR}/shell/installer_options.tsv)
