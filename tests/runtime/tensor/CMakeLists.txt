ropewalk_test(tensor SOURCES tensor_test.cc DEPS ropewalk_tensor_devices)

# A machine with AVX-512 would otherwise never run the f32 loops that others do.
add_test(NAME tensor.avx2 COMMAND tensor_test --gtest_filter=*F32Functions*:*Tails)
set_tests_properties(tensor.avx2 PROPERTIES ENVIRONMENT ROPEWALK_SIMD_TARGET=AVX2 LABELS runtime)
