ropewalk_library(engine
  SOURCES engine.cc generation.cc mailbox.cc memory_plan.cc model_runner.cc sampler.cc scheduler.cc
          validate.cc
  DEPS ropewalk_devices ropewalk_kv ropewalk_models)
