ropewalk_library(graph
  SOURCES
    callable.cc collectives.cc compiler.cc execution.cc fold_constants.cc fuse_elementwise.cc
    hoist_to_load.cc inline.cc ir.cc load.cc merge_duplicates.cc module_ops.cc op_list.cc
    partition.cc plan_buffers.cc print.cc remove_dead_code.cc rewrite_matmul.cc
    split_rules.cc verify.cc
  DEPS ropewalk_tensor absl::strings)
