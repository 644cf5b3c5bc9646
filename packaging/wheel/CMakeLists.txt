# Stands in for the top CMakeLists.txt when make-wheel packs programs that are built already.
cmake_minimum_required(VERSION 3.25)
project(gpucompat_wheel LANGUAGES NONE)

add_custom_target(client_with_notices)
install(SCRIPT $ENV{GPUCOMPAT_BUILD}/cmake_install.cmake COMPONENT wheel)
