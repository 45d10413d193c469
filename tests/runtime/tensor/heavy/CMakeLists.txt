ropewalk_test(heavy_kernels SOURCES cpu_kernels_test.cc DEPS heavy_scenarios)
