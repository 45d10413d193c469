ropewalk_library(tensor
  SOURCES code_builder.cc function.cc launch.cc movement.cc op.cc options.cc spec.cc tensor.cc
  DEPS ropewalk_cpu absl::inlined_vector)

ropewalk_library(tensor_ops
  SOURCES ops/attention.cc ops/conv.cc ops/create.cc ops/elementwise.cc ops/fft.cc ops/index.cc
          ops/layers.cc ops/linear_algebra.cc ops/move.cc ops/order.cc ops/products.cc
          ops/quantized.cc ops/random.cc ops/reduce.cc ops/rescale.cc ops/rope.cc ops/rows.cc
          ops/shape.cc ops/slice.cc ops/table.cc ops/window.cc ops/with_function.cc
  DEPS ropewalk_tensor ropewalk_formats absl::strings)

ropewalk_library(tensor_devices
  SOURCES devices/device_set.cc devices/gpu_check.cc
  DEPS ropewalk_check ropewalk_tensor_ops)
