# Names all the missing system packages at once, before a search for one of them fails.

set(package_list ${CMAKE_CURRENT_LIST_DIR}/../scripts/packages.txt)

# gpucompat_require_packages(GROUP...) looks for the file that shows each package of those groups
# in scripts/packages.txt, and lists the libraries' files that it finds in GROUP_library_files.
function(gpucompat_require_packages)
  set(missing "")
  foreach(group IN LISTS ARGN)
    file(STRINGS ${package_list} rows REGEX "^${group} [^ ]+ ")
    set(library_files "")
    foreach(row IN LISTS rows)
      separate_arguments(row)
      list(GET row 1 package)
      list(GET row 2 file)
      unset(path)
      if(file MATCHES "\\.h(pp|xx)?$")
        find_file(path ${file} NO_CACHE)
        list(APPEND library_files ${path})
      else()
        find_program(path ${file} NO_CACHE)
      endif()
      if(NOT path)
        list(APPEND missing ${package})
      endif()
    endforeach()
    set(${group}_library_files ${library_files} PARENT_SCOPE)
  endforeach()
  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "The build lacks system packages. On Debian 12, install them with\n"
      "  sudo apt-get install ${missing}\n" "Elsewhere, use a wheel that was built there.")
  endif()
endfunction()
