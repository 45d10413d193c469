target_sources(ropewalk_tensor PRIVATE
  attention.cc collectives.cc conv.cc fft.cc fixed_point.cc layers.cc
  linear_algebra.cc products.cc quantized.cc rescale.cc rope.cc rows.cc work.cc)
target_link_libraries(ropewalk_tensor PUBLIC ropewalk_heavy_kernels ropewalk_formats)
