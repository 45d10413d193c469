ropewalk_library(tensor
  SOURCES code_builder.cc context.cc device.cc function.cc gpu_check.cc host_memory.cc inspect.cc
          launch.cc movement.cc op.cc op_reference.cc options.cc spec.cc tensor.cc
          ops/create.cc ops/elementwise.cc ops/index.cc ops/move.cc ops/order.cc ops/random.cc
          ops/reduce.cc ops/shape.cc ops/slice.cc ops/window.cc ops/with_function.cc
  DEPS ropewalk_check ropewalk_tensor_kernels absl::inlined_vector absl::function_ref)
