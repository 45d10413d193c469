# A user's project, which tests/full/test_install.py copies out of the checkout.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(ropewalk 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE ropewalk::client)
