ropewalk_library(check
  SOURCES checked_device.cc probes.cc rig.cc
  DEPS ropewalk_devices ropewalk_formats PkgConfig::XXHASH)
