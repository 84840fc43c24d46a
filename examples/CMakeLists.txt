# A project of its own, to copy. It uses an installed kogia, or builds one if given KOGIA_GIT_URL.
cmake_minimum_required(VERSION 3.22)
project(kogia_examples LANGUAGES CXX)

if(KOGIA_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(kogia GIT_REPOSITORY ${KOGIA_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(kogia)
else()
  find_package(kogia 0.1 REQUIRED)
endif()

add_executable(continue_text continue_text.cc)
target_link_libraries(continue_text PRIVATE kogia::kogia)
