ropewalk_library(graph
  SOURCES
    callable.cc collectives.cc compiler.cc execution.cc fuse_elementwise.cc hoist_to_load.cc
    inline.cc ir.cc load.cc module_ops.cc op_list.cc partition.cc plan_buffers.cc print.cc
    simplify.cc split_rules.cc verify.cc
  DEPS ropewalk_tensor_devices absl::strings)
